import type { Command } from "commander";
import { connectNats, parseServerUrls } from "../../fleet/nats_connection.ts";
import { createTargetGuard } from "../../fleet/target_guard.ts";
import { serveRuns } from "../../fleet/worker.ts";
import { parseAllowedTargets } from "../../service/access.ts";
import { requireSecrets } from "../../transports/secrets.ts";
import { createInputError } from "../../util/error.ts";
import { writeJsonLog } from "../../util/log.ts";
import { generateRandomHex } from "../../util/random.ts";
import type { CliContext } from "../context.ts";
import { parseHeaderFlags, resolveHeaders } from "../engine_headers.ts";
import { collectRepeatedFlag } from "../flags.ts";
import { createInterruptSignal } from "../interrupt_signal.ts";
import { readNatsAuth } from "../network_environment.ts";

export const HELP_FOOTER = `
It sends load only to the origins in its RUNBIND_ALLOWED_TARGETS. If NATS is on loopback, that
variable is optional and defaults to engines on loopback. API keys are read from the worker's
RUNBIND_API_KEY. For NATS itself, set RUNBIND_NATS_USER and RUNBIND_NATS_PASSWORD,
RUNBIND_NATS_TOKEN or RUNBIND_NATS_CREDS, and RUNBIND_NATS_CA for a private CA.

Example:
  RUNBIND_ALLOWED_TARGETS=http://gpu-1:8000 runbind worker --nats nats://queue:4222
  runbind bench --url http://gpu-1:8000 --concurrency 4000 --nats nats://queue:4222 --workers 4`;

async function runWorker(
  flags: { nats: string; name?: string; header?: string[] },
  { env }: CliContext,
): Promise<void> {
  if (flags.name !== undefined && !/^[\w.:-]{1,128}$/.test(flags.name)) {
    const message = "--name must be up to 128 letters, digits, dots, colons, dashes or underscores";
    throw createInputError("invalid_flag", message);
  }
  const id = flags.name ?? `${env.HOSTNAME || "worker"}-${generateRandomHex(3)}`;
  const headerFlags = parseHeaderFlags(flags.header);
  const allowedOrigins = parseAllowedTargets(env.RUNBIND_ALLOWED_TARGETS ?? "");
  const checkTargets = createTargetGuard(allowedOrigins, parseServerUrls(flags.nats));
  const nats = await connectNats(flags.nats, readNatsAuth(env), `runbind worker ${id}`);
  await serveRuns(nats, {
    id,
    header_names: headerFlags.map(({ engine, name }) => engine ? `${engine}=${name}` : name),
    checkTargets,
    getHeaders(runManifest) {
      // The coordinator scrapes the power exporters, so a worker needs none of their secrets.
      const manifest = structuredClone(runManifest);
      for (const engine of Object.values(manifest.engines)) delete engine.power_metrics;
      const headers = resolveHeaders(manifest, headerFlags, env);
      requireSecrets(manifest, headers);
      return headers;
    },
    log: writeJsonLog,
    // No message is printed, because stderr carries only the JSON log.
    signal: createInterruptSignal(),
  }).finally(() => nats.close());
}

export function defineCommand(command: Command, context: CliContext): void {
  command
    .requiredOption("--nats <url>", "a NATS server with JetStream: nats://HOST or tls://HOST")
    .option("--name <name>", "the worker's name in reports (default: HOSTNAME and a random suffix)")
    .option(
      "--header <[engine=]name: value>",
      "for one engine or all; repeatable",
      collectRepeatedFlag,
    )
    .action((flags) => runWorker(flags, context));
}
