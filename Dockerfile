ARG BASE_IMAGE=denoland/deno:2.9.10
FROM ${BASE_IMAGE}

# Dependencies come first, so that a change to the code does not fetch them again.
WORKDIR /app
COPY deno.json deno.lock ./
RUN deno install --frozen \
  && mkdir /data /work \
  && chown -R deno:deno /data /work "$DENO_DIR"
COPY main.ts edge.ts ./
COPY generated generated
COPY lib lib
COPY routes routes

USER deno
ENV RUNBIND_DATA=/data PORT=8080 DENO_NO_UPDATE_CHECK=1
VOLUME /data
# Mount a directory here for a command's input files and its --out.
WORKDIR /work
EXPOSE 8080

HEALTHCHECK --interval=30s --timeout=5s --start-period=10s CMD ["deno", "eval", \
  "Deno.exit((await fetch(`http://127.0.0.1:${Deno.env.get('PORT')}/healthz`)).ok ? 0 : 1)"]

# An ENTRYPOINT replaces the base image's, so /tini is repeated. As PID 1 it forwards signals and
# reaps the health check's orphaned processes.
ENTRYPOINT ["/tini", "--", "deno", "run", "--quiet", "--cached-only", "--frozen", "--no-prompt", \
  "--allow-net", "--allow-ffi", "--allow-env", "--allow-read=/app,/data,/work,/tmp,/run/secrets", \
  "--allow-write=/data,/work,/tmp", "/app/main.ts"]
CMD ["serve", "--host", "0.0.0.0"]
