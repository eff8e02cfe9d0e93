import { blake2b } from "@noble/hashes/blake2.js";
import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import { PrefixSelector } from "../util/prefix_selector.ts";
import type { Source } from "../util/source.ts";
import type { HashId, TraceRow } from "../schema/trace_row.ts";
import type { ReadOptions, SampleOptions } from "../schema/trace_options.ts";
import { createSelectionError, SELECTED_ROW_LIMIT } from "./memory_limit.ts";
import { HashIdStore } from "./hash_id_store.ts";
import { foldTrace, type TraceInfo } from "./read.ts";
import { checkRereadable } from "./records.ts";
import { FORMATS } from "./registry.ts";
import { FieldCoverage, type Filters, passesFilters, resolveFilters } from "./sample_filters.ts";
import {
  countAppendedTokens,
  getPreviousTurn,
  type Session,
  SessionGrouper,
  type SessionTurn,
} from "./sessions.ts";

const DEFAULT_DURATION_SECONDS = 600;

const LIMIT_ADVICE = ["target_duration_s", "max_requests", "session_sample_rate"]
  .map((name) => ({ action: "decrease", field: `workload.sample.${name}` } as const));

/** Maps a session id to [0, 1), identically in every run, tool and trace. */
export function hashSessionId(sessionId: string): number {
  return Number(`0x${blake2b(encodeUtf8(sessionId), { dkLen: 8 }).toHex()}`) / 2 ** 64;
}

/** Orders sessions by the time, then the line, of their first row in the file. */
interface SessionKey {
  startUs: number;
  firstLine: number;
}

export interface SampledRow extends SessionKey {
  sessionId?: HashId;
  line: number;
  turn_index: number;
  time_us: number;
  isFirstTurn: boolean;
  /** Whether this is the last retained turn of its session. */
  isLastTurn: boolean;
  /**
   * The number of turns, excluding a session's first, that `appendedTokens` and `overlap` sum. The
   * last retained turn also accounts for the turns that `max_requests` drops.
   */
  laterTurnCount: number;
  appendedTokens: number;
  overlap: number;
}

export function getSessionName(id: HashId | undefined, line: number): string {
  return String(id ?? `line:${line}`);
}

