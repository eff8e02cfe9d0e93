// The wording of a tail explanation, for the terminal, the HTML report and JSON.
import type { LatencyTail, Tail, TailCause, TailMetric, TailValues } from "../schema/tail.ts";
import { formatCountWithNoun, formatNumber } from "../util/format.ts";

export const TAIL_METRIC_LABELS: Record<TailMetric, string> = {
  ttft: "TTFT",
  itl: "ITL",
  e2e: "E2E",
};

export const TAIL_CAUSE_LABELS: Record<TailCause, string> = {
  long_prompts: "longer prompts",
  cache_misses: "cache misses",
  queueing: "queueing",
  stall: "a stall of all streams",
  long_replies: "longer replies",
  high_load: "higher load",
  client: "client delay",
  shared_delay: "a shared delay",
  none: "no cause found",
  no_tail: "no tail",
  too_few_requests: "too few requests",
};

export const TAIL_COLUMNS: [key: keyof TailValues, title: string][] = [
  ["ttft_ms", "TTFT"],
  ["max_gap_ms", "Max gap"],
  ["e2e_ms", "E2E"],
  ["input_tokens", "Prompt"],
  ["cached_tokens", "Cached"],
  ["output_tokens", "Reply"],
  ["in_flight", "In flight"],
  ["server_queue_ms", "Queue"],
  ["server_prefill_ms", "Prefill"],
];

export interface TailDescription {
  metric: TailMetric;
  cause: TailCause;
  /** A sentence that marks what is measured and what is inferred, and one on slow failures. */
  text: string;
}

type SlowGroup = NonNullable<LatencyTail["slow"]>;

export function isNamedCause(cause: TailCause): boolean {
  return !["none", "no_tail", "too_few_requests"].includes(cause);
}

function formatMs(ms: number | null): string {
  return `${formatNumber(ms)} ms`;
}

function describeStalls({ count, long_prefill_count, longest }: LatencyTail["stalls"] & object) {
  const details = `${formatMs(longest.duration_ms)} at ${formatNumber(longest.start_ms / 1000)} s` +
    (longest.repeat > 0 ? ` of repeat ${longest.repeat + 1}` : "") +
    `, with ${longest.in_flight} in flight`;
  return {
    pauses: count === 1
      ? `a pause in the output of all streams (${details})`
      : `${count} pauses in the output of all streams (the longest ${details})`,
    prefills: `${long_prefill_count} of which ended with the first token of a long prompt`,
  };
}

/** Returns what was observed of the slow group, and the cause that is inferred from it. */
function describeCause(
  { cause, evidence, stalls }: LatencyTail,
  slow: SlowGroup,
  typical: TailValues,
): [observation: string, inference: string] {
  const compareValues = (key: keyof TailValues, unit = ""): string =>
    `${formatNumber(slow[key])}${unit}, against a median of ${formatNumber(typical[key])}${unit}`;
  if (stalls) {
    const { pauses, prefills } = describeStalls(stalls);
    return evidence === "long_prefill"
      ? [`waited through ${pauses}, ${prefills}`, "the prefill of long prompts blocked them"]
      : [`waited through ${pauses}`, "the engine or the network stalled"];
  }
  switch (evidence ?? cause) {
    case "long_prompts":
      return [
        `have longer prompts (${compareValues("input_tokens", " tokens")})`,
        "their prefill took longer",
      ];
    case "preceding_prompt":
      return [
        "have a long uncached prompt, or were sent during the prefill of one",
        "long prefills delayed them",
      ];
    case "cache_misses": {
      const [slowText, typicalText] = [slow, typical].map(({ cached_tokens, input_tokens }) =>
        `${formatNumber(cached_tokens)} of ${formatNumber(input_tokens)}`
      );
      return [
        `have fewer cached tokens (${slowText}, against a median of ${typicalText})`,
        "they missed the prefix cache",
      ];
    }
    case "server_queue":
      return [
        `have a longer queue time, as the engine reports it (${
          compareValues("server_queue_ms", " ms")
        })`,
        "queueing delayed them",
      ];
    case "in_flight":
      return [
        `were sent with more requests in flight (${compareValues("in_flight")})`,
        "they waited for other requests, in a queue or in a batch",
      ];
    case "slot_wait":
      return ["started only as earlier requests ended", "they were queued for a free slot"];
    case "shared_wait":
      return [
        "waited at the same time as other slow requests",
        cause === "queueing"
          ? "they were queued"
          : "they share a cause, such as a burst of prefills or a slowdown of the engine or network",
      ];
    case "long_replies":
      return [
        `have longer replies (${compareValues("output_tokens", " tokens")})`,
        "they took longer to generate",
      ];
    case "high_load":
      return [
        `decoded more slowly, with more requests in flight (${compareValues("in_flight")})`,
        "a larger batch slowed them",
      ];
    default:
      return [
        "coincide with delays in the client itself",
        "this tail cannot be attributed to the engine",
      ];
  }
}

