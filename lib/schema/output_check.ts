import * as v from "valibot";

/** The kinds whose pass rates are compared between the idle and the loaded engine. */
export const PROBE_KINDS = ["code", "tool_call", "json"] as const;
export type ProbeKind = typeof PROBE_KINDS[number];

export const PROBE_FAULTS = [
  "missing_code",
  "altered_code",
  "foreign_code",
  "loop",
  "broken_characters",
  "invalid_format",
] as const;
/** `cut` (by the probe's output limit, after reasoning) and `error` count in no pass rate. */
export const PROBE_RESULTS = ["passed", ...PROBE_FAULTS, "cut", "error"] as const;
export type ProbeResult = typeof PROBE_RESULTS[number];

/** A line of `results.jsonl` for a probe, or for a workload reply that holds a probe's code. */
export interface ProbeRecord {
  engine: string;
  /** Null on the idle engine. */
  step: number | null;
  repeat: number;
  /** The index among the planned probes, or the workload request's `index`. */
  index: number;
  /** `control` is a `code` probe with its code after the filler text. */
  probe: ProbeKind | "control" | "workload";
  result: ProbeResult;
  /** The reply reached the output limit before it stated any number. */
  is_unanswered?: true;
  error?: string;
  finish_reason?: string | null;
  /** The workload's requests in flight when the probe was sent. */
  in_flight?: number;
  planned_input_tokens?: number;
  max_tokens?: number;
  input_tokens?: number | null;
  output_tokens?: number | null;
  request_sha256?: string;
  /** Only if the output limit was raised: the digest of the body with the planned limit. */
  planned_sha256?: string;
  /** Only with `client.store_text`. */
  request_text?: string;
  reply_text?: string;
}

const number = v.number();
const CheckState = v.picklist(["passed", "failed", "untested", "inconclusive"]);
export type CheckState = v.InferOutput<typeof CheckState>;

const ProbeCounts = v.object({
  ...v.entriesFromList(PROBE_RESULTS, number),
  /** Those with a reply that could be checked: `passed` and the faults. */
  checked: number,
  pass_rate: v.nullable(number),
});
export type ProbeCounts = v.InferOutput<typeof ProbeCounts>;

const KindCheck = v.object({
  state: CheckState,
  idle: ProbeCounts,
  loaded: ProbeCounts,
  /** Of Fisher's exact test that the pass rate under load is lower. */
  p_value: v.nullable(number),
  /** The lowest fault rate that this many probes detect in 95% of runs. */
  detectable_fault_rate: v.nullable(number),
});
export type KindCheck = v.InferOutput<typeof KindCheck>;

/** The digest of a phase's planned probes, and that of those sent. Equal if all were sent. */
const ProbeBinding = v.object({ planned_sha256: v.string(), sent_sha256: v.string() });

/** The output check of one engine at one load. */
export const OutputCheck = v.object({
  state: CheckState,
  /** Why the check, or one of its kinds, did not pass. */
  reasons: v.array(v.string()),
  /** The significance level of each kind's test. */
  significance: number,
  kinds: v.object(v.entriesFromList(PROBE_KINDS, KindCheck)),
  control: ProbeCounts,
  /** The replies, idle or under load, to a probe or to the workload, with another request's code. */
  foreign_codes: number,
  /** The idle engine failed every probe of at least this many tokens, and passed shorter ones. */
  truncated_at_tokens: v.nullable(number),
  /** The load that the probes added to the step. Token counts are null without usage. */
  added_load: v.object({
    requests: number,
    input_tokens: v.nullable(number),
    output_tokens: v.nullable(number),
  }),
  binding: v.object({ idle: ProbeBinding, loaded: ProbeBinding }),
});
export type OutputCheck = v.InferOutput<typeof OutputCheck>;
