import { sendEngineRequest } from "../engines/engine_request.ts";
import type { ServerStats } from "../executor/calibration_server.ts";
import { RunbindError } from "../util/error.ts";

/** Returns the statistics of the calibration server at `url`, which then resets its counters. */
export async function fetchAndResetStats(url: string): Promise<ServerStats> {
  const { text, error } = await sendEngineRequest({ endpoint: url, headers: {} }, "/stats");
  if (text !== undefined) return JSON.parse(text);
  throw new RunbindError("engine", "no_stats", `the calibration server failed: ${error}`);
}

/** NaN if no response had a second event. */
export function computeMeanItlMs(stats: ServerStats): number {
  const { mean_ttft_ms, mean_e2e_ms, events, requests } = stats;
  return events > requests ? (mean_e2e_ms! - mean_ttft_ms!) / (events / requests - 1) : NaN;
}
