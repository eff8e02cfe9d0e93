import { ExternalSort } from "../util/external_sort.ts";
import type { Source } from "../util/source.ts";
import type { Inspection } from "../schema/inspection.ts";
import type { TraceRow, TreeNode } from "../schema/trace_row.ts";
import type { ReadOptions } from "../schema/trace_options.ts";
import { estimatePromptTokens, estimateTokens } from "./estimate_tokens.ts";
import { HashIdStore } from "./hash_id_store.ts";
import { PrefixReuse } from "./prefix_reuse.ts";
import { foldTrace } from "./read.ts";
import {
  countAppendedTokens,
  getPreviousTurn,
  type Session,
  SessionGrouper,
  type SessionTurn,
} from "./sessions.ts";
import { createLinearEdges, createPowerOfTwoEdges, summarizeValues } from "./distribution.ts";

type Distributions = Inspection["distributions"];

function toFiniteOrNull(value: number): number | null {
  return Number.isFinite(value) ? value : null;
}

/** Prompt or reply lengths. An estimate is included in the distribution, but makes `total` NaN. */
class LengthAccumulator extends ExternalSort {
  total = 0;
  #isEstimated = false;

  addLength(length = NaN, estimate = NaN): void {
    this.total += length;
    this.#isEstimated ||= Number.isNaN(length) && !Number.isNaN(estimate);
    this.add(Number.isNaN(length) ? estimate : length);
  }

  computeDistribution(): Distributions["input_tokens"] {
    const distribution = summarizeValues(this, createPowerOfTwoEdges);
    return distribution && { ...distribution, estimated: this.#isEstimated };
  }
}

function computeArrivals(
  timesUs: ExternalSort,
): Pick<Distributions, "arrival_seconds" | "arrival_gap_ms"> {
  using seconds = new ExternalSort();
  using gapsMs = new ExternalSort();
  let previousUs = NaN;
  timesUs.forEach((timeUs) => {
    seconds.add((timeUs - timesUs.min) / 1e6);
    gapsMs.add((timeUs - previousUs) / 1e3);
    previousUs = timeUs;
  });
  return {
    arrival_seconds: summarizeValues(seconds, createLinearEdges),
    arrival_gap_ms: summarizeValues(gapsMs, createPowerOfTwoEdges),
  };
}

class TraceAccumulator {
  readonly #resources = new DisposableStack();
  readonly #hashIds = this.#resources.use(new HashIdStore());
  readonly sessions = this.#resources.use(new SessionGrouper(this.#addSession.bind(this)));
  readonly inputs = this.#resources.use(new LengthAccumulator());
  readonly outputs = this.#resources.use(new LengthAccumulator());
  readonly timesUs = this.#resources.use(new ExternalSort());
  readonly turnCounts = this.#resources.use(new ExternalSort());
  readonly appends = this.#resources.use(new ExternalSort());
  readonly overlaps = this.#resources.use(new ExternalSort());
  reuse?: PrefixReuse;
  hasHashIds = false;
  multiTurnCount = 0;
  carriedTokens = 0;
  trees?: Inspection["trees"];
  /** The child agents of the tree that is being read. */
  readonly #childIds = new Set<string>();

  addRow(row: TraceRow, { block_size }: { block_size: number }): void {
    const { prompt, input_tokens, output_tokens, reply_text } = row;
    const ids = prompt.kind === "lengths" ? prompt.hash_ids : undefined;
    if (row.node) this.#addNode(row.node);
    this.hasHashIds ||= ids !== undefined;
    const idsOffset = ids && row.session_id !== undefined ? this.#hashIds.add(ids) : NaN;
    const isFirst = this.sessions.add(row, input_tokens, output_tokens, idsOffset);
    this.reuse ??= new PrefixReuse(block_size);
    if (prompt.kind === "lengths") {
      // An appended turn follows its session's history, so no other request shares its blocks.
      this.reuse.add(isFirst || !prompt.isAppended ? ids : undefined, input_tokens!);
    }
    this.inputs.addLength(input_tokens, estimatePromptTokens(prompt));
    const replyEstimate = reply_text === undefined ? NaN : estimateTokens(reply_text);
    this.outputs.addLength(output_tokens, replyEstimate);
  }

  #addNode({ position, agent_id, is_child, waits_for, joins = [] }: TreeNode): void {
    const trees = this.trees ??= { children: 0, child_requests: 0, joins: 0 };
    if (position === 0) this.#childIds.clear();
    if (waits_for.length + joins.length > 1) trees.joins++;
    if (!is_child) return;
    trees.child_requests++;
    if (!this.#childIds.has(agent_id)) trees.children++;
    this.#childIds.add(agent_id);
  }

  #addSession({ turnCount, turns }: Session): void {
    this.turnCounts.add(turnCount);
    if (turnCount > 1) this.multiTurnCount++;
    let precedingTurn: SessionTurn | undefined;
    let historyTokens = 0;
    for (const turn of turns) {
      this.timesUs.add(turn.time_us);
      const previous = getPreviousTurn(turn, precedingTurn);
      if (previous) {
        this.overlaps.add(this.#hashIds.computeOverlap(previous, turn));
        this.appends.add(countAppendedTokens(previous, turn));
        historyTokens += previous.input_tokens + previous.output_tokens;
        if (turn.appendsToHistory) this.carriedTokens += turn.node?.historyTokens ?? historyTokens;
      }
      precedingTurn = turn;
    }
  }

  [Symbol.dispose](): void {
    this.#resources.dispose();
  }
}

/** Computes the totals and exact distributions of a trace, in bounded memory. */
export async function inspectTrace(source: Source, options: ReadOptions): Promise<Inspection> {
  const { info, state } = await foldTrace(source, options, () => new TraceAccumulator());
  using stats = state;
  stats.sessions.finish();
  const { hasHashIds, sessions: { rowCount } } = stats;
  const arrivals = info.timed
    ? computeArrivals(stats.timesUs)
    : { arrival_seconds: null, arrival_gap_ms: null };
  const duration_seconds = arrivals.arrival_seconds?.max ?? null;
  const input_tokens = toFiniteOrNull(stats.inputs.total);
  const carried_tokens = toFiniteOrNull(stats.carriedTokens);
  stats.reuse!.addReused(carried_tokens ?? 0);
  const isReuseKnown = hasHashIds && input_tokens !== null && carried_tokens !== null;
  const { fraction, estimated } = stats.reuse!.getReuse();
  return {
    sha256: info.sha256,
    format: info.format,
    requests: rowCount,
    sessions: stats.turnCounts.count,
    multi_turn_sessions: stats.multiTurnCount,
    ...(stats.trees && { trees: stats.trees }),
    input_tokens,
    output_tokens: toFiniteOrNull(stats.outputs.total),
    carried_tokens,
    duration_seconds,
    requests_per_second: duration_seconds ? rowCount / duration_seconds : null,
    prefix_reuse: isReuseKnown ? fraction : null,
    prefix_reuse_estimated: isReuseKnown && estimated,
    block_size: hasHashIds ? info.block_size : null,
    distributions: {
      input_tokens: stats.inputs.computeDistribution(),
      output_tokens: stats.outputs.computeDistribution(),
      ...arrivals,
      turns: summarizeValues(stats.turnCounts, createPowerOfTwoEdges)!,
      append_tokens: summarizeValues(stats.appends, createPowerOfTwoEdges),
      overlap_ratio: hasHashIds ? summarizeValues(stats.overlaps, createLinearEdges) : null,
    },
    left_out: info.left_out,
    unused_fields: info.unused_fields,
    ...(info.columns && { columns: info.columns }),
    ...(info.inferred_time_unit && { inferred_time_unit: info.inferred_time_unit }),
  };
}
