import { Column } from "../util/column.ts";
import { DIGEST_BYTES } from "../util/hash.ts";
import type { Slo } from "../schema/manifest.ts";
import {
  isFailedOutcome,
  type Outcome,
  OUTCOMES,
  type RequestRecord,
} from "../schema/request_record.ts";
import { DurationTally } from "./duration_tally.ts";
import { GapSequence } from "./gap_sequence.ts";
import { SessionAccumulator } from "./session_metrics.ts";
import { UncertainSamples } from "./error_bound.ts";
import { SLOWEST_ROW_COUNT, TailSamples } from "./tail_samples.ts";

/** The per-request values that metrics need. An unmeasured value is NaN. */
export interface Sample {
  ok: boolean;
  cancelled: boolean;
  /** Neither `ok`, nor cancelled, nor disconnected as planned. */
  failed: boolean;
  /** 1 if it met the SLO, and 0 if not; NaN if a planned disconnect excludes it from goodput. */
  sloScore: number;
  turn: number;
  dueMs: number;
  sentMs: number;
  endMs: number;
  lateMs: number;
  ttftMs: number;
  firstAnswerMs: number;
  e2eMs: number;
  tpotMs: number;
  /** When the first token was generated, from the step's start; NaN if unknown. */
  generationStartMs: number;
  inputTokens: number;
  outputTokens: number;
  cachedTokens: number;
}

const FIELD_COUNT = 15;
const SAMPLES_PER_BLOCK = 1024;
const DIGESTS_PER_BLOCK = 4096;
const MAX_MESSAGES = 100;
/** A prompt count below this fraction of the expected one suggests that the prompt was truncated. */
export const MIN_PROMPT_FRACTION = 0.6;
/** Twice the usual bytes per token, which gives a lower bound on the tokens of a text. */
export const MAX_BYTES_PER_TOKEN = 8;
const MAX_LOW_PROMPT_COUNTS = 256;

interface LowPromptCount {
  index: number;
  turnIndex: number;
  tokenCount: number;
  hasCachedCount: boolean;
}

/** The records of one engine, load and repeat: about 200 bytes per request and 2 or 3 per event gap. */
export class SampleAccumulator {
  count = 0;
  readonly gaps = new DurationTally();
  readonly orderedGaps = new GapSequence();
  readonly sessions = new SessionAccumulator();
  readonly uncertainTtfts = new UncertainSamples();
  readonly uncertainGaps = new UncertainSamples();
  /** By failed outcome: the total count, and the counts of the first `MAX_MESSAGES` messages. */
  readonly failures = new Map<Outcome, { count: number; messages: Map<string, number> }>();
  /** Token sums are over `ok` requests, and NaN if any of them lacks the count. */
  readonly sums = {
    ok: 0,
    sent: 0,
    live: 0,
    met: 0,
    /** The requests that goodput counts. */
    scored: 0,
    plannedDisconnects: 0,
    disconnected: 0,
    input: 0,
    output: 0,
    reasoning: 0,
    withReasoning: 0,
    handshakes: 0,
    lowPromptCount: 0,
    plannedInput: 0,
    plannedOutput: 0,
    shortReplies: 0,
    countedByTokenizer: 0,
    ttftMs: 0,
    lagMs: 0,
    withTtft: 0,
    withUncertainty: 0,
    items: 0,
    images: 0,
    audioSeconds: 0,
  };
  /** The properties of the API, as the records show them. */
  readonly api = { isStreamed: true, hasItems: false, hasAudio: false };
  readonly realTimeFactors = new Column();
  /** The SLO limits whose metric is null for some `ok` request. */
  readonly unmeasured = new Set<string>();
  /** The first `ok` requests whose usage counts fewer prompt tokens than expected. */
  readonly lowPromptCounts: LowPromptCount[] = [];
  /** The records of each model of a mix, without their digests. */
  readonly byModel = new Map<string, SampleAccumulator>();
  readonly tail: TailSamples;
  readonly #valueBlocks: Float64Array[] = [];
  readonly #digests: { bytes: Uint8Array; present: Uint8Array }[] = [];
  readonly #limits: [keyof Slo, number][];

  /** With a `slowestRowCount` of 0, `tail` stays empty. */
  constructor(readonly slo: Slo | null | undefined, slowestRowCount = SLOWEST_ROW_COUNT) {
    this.tail = new TailSamples(slowestRowCount);
    this.#limits = Object.entries(slo ?? {}).filter(([, ms]) => ms) as [keyof Slo, number][];
  }

  get hasSlo(): boolean {
    return this.#limits.length > 0;
  }

