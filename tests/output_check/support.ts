import * as v from "valibot";
import { startSimulator } from "../../lib/simulator/server.ts";
import { SimulatorSettings } from "../../lib/simulator/settings.ts";
import { runPipeline } from "../support/pipeline.ts";

const NO_DELAY = { ttft_ms: 0, prefill_ms_per_token: 0, itl_ms: 0, itl_ms_per_request: 0 };

/**
 * Starts a simulator whose short replies are immediate, so that idle probes take little time. A
 * reply of the workload takes `itl_ms` for each of its 128 tokens.
 */
export function startEngine(settings = {}) {
  const fields = { model: "mock", ...NO_DELAY, itl_ms: 0.4, ...settings };
  const server = startSimulator(v.parse(SimulatorSettings, fields));
  return {
    url: `http://127.0.0.1:${server.addr.port}`,
    [Symbol.asyncDispose]: () => server.shutdown(),
  };
}

/** Runs a checked step. The workload is not streamed unless it says so, which saves CPU time. */
export async function runChecked(url, { workload, ...fields } = {}, options = {}) {
  const synthetic = { input_tokens: 200, output_tokens: 128 };
  const run = await runPipeline(url, {
    check_output: {},
    load: [{ concurrency: 16 }],
    ...fields,
    workload: {
      ...!fields.trace && { synthetic, requests: 128 },
      salt: "salt",
      stream: false,
      ...workload,
    },
  }, options);
  const probes = run.lines.filter((line) => "probe" in line);
  return { ...run, probes, check: run.result?.output_check };
}