/** A wait that every request has is not a tail, but it is what a reader of the TTFT needs. */
function describeTypicalWait({ ttft_ms, server_queue_ms, server_prefill_ms }: TailValues): string {
  if (ttft_ms === null) return "";
  if (server_queue_ms !== null) {
    return server_queue_ms > ttft_ms / 2
      ? `; the engine reports a median queue time of ${formatMs(server_queue_ms)}`
      : "";
  }
  return server_prefill_ms !== null && ttft_ms > 2 * server_prefill_ms + 10
    ? `; the engine reports a median prefill of only ${formatMs(server_prefill_ms)}, so the rest ` +
      "is queueing or network time [inferred]"
    : "";
}

function describeLatency(metric: TailMetric, latency: LatencyTail, typical: TailValues): string {
  const { cause, slow, p50_ms, matched_count } = latency;
  if (cause === "too_few_requests") {
    return "There are too few requests, or too few slow ones, to name a cause.";
  }
  const waitText = metric === "ttft" ? describeTypicalWait(typical) : "";
  if (!slow) {
    return `No ${metric === "itl" ? "gap" : "request"} is much slower than the median of ${
      formatMs(p50_ms)
    } [measured]${waitText}.`;
  }
  const group = `${formatCountWithNoun(slow.count, "slowest request")} (${
    metric === "itl" ? "longest gap " : ""
  }${formatMs(slow.latency_ms)}; p50 ${formatMs(p50_ms)})`;
  const handshakeText = metric !== "itl" && 2 * slow.handshakes >= slow.count
    ? `; ${slow.handshakes} of them include connection setup`
    : "";
  if (cause === "none") {
    const cacheText = metric !== "itl" && typical.cached_tokens === null
      ? "; the engine reports no cached tokens, so cache misses were not tested"
      : "";
    return `Nothing that was measured accounts for the ${group}${handshakeText}${cacheText}${waitText}.`;
  }
  const [observation, inference] = describeCause(latency, slow, typical);
  const subject = matched_count! < slow.count ? `${matched_count} of the` : "The";
  return `${subject} ${group} ${observation}${handshakeText} [measured], so ${inference} [inferred].`;
}

/** One description for each latency that the step has. */
export function describeTail(tail: Tail): TailDescription[] {
  const { count, longest_ms } = tail.slow_failures ?? {};
  const failureText = count
    ? ` This excludes ${formatCountWithNoun(count, "slow request")} that failed, after up to ${
      formatMs(longest_ms!)
    }.`
    : "";
  return (Object.keys(TAIL_METRIC_LABELS) as TailMetric[]).flatMap((metric) => {
    const latency = tail[metric];
    return latency
      ? {
        metric,
        cause: latency.cause,
        text: describeLatency(metric, latency, tail.typical) + failureText,
      }
      : [];
  });
}

/** The columns for which some of `rows` has a value. */
export function selectTailColumns(rows: TailValues[]): typeof TAIL_COLUMNS {
  return TAIL_COLUMNS.filter(([key]) => rows.some((row) => row[key] !== null));
}

export const TAIL_LEGEND = "Times are in ms. In flight counts the other requests at the send. " +
  "Token counts, queue and prefill are as the engine reports them; the rest is measured.";
