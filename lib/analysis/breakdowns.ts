import type { Metrics } from "../schema/report.ts";
import { OUTCOMES } from "../schema/request_record.ts";
import type { SampleAccumulator } from "./sample_accumulator.ts";
import { computeDistribution, computeMean, roundOrNull } from "./statistics.ts";

/** Turns above this limit are counted in the last row. */
const MAX_TURN_ROWS = 32;
const MAX_MESSAGE_COUNT = 3;

export function summarizeFailures(repeats: SampleAccumulator[]): Metrics["failures"] {
  return OUTCOMES.map((outcome) => {
    const entries = repeats.flatMap(({ failures }) => failures.get(outcome) ?? []);
    const counts = new Map<string, number>();
    for (const [message, count] of entries.flatMap(({ messages }) => [...messages])) {
      counts.set(message, (counts.get(message) ?? 0) + count);
    }
    const messages = [...counts].map(([message, count]) => ({ message, count }))
      .sort((a, b) => b.count - a.count).slice(0, MAX_MESSAGE_COUNT);
    return { outcome, count: entries.reduce((sum, { count }) => sum + count, 0), messages };
  }).filter(({ count }) => count > 0);
}

export function computeTurnMetrics(repeats: SampleAccumulator[]): Metrics["by_turn"] {
  let lastTurn = 0;
  for (const samples of repeats) samples.forEach(({ turn }) => lastTurn = Math.max(lastTurn, turn));
  if (lastTurn === 0) return [];
  const rows = Array.from({ length: Math.min(lastTurn + 1, MAX_TURN_ROWS) }, () => ({
    ok: 0,
    failed: 0,
    columns: Array.from({ length: 5 }, (): number[] => []),
  }));
  for (const samples of repeats) {
    samples.forEach((sample) => {
      const row = rows[Math.min(sample.turn, rows.length - 1)];
      if (!sample.ok) return void (row.failed += Number(sample.failed));
      row.ok++;
      [sample.inputTokens, sample.cachedTokens, sample.ttftMs, sample.tpotMs, sample.e2eMs]
        .forEach((value, index) => Number.isNaN(value) || row.columns[index].push(value));
    });
  }
  return rows.map(({ ok, failed, columns: [input, cached, ...times] }, turn) => {
    const [ttft_ms, tpot_ms, e2e_ms] = times.map((ms) =>
      computeDistribution(Float64Array.from(ms).sort())
    );
    return {
      turn,
      ok,
      failed,
      mean_input_tokens: roundOrNull(computeMean(input)),
      // Some engines omit `cached_tokens` when it is 0, so the mean is over all `ok` requests.
      mean_cached_tokens: cached.length > 0
        ? roundOrNull(computeMean(cached) * cached.length / ok)
        : null,
      ttft_ms,
      tpot_ms,
      e2e_ms,
    };
  });
}