/** The state of one pass over a trace. It retains only the earliest eligible sessions. */
class SamplePass {
  readonly #hashIds = new HashIdStore();
  readonly sessions = new SessionGrouper((session) => this.#addSession(session));
  readonly coverage = new FieldCoverage();
  readonly selector: PrefixSelector<SampledRow, SessionKey>;
  /** Negative only for calendar times, when the earliest row is not the first in the file. */
  originUs = 0;
  lastStartUs = -Infinity;
  sessionCount = 0;
  /** Exact only while nothing is selected. */
  eligibleCount = 0;
  hasTrees = false;
  /** `TraceRow.related_lines`, by the line of their row. */
  readonly relatedLines = new Map<number, number[]>();
  #defaultDurationSeconds = DEFAULT_DURATION_SECONDS;

  constructor(
    private readonly sample: SampleOptions,
    private readonly filters: Filters,
    private readonly assumedOriginUs: number,
  ) {
    const { target_duration_s, max_requests = Infinity } = sample;
    this.selector = new PrefixSelector(
      (a, b) => a.startUs - b.startUs || a.firstLine - b.firstLine,
      (rows) =>
        rows.findIndex(({ isLastTurn, time_us }, index) =>
          isLastTurn &&
          (index + 1 >= max_requests ||
            (time_us - rows[0].startUs) / 1e6 >=
              (target_duration_s ?? this.#defaultDurationSeconds))
        ),
    );
  }

  addRow(row: TraceRow, { format }: Pick<TraceInfo, "format">): void {
    const { prompt, session_id, time_ms = 0 } = row;
    if (row.node || FORMATS[format].hasSessionRecords) {
      this.hasTrees = true;
      if (row.related_lines) this.relatedLines.set(row.line, row.related_lines);
      // If all sessions start at time 0, a default duration would end the sample at a long one.
      if (FORMATS[format].hasSessionClocks) this.#defaultDurationSeconds = Infinity;
    }
    this.coverage.addRow(row);
    this.originUs = Math.min(this.originUs, Math.round(time_ms * 1000));
    const ids = session_id !== undefined && prompt.kind === "lengths" && prompt.hash_ids;
    this.sessions.add(row, row.input_tokens, row.output_tokens, ids ? this.#hashIds.add(ids) : NaN);
  }

  #addSession(session: Session): void {
    const { id: sessionId, firstRow: { time_us: startUs, line: firstLine } } = session;
    const { start_time_s = 0, session_sample_rate = 1, max_requests = Infinity } = this.sample;
    this.sessionCount++;
    this.lastStartUs = Math.max(this.lastStartUs, startUs);
    if (start_time_s > 0 && (startUs - this.assumedOriginUs) / 1e6 < start_time_s) return;
    if (this.selector.excludes({ startUs, firstLine })) return;
    if (!passesFilters(session, this.filters, this.#hashIds)) return;
    this.eligibleCount++;
    const name = getSessionName(sessionId, firstLine);
    if (session_sample_rate < 1 && hashSessionId(name) >= session_sample_rate) return;
    let precedingTurn: SessionTurn | undefined;
    let row!: SampledRow;
    let remainingCount = Math.min(session.turnCount, this.hasTrees ? Infinity : max_requests);
    for (const turn of session.turns) {
      if (remainingCount-- > 0) {
        row = {
          startUs,
          firstLine,
          sessionId,
          line: turn.line,
          turn_index: turn.turn_index,
          time_us: turn.time_us,
          isFirstTurn: !precedingTurn,
          isLastTurn: remainingCount === 0,
          laterTurnCount: 0,
          appendedTokens: 0,
          overlap: 0,
        };
        this.selector.add(row);
        if (this.selector.exceeds(SELECTED_ROW_LIMIT)) throw createSelectionError(LIMIT_ADVICE);
      }
      const previous = getPreviousTurn(turn, precedingTurn);
      if (previous) {
        row.laterTurnCount++;
        row.appendedTokens += countAppendedTokens(previous, turn);
        row.overlap += this.#hashIds.computeOverlap(previous, turn);
      }
      precedingTurn = turn;
    }
  }

  [Symbol.dispose](): void {
    this.sessions[Symbol.dispose]();
    this.#hashIds[Symbol.dispose]();
  }
}

export interface TraceSample {
  info: TraceInfo;
  summary: JsonObject;
  /** One row for each record to write, in order: by time or, for session trees, by line. */
  rows: SampledRow[];
}

/** Selects complete sessions from a timed trace, in memory proportional to the selected rows. */
export async function selectSampleRows(
  source: Source,
  options: ReadOptions,
  sample: SampleOptions,
  assumedOriginUs?: number,
): Promise<TraceSample> {
  const { start_time_s = 0, max_requests = Infinity } = sample;
  const filters = resolveFilters(sample);
  const createPass = () => new SamplePass(sample, filters, assumedOriginUs ?? 0);
  const { info, state } = await foldTrace(source, { ...options, maxRows: 1 }, createPass);
  using pass = state;
  if (!info.timed) {
    const message = `sampling requires timestamps, but this ${info.format} trace has none`;
    const purpose = "in a benchmark to replay part of the trace";
    throw createInputError("untimed_trace", message)
      .withAdvice({ action: "set", field: "workload.requests", purpose });
  }
  if (info.isInterleaved) {
    const message = "this OTLP file cannot be sampled, since its traces share or span lines";
    const purpose = "in a benchmark to replay part of the trace";
    throw createInputError("invalid_option", message)
      .withAdvice({ action: "set", field: "workload.requests", purpose });
  }
  pass.coverage.checkFilters(filters);
  if (start_time_s > 0 && pass.originUs < 0 && assumedOriginUs === undefined) {
    await checkRereadable(source);
    return selectSampleRows(source, options, sample, pass.originUs);
  }
  pass.sessions.finish();

  const toSeconds = (time_us: number): number => (time_us - pass.originUs) / 1e6;
  const selected = pass.selector.prune();
  if (selected.length === 0) {
    const lastStartSeconds = toSeconds(pass.lastStartUs);
    const cause = lastStartSeconds < start_time_s
      ? `the last session starts at ${lastStartSeconds} s, before start_time_s`
      : pass.eligibleCount === 0
      ? `none of the trace's ${pass.sessionCount} sessions passes the filters`
      : `session_sample_rate keeps none of the ${pass.eligibleCount} eligible sessions`;
    throw createInputError("empty_sample", `the sample is empty: ${cause}`);
  }

  const computeTurnMean = (field: "appendedTokens" | "overlap"): number | null => {
    const mean = selected.reduce((sum, row) => sum + row[field], 0) /
      selected.reduce((count, row) => count + row.laterTurnCount, 0);
    return Number.isNaN(mean) ? null : mean;
  };
  const rows = selected.toSorted((a, b) => a.time_us - b.time_us)
    // A record may hold a whole tree, so no tree is truncated.
    .slice(0, pass.hasTrees ? Infinity : max_requests);
  const summary = {
    request_count: rows.length,
    session_count: rows.filter((row) => row.isFirstTurn).length,
    multi_turn_session_count: selected.filter((row) => row.isLastTurn && row.laterTurnCount).length,
    start_time_s: toSeconds(rows[0].time_us),
    end_time_s: toSeconds(rows.at(-1)!.time_us),
    sampled_duration_s: (rows.at(-1)!.time_us - rows[0].time_us) / 1e6,
    ...filters,
    mean_append_input_tokens: computeTurnMean("appendedTokens"),
    mean_turn_overlap_ratio: pass.coverage.hasHashIds ? computeTurnMean("overlap") : null,
  };
  if (!pass.hasTrees) return { info, summary, rows };
  const rowsByLine = new Map(
    rows.flatMap((row) =>
      [row.line, ...pass.relatedLines.get(row.line) ?? []].map((line) =>
        [line, { ...row, line }] as const
      )
    ),
  );
  return { info, summary, rows: [...rowsByLine.values()].sort((a, b) => a.line - b.line) };
}

/** Returns the line indexes of the rows that `writeSample` would write. */
export async function selectSample(
  source: Source,
  options: ReadOptions,
  sample: SampleOptions,
): Promise<{ info: TraceInfo; summary: JsonObject; lines: Set<number>; lastLine: number }> {
  const { info, summary, rows } = await selectSampleRows(source, options, sample);
  const lastLine = rows.reduce((last, { line }) => Math.max(last, line), 0);
  return { info, summary, lines: new Set(rows.map(({ line }) => line)), lastLine };
}
