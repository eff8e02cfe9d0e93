import type { NatsAuth } from "../fleet/nats_connection.ts";

export function readNatsAuth(env: Record<string, string | undefined>): NatsAuth {
  return {
    user: env.RUNBIND_NATS_USER,
    password: env.RUNBIND_NATS_PASSWORD,
    token: env.RUNBIND_NATS_TOKEN,
    credsPath: env.RUNBIND_NATS_CREDS,
    caPath: env.RUNBIND_NATS_CA,
    certPath: env.RUNBIND_NATS_CERT,
    keyPath: env.RUNBIND_NATS_KEY,
  };
}
