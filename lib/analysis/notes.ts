import { countAllRequests } from "../schema/request_counts.ts";
import { getResponseLatencyName, isApplicable } from "../schema/applicability.ts";
import type { Report, StepResult } from "../schema/report.ts";
import type { Advice } from "../util/advice.ts";
import { formatCountWithNoun, formatNumber, formatPercent } from "../util/format.ts";
import { createLoadProfile } from "../load/profiles.ts";
import { isQueueGrowing } from "./saturation.ts";
import { formatStepName } from "./verdict.ts";

/** The tokens that a chat template or a salt may add to a prompt. */
export const TEMPLATE_TOKENS = 64;

export function getCachedFraction({ tokens }: Pick<StepResult, "tokens">): number | null {
  return tokens.cached !== null && tokens.input ? tokens.cached / tokens.input : null;
}

function getMeanBatchSize({ throughput }: StepResult): number {
  return throughput.items_per_second! / throughput.requests_per_second! || 1;
}

function* generateStepNotes(result: StepResult, idealFraction: number | null): Generator<string> {
  const { requests, tokens, goodput, client, load } = result;
  if (requests.ok === 0) return;
  const profile = createLoadProfile(load);
  const formatRequests = (count: number): string => formatCountWithNoun(count, "request");
  const latency = getResponseLatencyName(result), hasTpot = isApplicable(result, "tpot");
  const countedKind = isApplicable(result, "output_tokens") ? "output" : "input";
  if (tokens[countedKind] === null && isApplicable(result, `${countedKind}_tokens`)) {
    yield `the engine sent no token counts, so ${hasTpot ? "TPOT and " : ""}token rates are null`;
  }
  const untimedCount = requests.ok - result.tpot_ms.count;
  if (hasTpot && tokens.output !== null && untimedCount > 0) {
    yield `TPOT is null for ${untimedCount} of ${requests.ok} replies: they had one token, arrived ` +
      "in one burst, or do not show how many tokens were generated before the first event";
  }
  if (client.backoff_seconds) {
    yield `rate limits kept slots idle for up to ${
      formatNumber(client.backoff_seconds)
    } s in total, ` +
      "which lowers the concurrency and the throughput";
  }
  if (client.handshakes_in_ttft) {
    yield `the ${latency.toUpperCase()} of ${
      formatRequests(client.handshakes_in_ttft)
    } includes connection set-up`;
  }
  if (tokens.counted_by_tokenizer > 0) {
    yield "the engine sent no token counts, so the tokenizer computed them";
  }
  if (tokens.short_replies > 0) {
    yield `${tokens.short_replies} of ${requests.ok} replies were shorter than requested ` +
      `(${tokens.output} tokens of ${tokens.planned_output ?? "an unknown number"} planned)`;
  }
  const templateTolerance = TEMPLATE_TOKENS * requests.ok * getMeanBatchSize(result);
  const [planned, reported] = [tokens.planned_input ?? NaN, tokens.input ?? NaN];
  if (result.images && reported > planned) {
    const perImage = Math.round((reported - planned) / result.images);
    yield `the engine counted ${reported} prompt tokens: ${planned} planned for text, and about ` +
      `${perImage} for each of ${formatCountWithNoun(result.images, "image")}`;
  } else if (reported < 0.95 * planned || reported > 1.05 * planned + templateTolerance) {
    yield `the engine counted ${reported} prompt tokens where ${planned} were planned`;
  }
  // The ideal fraction counts only text.
  if (
    !result.images &&
    (tokens.cached ?? NaN) > ((idealFraction ?? NaN) + 0.05) * reported + templateTolerance
  ) {
    const [actual, ideal] = [getCachedFraction(result), idealFraction].map(formatPercent);
    yield `${actual} of the prompt tokens were cached, but the workload repeats only ${ideal}: ` +
      "the engine's cache was warm";
  }
  for (const limit of goodput.unmeasured) {
    yield `the SLO's ${limit} could not be measured for some requests, which count as not meeting it`;
  }
  if (requests.live > 0) {
    yield `${
      formatRequests(requests.live)
    } contained live replies, which are excluded from requests_sha256`;
  }
  if (result.sessions?.partial) {
    const { partial, started } = result.sessions;
    yield `${partial} of ${started} sessions ran only in part and are excluded from completion ` +
      "time, which biases it towards short sessions";
  }
  if (requests.cancelled > 0 && !result.stopped) {
    yield `${formatRequests(requests.cancelled)} not sent, and counted against goodput`;
  }
  if (profile.stages) {
    yield "the load changed during the step, so its overall latencies, throughput and goodput " +
      "mix all the loads of the ramp";
  }
  if (requests.planned_disconnects) {
    const { disconnected = 0, planned_disconnects: selectedCount } = requests;
    const endedCount = selectedCount - disconnected;
    yield `${formatRequests(disconnected)} disconnected in mid-stream as planned: latency, ` +
      "throughput and goodput exclude them, although the engine generated part of their replies" +
      (endedCount > 0 ? `; ${endedCount} more ended before the planned disconnect` : "");
  }
  const unscheduledCount = requests.planned - countAllRequests(requests);
  if (unscheduledCount > 0 && !profile.isClosedLoop && !result.stopped) {
    // Without sessions, the cause is a rate whose planned count is rounded up.
    const detail = result.sessions
      ? "turns were due, because each waits for the previous turn"
      : "requests were due";
    yield `the step ended before ${unscheduledCount} of the ${requests.planned} planned ${detail}: ` +
      "they are excluded from the offered load and goodput";
  }
  if (
    profile.isClosedLoop && !result.sessions &&
    client.peak_in_flight < profile.getPeakLoad().concurrency! * 0.9
  ) {
    const verb = client.peak_in_flight === 1 ? "was" : "were";
    yield `at most ${formatRequests(client.peak_in_flight)} ${verb} in flight concurrently`;
  }
  if (
    profile.meanRate && isQueueGrowing(result) &&
    result[`${latency}_from_due_ms`].count >= 100
  ) {
    yield `${latency.toUpperCase()} increased throughout the step: this rate is unsustainable, and a longer run would show higher latency`;
  }
}