  add(record: RequestRecord): void {
    if (record.model !== undefined) {
      this.byModel.getOrInsertComputed(record.model, () => new SampleAccumulator(this.slo, 0))
        .add({ ...record, model: undefined, request_sha256: null });
    }
    const ok = record.outcome === "ok";
    const sent = record.sent_ms ?? NaN;
    const [ttft, e2e] = [record.ttft_ms ?? NaN, record.e2e_ms ?? NaN];
    const [input, output] = [record.input_tokens ?? NaN, record.output_tokens ?? NaN];
    // A v1 record has no `tpot_ms`; v1 assumes that the first event holds exactly one token.
    const isV1 = record.tpot_ms === undefined;
    const tpot = isV1 ? (output > 1 ? (e2e - ttft) / (output - 1) : NaN) : record.tpot_ms ?? NaN;
    const values = this.#valueBlocks[Math.floor(this.count / SAMPLES_PER_BLOCK)] ??=
      new Float64Array(SAMPLES_PER_BLOCK * FIELD_COUNT);
    const offset = this.count % SAMPLES_PER_BLOCK * FIELD_COUNT;
    values[offset] = OUTCOMES.indexOf(record.outcome);
    values[offset + 1] = record.turn;
    values[offset + 2] = record.due_ms;
    values[offset + 3] = sent;
    values[offset + 4] = ok ? sent + e2e : record.ended_ms ?? NaN;
    values[offset + 5] = Math.max(0, sent - record.due_ms - record.held_ms);
    values[offset + 6] = ttft;
    values[offset + 7] = record.first_answer_ms ?? NaN;
    values[offset + 8] = e2e;
    values[offset + 9] = input;
    values[offset + 10] = output;
    values[offset + 11] = record.cached_tokens ?? NaN;
    values[offset + 12] = tpot;
    values[offset + 13] = sent +
      (isV1 ? record.ttft_ms ?? e2e : Math.max(0, e2e - tpot * (output - 1)));
    const isMet = ok && this.hasSlo && this.#meetsSlo(sent - record.due_ms, ttft, e2e, tpot);
    // Counting the failures among the selected requests, but not their successes, would bias goodput.
    values[offset + 14] = ok || !record.planned_disconnect ? Number(isMet) : NaN;
    if (values[offset + 14] >= 0) this.sums.scored++;
    if (record.planned_disconnect) this.sums.plannedDisconnects++;
    this.count++;
    this.sessions.add(record);
    if (record.request_sha256) this.#addDigest(record);
    if (record.streamed === false) this.#addNonStreamed(record);
    if (record.outcome === "disconnected") return void this.sums.disconnected++;
    if (!ok) return this.#addFailure(record);

    const { sums } = this;
    for (const gap of record.gaps_ms) {
      this.gaps.push(gap);
      this.orderedGaps.push(gap);
    }
    if (this.tail.rowCount > 0) this.tail.add(record);
    sums.ok++;
    sums.met += Number(isMet);
    sums.input += input;
    sums.output += output;
    sums.images += record.images ?? 0;
    sums.reasoning += record.reasoning_tokens ?? 0;
    if (typeof record.reasoning_tokens === "number") sums.withReasoning++;
    if (record.includes_handshake) sums.handshakes++;
    const expectedInput = record.planned_input_tokens ??
      record.request_bytes! / MAX_BYTES_PER_TOKEN;
    if (
      input < MIN_PROMPT_FRACTION * expectedInput && sums.lowPromptCount++ < MAX_LOW_PROMPT_COUNTS
    ) {
      const { index, turn: turnIndex } = record;
      const hasCachedCount = record.cached_tokens !== null;
      this.lowPromptCounts.push({ index, turnIndex, tokenCount: input, hasCachedCount });
    }
    sums.plannedInput += record.planned_input_tokens ?? NaN;
    sums.plannedOutput += record.planned_output_tokens ?? NaN;
    if (output < (record.planned_output_tokens ?? 0)) sums.shortReplies++;
    if (record.counted_by) sums.countedByTokenizer++;
    if (record.ttft_ms !== null) {
      sums.withTtft++;
      sums.ttftMs += ttft;
      sums.lagMs += record.lag_ms ?? 0;
    }
    if (record.ttft_uncertainty_ms !== undefined) sums.withUncertainty++;
    if (record.ttft_uncertainty_ms) this.uncertainTtfts.add(ttft, record.ttft_uncertainty_ms, 0);
    if (record.uncertain_events) this.uncertainGaps.addGaps(record);
  }

