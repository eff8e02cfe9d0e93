// runbind through its CLI and its REST API, with default settings.
import { join } from "node:path";
import { VERSION } from "../../lib/util/version.ts";
import { MANIFEST_SCHEMA } from "../../lib/schema/manifest.ts";
import type { SignedReport } from "../../lib/schema/report.ts";
import { CALIBRATION_MODEL } from "../../lib/executor/calibration_frames.ts";
import type { LaunchOptions } from "./process.ts";
import { findFreePort, waitUntilReady } from "./server.ts";
import {
  CERTIFICATE_FILE,
  formatFlags,
  type ReportedMetrics,
  type Tool,
  TRACE_FILE,
  type Trial,
} from "./tool.ts";

export const ROOT: string = join(import.meta.dirname!, "../..");

export const RUNBIND_COMMAND: string[] = [
  ...[
    Deno.execPath(),
    "run",
    "--quiet",
    "--allow-net",
    "--allow-ffi",
    "--allow-read",
    "--allow-write",
  ],
  ...["--allow-env", join(ROOT, "main.ts")],
];
const version = `${VERSION} on Deno ${Deno.version.deno}`;

function createRunbindLaunch({ usesTls }: Trial, args: string[]): LaunchOptions {
  return {
    command: [...RUNBIND_COMMAND, ...args],
    env: { RUNBIND_DATA: "data", ...usesTls && { DENO_CERT: CERTIFICATE_FILE } },
  };
}

function extractMetrics({ report }: SignedReport): ReportedMetrics {
  const [{ state, requests, ttft_ms, itl_ms, throughput, client }] = report.results;
  return {
    state,
    ok: requests.ok,
    ttft_ms: ttft_ms.mean!,
    ttft_p99_ms: ttft_ms.p99!,
    itl_p99_ms: itl_ms.p99!,
    requests_per_second: throughput.requests_per_second!,
    late_p99_ms: client.late_ms.p99!,
    late_min_ms: client.late_ms.min!,
  };
}

export const CLI_TOOL: Tool = {
  name: "runbind",
  kind: "cli",
  supportsAllInputs: true,
  version,
  traceWarmUpCount: 1,
  createLaunchOptions: (trial) =>
    createRunbindLaunch(trial, [
      typeof trial.trace === "number" ? "preflight" : "bench",
      ...formatFlags({ url: trial.url, model: CALIBRATION_MODEL, json: true }),
      ...formatFlags(
        trial.trace ? { trace: TRACE_FILE } : {
          "input-tokens": trial.input_tokens,
          ...trial.batch_size
            ? { api: "embeddings", "batch-size": trial.batch_size }
            : { "output-tokens": trial.output_tokens, api: trial.api, images: trial.images },
          concurrency: trial.streams,
          rate: trial.rate,
          requests: trial.requests,
          duration: trial.seconds,
          transport: trial.transport,
          threads: trial.threads,
        },
      ),
    ]),
  async readMetrics({ trace }, process) {
    const output = JSON.parse((await process.exited).stdout);
    return typeof trace === "number"
      ? { ok: output.requests, ttft_ms: NaN, requests_per_second: NaN }
      : extractMetrics(output);
  },
};

function createManifest(trial: Trial, trace_sha256?: string): object {
  const { input_tokens, output_tokens, requests, streams: concurrency, rate, transport } = trial;
  return {
    schema: MANIFEST_SCHEMA,
    subject: { model_id: CALIBRATION_MODEL },
    engines: { a: { endpoint: trial.url } },
    client: { transport },
    ...trace_sha256 ? { workload: { trace_sha256 } } : {
      workload: { synthetic: { input_tokens, output_tokens }, requests },
      load: [{ concurrency, rate }],
    },
  };
}

/** Starts a new service for each run, so that startup is included as it is for the CLI. */
export function createRestTool(): Tool {
  let port: number;
  return {
    name: "runbind-rest",
    kind: "rest",
    version,
    traceWarmUpCount: 1,
    createLaunchOptions: (trial) =>
      createRunbindLaunch(trial, ["serve", ...formatFlags({ port: port = findFreePort() })]),
    async readMetrics(trial, process) {
      const origin = `http://127.0.0.1:${port}`;
      const postBody = async (path: string, type: string, body: BodyInit) => {
        const headers = { "content-type": type };
        const response = await fetch(origin + path, { method: "POST", headers, body });
        if (!response.ok) throw new Error(await response.text());
        return response.json();
      };
      await waitUntilReady(process, origin, "/healthz");
      const trace = trial.trace && await Deno.readFile(join(trial.directory, TRACE_FILE));
      const stored = trace ? await postBody("/v1/traces", "application/octet-stream", trace) : {};
      const body = JSON.stringify({ manifest: createManifest(trial, stored.sha256) });
      return extractMetrics(await postBody("/v1/runs?wait=true", "application/json", body));
    },
  };
}