/** Caveats about the metrics that do not change the verdict. */
export function createResultNotes(
  report: Pick<Report, "results" | "cache" | "workload" | "capacity">,
): string[] {
  const { results, cache, workload, capacity } = report;
  const notes = Object.entries(workload.left_out)
    .map(([cause, count]) =>
      `${formatCountWithNoun(count, "row")} of the trace skipped: ${cause.replaceAll("_", " ")}`
    );
  if (cache.state === "UNCONTROLLED") {
    notes.push(
      "the cache may have been warm: the prompts had no fresh salt, and it was not reset",
    );
  }
  // A search overloads the engine by design, so only steps at the reported capacity get notes.
  const relevantResults = results.filter(({ engine, load }) =>
    capacity?.some((entry) => entry.engine === engine && entry.load === load) ?? true
  );
  const stepNotes = relevantResults.flatMap((result) =>
    [...generateStepNotes(result, cache.ideal_share)].map((note) => ({ note, result }))
  );
  for (const [note, occurrences] of Map.groupBy(stepNotes, ({ note }) => note)) {
    const names = occurrences.map(({ result }) => formatStepName(result)).join(", ");
    const prefix = occurrences.length < relevantResults.length ? names : "in each result";
    notes.push(relevantResults.length > 1 ? `${prefix}: ${note}` : note);
  }
  return notes;
}

/** The settings that would remove a note of `createResultNotes`. */
export function createNoteAdvice(results: StepResult[]): Advice[] {
  const lacksUsage = results.some((result) =>
    result.requests.ok > 0 && result.tokens.output === null && isApplicable(result, "output_tokens")
  );
  return lacksUsage ? [{ action: "set", field: "tokenizer", purpose: "to count tokens" }] : [];
}
