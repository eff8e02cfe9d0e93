// Which metrics an API defines. This file has no runtime imports, because the viewer bundles it.
import type { Metrics } from "./report.ts";

/** The metrics that only a streamed response has. */
export const STREAM_METRICS = ["ttft", "first_answer", "itl", "tpot"];

type Applicability = Pick<Metrics, "not_applicable">;

/** `metric` is a field name such as `ttft_p50_ms` or `output_tokens_per_second`, or its prefix. */
export function isApplicable({ not_applicable = [] }: Applicability, metric: string): boolean {
  return !not_applicable.some((prefix) => metric.startsWith(prefix));
}

/** Whether a table of `results` needs a row or a column for `metric`. */
export function isApplicableToAny(results: Applicability[], metric: string): boolean {
  return results.some((result) => isApplicable(result, metric));
}

/** The latency that includes an engine's queueing delay: TTFT, or E2E without streaming. */
export function getResponseLatencyName(result: Applicability): "ttft" | "e2e" {
  return isApplicable(result, "ttft") ? "ttft" : "e2e";
}
