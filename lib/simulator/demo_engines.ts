import type { Run } from "../schema/run.ts";

/** `sim-a` has the lower TTFT and `sim-b` the lower ITL, so neither is better on every metric. */
export const DEMO_ENGINES = {
  "sim-a": { ttft_ms: 15, prefill_ms_per_token: 0.04, itl_ms: 5, itl_ms_per_request: 0.15 },
  "sim-b": { ttft_ms: 35, prefill_ms_per_token: 0.06, itl_ms: 4, itl_ms_per_request: 0.08 },
};

/** A demo's engines exit with it, so a rerun must not send requests to their ports. */
export function isDemoRun({ source, engines }: Run): boolean {
  return source === "demo" || engines.join() === Object.keys(DEMO_ENGINES).join();
}
