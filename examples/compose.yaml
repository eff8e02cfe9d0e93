# The service, and a simulated engine for it to benchmark.
#
#   export RUNBIND_TOKEN=$(openssl rand -hex 24)
#   docker compose -f examples/compose.yaml up --build
#
# Then open http://localhost:8080, and give http://simulator:8000 as the engine.
services:
  runbind:
    build: ..
    ports:
      - "127.0.0.1:8080:8080"
    environment:
      RUNBIND_TOKEN: ${RUNBIND_TOKEN:-}
      RUNBIND_ALLOWED_TARGETS: http://simulator:8000
    volumes:
      - data:/data
    cap_drop: [ALL]
    restart: unless-stopped

  simulator:
    build: ..
    command: [simulate, --host, 0.0.0.0, --port, "8000"]
    cap_drop: [ALL]
    # The image's health check applies only to the service.
    healthcheck:
      disable: true

volumes:
  data:
