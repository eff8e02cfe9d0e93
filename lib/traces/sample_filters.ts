import { createInputError } from "../util/error.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import type { SampleOptions } from "../schema/trace_options.ts";
import type { HashIdStore } from "./hash_id_store.ts";
import {
  countAppendedTokens,
  getPreviousTurn,
  type Session,
  type SessionTurn,
} from "./sessions.ts";

const SMALL_APPEND = {
  min_initial_input_tokens: 2048,
  max_initial_input_tokens: 16_000,
  max_append_input_tokens: 2048,
  max_output_tokens: 2048,
  min_overlap_ratio: 0.75,
};

type Bound = keyof typeof SMALL_APPEND;

/** The eligibility criteria of a session, as written in the sample's summary. */
export type Filters =
  & { session_sample_rate: number; min_turns: number; profile: string }
  & Record<Bound, number | null>;

export function resolveFilters(sample: SampleOptions): Filters {
  const isSmallAppend = sample.profile === "small-append";
  const bounds = Object.entries(SMALL_APPEND).map((
    [name, preset],
  ) => [name, sample[name as Bound] ?? (isSmallAppend ? preset : null)]);
  return {
    session_sample_rate: sample.session_sample_rate ?? 1,
    min_turns: Math.max(sample.min_turns ?? 1, isSmallAppend ? 2 : 1),
    profile: sample.profile ?? "default",
    ...Object.fromEntries(bounds),
  };
}

/** Tracks whether a trace has the fields that the filters require. */
export class FieldCoverage {
  hasHashIds = false;
  /** The first 1-based line that lacks each field. */
  readonly #missingLines: { input_length?: number; output_length?: number } = {};

  addRow({ line, prompt, input_tokens, output_tokens }: TraceRow): void {
    this.hasHashIds ||= prompt.kind === "lengths" && prompt.hash_ids !== undefined;
    if (input_tokens === undefined) this.#missingLines.input_length ??= line + 1;
    if (output_tokens === undefined) this.#missingLines.output_length ??= line + 1;
  }

  /** Throws if a filter requires a field that the trace lacks. */
  checkFilters(filters: Filters): void {
    if (filters.min_overlap_ratio !== null && !this.hasHashIds) {
      const origin = filters.profile === "default" ? "" : " (set by the small-append profile)";
      const message = `min_overlap_ratio${origin} requires hash_ids, but the trace has none`;
      throw createInputError("no_hash_ids", message);
    }
    const requirements = [
      ["min_initial_input_tokens", "input_length"],
      ["max_initial_input_tokens", "input_length"],
      ["max_append_input_tokens", "input_length"],
      ["max_output_tokens", "output_length"],
    ] as const;
    for (const [name, field] of requirements) {
      const line = this.#missingLines[field];
      if (filters[name] === null || line === undefined) continue;
      const message = `${name} requires ${field}, but line ${line} has none`;
      throw createInputError("no_lengths", message);
    }
  }
}

export function passesFilters(session: Session, filters: Filters, hashIds: HashIdStore): boolean {
  const { max_append_input_tokens: maxAppend, min_overlap_ratio: minOverlap } = filters;
  if (session.turnCount < filters.min_turns) return false;
  let precedingTurn: SessionTurn | undefined;
  for (const turn of session.turns) {
    const previous = getPreviousTurn(turn, precedingTurn);
    if (turn.output_tokens > (filters.max_output_tokens ?? Infinity)) return false;
    if (previous) {
      const appendedTokens = countAppendedTokens(previous, turn);
      if (maxAppend !== null && !(appendedTokens > 0 && appendedTokens <= maxAppend)) return false;
      if (minOverlap !== null && hashIds.computeOverlap(previous, turn) < minOverlap) return false;
    } else if (!precedingTurn) {
      if (turn.input_tokens < (filters.min_initial_input_tokens ?? 0)) return false;
      if (turn.input_tokens > (filters.max_initial_input_tokens ?? Infinity)) return false;
    }
    precedingTurn = turn;
  }
  return true;
}
