// Bounds on the client's contribution to a step's latencies. Each sample lies in a known interval,
// so a true percentile lies between that percentile of the lower and of the upper limits.
import type { Distribution, ErrorBound } from "../schema/report.ts";
import type { RequestRecord } from "../schema/request_record.ts";
import { computePercentile, type SortedValues } from "../util/percentile.ts";
import { DurationTally, SortedDurations } from "./duration_tally.ts";
import { roundOrNull } from "./statistics.ts";

type PercentileBounds = ErrorBound["itl_ms"];

/** The samples that are not exact: each one's measured value and the limits of its true value. */
export class UncertainSamples {
  readonly measured = new DurationTally();
  readonly lower = new DurationTally();
  readonly upper = new DurationTally();

  add(measuredMs: number, maxExcessMs: number, maxShortfallMs: number): void {
    this.measured.push(measuredMs);
    this.lower.push(Math.max(0, measuredMs - maxExcessMs));
    this.upper.push(measuredMs + maxShortfallMs);
  }

  /** A late timestamp lengthens the gap before its event, and shortens the gap after it. */
  addGaps({ gaps_ms, uncertain_events = [] }: RequestRecord): void {
    for (const [rangeIndex, [startIndex, count, uncertaintyMs]] of uncertain_events.entries()) {
      const [previous, next] = [uncertain_events[rangeIndex - 1], uncertain_events[rangeIndex + 1]];
      const endIndex = startIndex + count;
      // Gap `index` ends at event `index + 1`.
      if (startIndex > 0) {
        const isAdjacent = previous && previous[0] + previous[1] === startIndex;
        this.add(gaps_ms[startIndex - 1], uncertaintyMs, isAdjacent ? previous[2] : 0);
      }
      const gapEndIndex = Math.min(
        gaps_ms.length,
        next?.[0] === endIndex ? endIndex - 1 : endIndex,
      );
      for (let index = startIndex; index < gapEndIndex; index++) {
        this.add(gaps_ms[index], index + 1 < endIndex ? uncertaintyMs : 0, uncertaintyMs);
      }
    }
  }
}

/** How far each percentile of `values`, which `sorted` orders, can be from its true value. */
export function computePercentileBounds(
  values: DurationTally[],
  sorted: SortedValues,
  repeats: UncertainSamples[],
): PercentileBounds {
  const measured = repeats.map(({ measured }) => measured);
  const bounds = { p50: 0, p90: 0, p95: 0, p99: 0 };
  for (const side of ["lower", "upper"] as const) {
    const limits = new SortedDurations(
      [...values, ...repeats.map((samples) => samples[side])],
      measured,
    );
    for (const percent of [50, 90, 95, 99] as const) {
      const errorMs = computePercentile(limits, percent) - computePercentile(sorted, percent);
      bounds[`p${percent}`] = Math.max(bounds[`p${percent}`], Math.abs(errorMs));
    }
  }
  const { p50, p90, p95, p99 } = bounds;
  return {
    p50: roundOrNull(p50),
    p90: roundOrNull(p90),
    p95: roundOrNull(p95),
    p99: roundOrNull(p99),
  };
}

/** A statistic is inaccurate if its bound exceeds both `maxMs` and `maxFraction` of its true value. */
const LIMITS = [
  { metric: "ttft_ms", statistic: "mean", maxMs: 1, maxFraction: 0.02 },
  { metric: "ttft_ms", statistic: "p50", maxMs: 2, maxFraction: 0.1 },
  { metric: "ttft_ms", statistic: "p99", maxMs: 10, maxFraction: 0.1 },
  { metric: "itl_ms", statistic: "p50", maxMs: 2, maxFraction: 0.1 },
  { metric: "itl_ms", statistic: "p99", maxMs: 10, maxFraction: 0.1 },
] as const;

/** The first statistic whose bound exceeds its limit, except percentiles with too few samples. */
export function findInaccurateStatistic(
  step: Record<"ttft_ms" | "itl_ms", Distribution>,
  bound: ErrorBound,
): { name: string; boundMs: number } | undefined {
  for (const { metric, statistic, maxMs, maxFraction } of LIMITS) {
    if (statistic !== "mean" && step[metric].too_few_samples.includes(statistic)) continue;
    const boundMs = (statistic === "mean" ? bound.ttft_ms.mean : bound[metric][statistic]) ?? 0;
    if (boundMs <= Math.max(maxMs, maxFraction * (step[metric][statistic]! - boundMs))) continue;
    return { name: `${statistic} ${metric === "ttft_ms" ? "TTFT" : "ITL"}`, boundMs };
  }
}