  /** Visits the requests in insertion order. One `Sample` object is reused for all calls. */
  forEach(visit: (sample: Sample) => void, startIndex = 0, endIndex = this.count): void {
    const sample = {} as Sample;
    for (let index = startIndex; index < endIndex; index++) {
      const values = this.#valueBlocks[Math.floor(index / SAMPLES_PER_BLOCK)];
      const offset = index % SAMPLES_PER_BLOCK * FIELD_COUNT;
      const outcome = OUTCOMES[values[offset]];
      sample.ok = outcome === "ok";
      sample.cancelled = outcome === "cancelled";
      sample.failed = !sample.ok && isFailedOutcome(outcome);
      sample.sloScore = values[offset + 14];
      sample.turn = values[offset + 1];
      sample.dueMs = values[offset + 2];
      sample.sentMs = values[offset + 3];
      sample.endMs = values[offset + 4];
      sample.lateMs = values[offset + 5];
      sample.ttftMs = values[offset + 6];
      sample.firstAnswerMs = values[offset + 7];
      sample.e2eMs = values[offset + 8];
      sample.inputTokens = values[offset + 9];
      sample.outputTokens = values[offset + 10];
      sample.cachedTokens = values[offset + 11];
      sample.tpotMs = values[offset + 12];
      sample.generationStartMs = values[offset + 13];
      visit(sample);
    }
  }

  /** The digest of the body sent at plan index `index`, with empty live replies. */
  getDigest(index: number): Uint8Array | undefined {
    const block = this.#digests[Math.floor(index / DIGESTS_PER_BLOCK)];
    const offset = index % DIGESTS_PER_BLOCK;
    if (!block?.present[offset]) return undefined;
    return block.bytes.subarray(offset * DIGEST_BYTES, (offset + 1) * DIGEST_BYTES);
  }

  /** Yields each plan index with its body digest, in plan order. */
  *iterateDigests(): Generator<[number, Uint8Array]> {
    for (let index = 0; index < this.#digests.length * DIGESTS_PER_BLOCK; index++) {
      const digest = this.getDigest(index);
      if (digest) yield [index, digest];
    }
  }

  #addNonStreamed({ outcome, items, audio_seconds, e2e_ms, lag_ms }: RequestRecord): void {
    const { api, sums } = this;
    api.isStreamed = false;
    api.hasItems ||= items !== undefined;
    api.hasAudio ||= audio_seconds !== undefined;
    if (outcome !== "ok") return;
    sums.lagMs += lag_ms ?? 0;
    sums.items += items ?? 0;
    sums.audioSeconds += audio_seconds ?? 0;
    if (audio_seconds) this.realTimeFactors.push(e2e_ms! / 1000 / audio_seconds);
  }

  #meetsSlo(sendDelayMs: number, ttft: number, e2e: number, tpot: number): boolean {
    const latencies = { ttft_ms: sendDelayMs + ttft, tpot_ms: tpot, e2e_ms: sendDelayMs + e2e };
    let isMet = true;
    for (const [name, limit] of this.#limits) {
      if (Number.isNaN(latencies[name])) this.unmeasured.add(name);
      isMet &&= latencies[name] <= limit;
    }
    return isMet;
  }

  #addDigest({ index, request_sha256, planned_sha256 }: RequestRecord): void {
    const block = this.#digests[Math.floor(index / DIGESTS_PER_BLOCK)] ??= {
      bytes: new Uint8Array(DIGESTS_PER_BLOCK * DIGEST_BYTES),
      present: new Uint8Array(DIGESTS_PER_BLOCK),
    };
    block.present[index % DIGESTS_PER_BLOCK] = 1;
    this.getDigest(index)!.setFromHex(planned_sha256 ?? request_sha256!);
    this.sums.sent++;
    if (planned_sha256) this.sums.live++;
  }

  #addFailure({ outcome, error }: RequestRecord): void {
    if (!this.failures.has(outcome)) this.failures.set(outcome, { count: 0, messages: new Map() });
    const failure = this.failures.get(outcome)!;
    const messageCount = failure.messages.get(error ?? "") ?? 0;
    failure.count++;
    if (messageCount > 0 || failure.messages.size < MAX_MESSAGES) {
      failure.messages.set(error ?? "", messageCount + 1);
    }
  }
}

/** The values of `getValue` over all requests, without NaN, in ascending order. */
export function collectSortedValues(
  repeats: SampleAccumulator[],
  getValue: (sample: Sample) => number,
): Float64Array {
  const values = new Float64Array(repeats.reduce((sum, { count }) => sum + count, 0));
  let count = 0;
  for (const samples of repeats) {
    samples.forEach((sample) => {
      const value = getValue(sample);
      if (!Number.isNaN(value)) values[count++] = value;
    });
  }
  return values.subarray(0, count).sort();
}
