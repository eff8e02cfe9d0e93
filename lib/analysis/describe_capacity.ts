import { describeLoad, isClosedLoop } from "../load/profiles.ts";
import type { Load } from "../schema/manifest.ts";
import type { Capacity, Rates, Report } from "../schema/report.ts";
import { isJsonEqual } from "../util/json.ts";
import { formatCountWithNoun, formatNumber } from "../util/format.ts";

/** Like `describeLoad`, but says that a closed loop of sessions counts sessions, not requests. */
export function describeCapacityLoad(load: Load, { results }: Pick<Report, "results">): string {
  return isClosedLoop(load) && !load.stages && results.some(({ sessions }) => sessions)
    ? formatCountWithNoun(load.concurrency!, "concurrent session")
    : describeLoad(load);
}

/** The throughput of the last step at the capacity, in its steady state if it reached one. */
export function getCapacityThroughput(
  { engine, load }: Capacity,
  { results }: Pick<Report, "results">,
): Rates | null {
  const step = results.findLast((result) =>
    result.engine === engine && result.state === "MEASURED" &&
    isJsonEqual(result.load, load)
  );
  if (!step) return null;
  const rates = step.throughput.steady ?? step.throughput;
  return {
    duration_seconds: rates.duration_seconds,
    requests_per_second: rates.requests_per_second,
    input_tokens_per_second: rates.input_tokens_per_second,
    output_tokens_per_second: rates.output_tokens_per_second,
  };
}

/** Formats the measured rates at the capacity, such as "4 req/s, 512 output tokens/s". */
export function describeCapacityThroughput(
  capacity: Capacity,
  report: Pick<Report, "results">,
): string {
  const rates = getCapacityThroughput(capacity, report);
  return ([
    [rates?.requests_per_second, "req/s"],
    [rates?.output_tokens_per_second, "output tokens/s"],
    [rates?.input_tokens_per_second, "input tokens/s"],
  ] as const).flatMap(([rate, unit]) => rate ? `${formatNumber(rate)} ${unit}` : []).join(", ");
}
