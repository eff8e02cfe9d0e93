// The acceptance of speculative decoding during a step, from an engine's counters or gauges.
import type { SpeculativeDecoding } from "../schema/efficiency.ts";
import type { AcceptanceGauges, DraftCounts } from "./prometheus.ts";

function computeMeanOrNull(values: (number | null)[]): number | null {
  const numbers = values.filter((value) => value !== null);
  return numbers.length > 0 ? numbers.reduce((a, b) => a + b) / numbers.length : null;
}

function summarizeCounts(counts: DraftCounts): SpeculativeDecoding {
  const { drafts, draft_tokens, accepted_tokens } = counts;
  return {
    acceptance_rate: accepted_tokens / draft_tokens,
    acceptance_length: 1 + accepted_tokens / drafts,
    ...counts,
  };
}

/** Undefined without drafts, or if a scrape failed or a counter was reset. */
export function summarizeDraftCounters(
  before?: DraftCounts,
  after?: DraftCounts,
): SpeculativeDecoding | undefined {
  if (!before || !after) return;
  const drafts = after.drafts - before.drafts;
  const draft_tokens = after.draft_tokens - before.draft_tokens;
  const accepted_tokens = after.accepted_tokens - before.accepted_tokens;
  if (drafts <= 0 || draft_tokens <= 0 || accepted_tokens < 0 || accepted_tokens > draft_tokens) {
    return;
  }
  return summarizeCounts({ drafts, draft_tokens, accepted_tokens });
}

/** The unweighted means; undefined without samples. */
export function summarizeAcceptanceGauges(
  samples: AcceptanceGauges[],
): SpeculativeDecoding | undefined {
  if (samples.length === 0) return;
  return {
    acceptance_rate: computeMeanOrNull(samples.map((sample) => sample.acceptance_rate)),
    acceptance_length: computeMeanOrNull(samples.map((sample) => sample.acceptance_length)),
    drafts: null,
    draft_tokens: null,
    accepted_tokens: null,
  };
}

/** Pools the counts of the repeats or, without counts, averages their gauges. */
export function mergeSpeculativeDecoding(
  repeats: SpeculativeDecoding[],
): SpeculativeDecoding | undefined {
  if (!repeats[0]?.drafts) return summarizeAcceptanceGauges(repeats);
  const sumCounts = (key: keyof DraftCounts): number =>
    repeats.reduce((sum, counts) => sum + (counts[key] ?? 0), 0);
  return summarizeCounts({
    drafts: sumCounts("drafts"),
    draft_tokens: sumCounts("draft_tokens"),
    accepted_tokens: sumCounts("accepted_tokens"),
  });
}
