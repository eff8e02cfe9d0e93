# The service, NATS, three workers, and a simulated engine for them to load.
#
#   export RUNBIND_TOKEN=$(openssl rand -hex 24) RUNBIND_NATS_PASSWORD=$(openssl rand -hex 24)
#   docker compose -f examples/fleet/compose.yaml up --build
#
# Then open http://localhost:8080, and give http://simulator:8000 as the engine.
x-runbind: &runbind
  build: ../..
  cap_drop: [ALL]
  # Compose does not wait for NATS to be ready, and a worker that cannot connect exits.
  restart: unless-stopped

x-environment: &environment
  RUNBIND_ALLOWED_TARGETS: http://simulator:8000
  RUNBIND_NATS_USER: runbind
  RUNBIND_NATS_PASSWORD: ${RUNBIND_NATS_PASSWORD:?set RUNBIND_NATS_PASSWORD}

services:
  runbind:
    <<: *runbind
    command: [serve, --host, 0.0.0.0, --nats, "nats://nats:4222", --workers, "3"]
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      <<: *environment
      RUNBIND_TOKEN: ${RUNBIND_TOKEN:-}
    volumes:
      - data:/data
    depends_on: [nats]

  worker:
    <<: *runbind
    command: [worker, --nats, "nats://nats:4222"]
    environment:
      <<: *environment
      RUNBIND_API_KEY: ${RUNBIND_API_KEY:-}
    deploy:
      replicas: 3
    depends_on: [nats]
    # The image's check is for the service.
    healthcheck:
      disable: true

  nats:
    image: nats:2
    command: [-js, -sd, /data, --user, runbind, --pass, "${RUNBIND_NATS_PASSWORD}"]
    volumes:
      - nats:/data
    restart: unless-stopped

  simulator:
    <<: *runbind
    command: [simulate, --host, 0.0.0.0, --port, "8000"]
    healthcheck:
      disable: true

volumes:
  data:
  nats:
