import type { Command } from "commander";
import * as v from "valibot";
import { createIntegerSchema, parseWithSchema } from "../../schema/parse.ts";
import { createInputError, getErrorMessage } from "../../util/error.ts";
import type { CliContext } from "../context.ts";
import { parseNumberFlag } from "../flags.ts";
import {
  openServiceFromEnvironment,
  printServiceDefaults,
  waitForShutdownSignal,
} from "../service_environment.ts";
import { sanitizeText } from "../terminal.ts";

export const HELP_FOOTER = `
On loopback it needs no token and may benchmark any engine. On any other address it requires
RUNBIND_TOKEN (one is generated and printed if that is unset), and sends load only to the origins
listed in RUNBIND_ALLOWED_TARGETS.

Examples:
  runbind serve
  RUNBIND_ALLOWED_TARGETS=http://gpu-1:8000 runbind serve --host 0.0.0.0`;

const DEFAULT_PORT = 8080;
/** The time that in-flight responses may delay a shutdown. */
const DRAIN_TIMEOUT_MS = 3000;

const ServeFlags = v.pipe(
  v.object({
    host: v.string(),
    port: createIntegerSchema(0, 65_535),
    nats: v.optional(v.string()),
    workers: v.optional(createIntegerSchema(1, 1024)),
  }),
  v.check(({ nats, workers }) => !nats === !workers, "takes --nats and --workers together"),
);

async function runServer(
  flags: Record<string, unknown>,
  context: CliContext,
): Promise<void> {
  const { host, port, nats, workers } = parseWithSchema(
    ServeFlags,
    { ...flags, port: flags.port ?? Number(context.env.PORT || DEFAULT_PORT) },
    { label: "serve", code: "invalid_flag" },
  );
  if (nats) (await import("../../fleet/nats_connection.ts")).parseServerUrls(nats);
  const shutdownSignal = waitForShutdownSignal();
  const createApp = await context.loadApp!();
  // Bind the port first, so that a service that cannot listen does not resume queued runs.
  const app = Promise.withResolvers<ReturnType<typeof createApp>>();
  let server;
  try {
    server = Deno.serve(
      { hostname: host, port, onListen() {} },
      async (request) => (await app.promise).fetch(request),
    );
  } catch (error) {
    const cause = getErrorMessage(error).split(" (os error")[0];
    const message = `cannot listen on ${host} port ${port}: ${cause}; change --host or --port`;
    throw createInputError("cannot_listen", message);
  }
  const service = await openServiceFromEnvironment(
    context,
    host,
    nats ? { url: nats, workers: workers! } : undefined,
  );
  app.resolve(createApp(service));

  const url = `http://${host.includes(":") ? `[${host}]` : host}:${server.addr.port}`;
  printServiceDefaults(service, context.env);
  console.log(`Store: ${sanitizeText(service.store.directory ?? "in memory")}`);
  console.log(`runbind is listening on ${sanitizeText(url)}`);

  await shutdownSignal;
  service.log("info", "shutting_down");
  await service.close();
  await Promise.race([
    server.shutdown(),
    new Promise((resolve) => setTimeout(resolve, DRAIN_TIMEOUT_MS)),
  ]);
  service.store.close();
}

export function defineCommand(command: Command, context: CliContext): void {
  command
    .option("--host <address>", "the address to listen on", "127.0.0.1")
    .option("--port <number>", "0 selects a free port (default: PORT, else 8080)", parseNumberFlag)
    .option("--nats <url>", "send the load of each run from fleet workers on this NATS server")
    .option("--workers <count>", "fleet workers per run", parseNumberFlag)
    .action((flags) => runServer(flags, context));
}
