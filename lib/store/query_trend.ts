import { computeTrend } from "../analysis/trend.ts";
import type { Trend, TrendQuery } from "../schema/history.ts";
import { formatCount, formatCountWithNoun } from "../util/format.ts";
import type { Store } from "./store.ts";

/** The values come from the index; the reports are neither read nor verified. */
export function queryTrend({ runs }: Store, { metric, limit, ...filter }: TrendQuery): Trend {
  const measuredRuns = runs.listMeasured(filter, limit);
  const trend = computeTrend(measuredRuns, metric, filter.engine);
  const omittedCount = runs.count(filter) - measuredRuns.length;
  if (omittedCount > 0) {
    const cause = measuredRuns.length === limit
      ? `not MEASURED, or older than the newest ${formatCount(limit)}`
      : "not MEASURED";
    trend.notes.push(`omitted: ${formatCountWithNoun(omittedCount, "run")} (${cause})`);
  }
  return trend;
}
