// Divides the energy of each repeat's window by the work that was done in the same window.
import { isApplicable } from "../schema/applicability.ts";
import type { EnergyRates, EnergyWindow } from "../schema/efficiency.ts";
import type { Metrics } from "../schema/report.ts";
import type { SampleAccumulator } from "./sample_accumulator.ts";
import { computeSum, roundOrNull } from "./statistics.ts";
import { computeIntervalTotals, type IntervalTotals } from "./time_series.ts";

/** `windows` has one entry per repeat, or none, in which case every rate is null. */
export function computeEnergyRates(
  windows: EnergyWindow[],
  repeats: SampleAccumulator[],
  metrics: Pick<Metrics, "e2e_ms" | "not_applicable">,
): EnergyRates {
  const intervals = windows.map(({ from_ms, to_ms }, index) =>
    computeIntervalTotals(repeats[index], from_ms, to_ms, metrics.e2e_ms.p50 ?? 0)
  );
  const sumTotal = (key: keyof IntervalTotals): number =>
    computeSum(intervals.map((totals) => totals[key]));
  const joules = computeSum(windows.map(({ joules }) => joules));
  const inputTokens = isApplicable(metrics, "input_tokens") ? sumTotal("input") : NaN;
  const outputTokens = isApplicable(metrics, "output_tokens") ? sumTotal("output") : 0;
  return {
    mean_watts: roundOrNull(joules / (sumTotal("ms") / 1000)),
    joules_per_output_token: roundOrNull(joules / outputTokens),
    joules_per_total_token: roundOrNull(joules / (inputTokens + outputTokens)),
    joules_per_request: roundOrNull(joules / sumTotal("requests")),
  };
}
