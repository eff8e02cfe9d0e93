// Differences between two measurements, other than engine speed, that move a gated metric.
import { isApplicable } from "../schema/applicability.ts";
import { formatPercent } from "../util/format.ts";
import { getMeanLength } from "./comparison.ts";
import { isSchemaV1 } from "./definition_changes.ts";
import { getCachedFraction, TEMPLATE_TOKENS } from "./notes.ts";
import { describeLowerMeanLoad, LOAD_DEPENDENT_METRIC } from "./ramp_validity.ts";
import type { Measurement } from "./report_pairs.ts";

/** A cause that makes the metrics matching `metrics` appear better on one side than they are. */
export interface Bias {
  metrics: RegExp;
  reason: string;
}

/** A length or a sample count below this fraction of the other side's is a different measurement. */
const MIN_RELATIVE_SIZE = 0.9;
const MAX_CACHED_FRACTION_EXCESS = 0.05;
/** The outcomes and messages of failures that v1 counts as `ok`. */
const V2_FAILURE = /^empty_reply$|^usage_mismatch$|unknown finish reason/;

function* findLengthBiases(side: Measurement, other: Measurement): Generator<Bias> {
  const describeLengths = (kind: "input" | "output", shorter: Measurement, longer: Measurement) =>
    `the mean ${kind} length is ${getMeanLength(shorter.result, kind).toFixed(1)} tokens in ` +
    `${shorter.name} and ${getMeanLength(longer.result, kind).toFixed(1)} in ${longer.name}`;
  const [[input, otherInput], [output, otherOutput]] = (["input", "output"] as const)
    .map((kind) => [side, other].map(({ result }) => getMeanLength(result, kind)));
  const lengthDependent = /^(e2e|requests|goodput|capacity)/;
  if (output < MIN_RELATIVE_SIZE * otherOutput) {
    yield { metrics: lengthDependent, reason: describeLengths("output", side, other) };
  } else if (otherOutput < MIN_RELATIVE_SIZE * output) {
    yield { metrics: /^output_tokens/, reason: describeLengths("output", other, side) };
  } else if (Number.isNaN(output) && !Number.isNaN(otherOutput)) {
    yield { metrics: lengthDependent, reason: `${side.name} has no output token counts` };
  }
  if (input < MIN_RELATIVE_SIZE * otherInput - TEMPLATE_TOKENS) {
    const isStreamed = isApplicable(side.result, "ttft");
    const metrics = isStreamed ? /^(ttft|goodput|capacity)/ : lengthDependent;
    yield { metrics, reason: describeLengths("input", side, other) };
  }
}

function* findCoverageBiases(side: Measurement, other: Measurement): Generator<Bias> {
  for (const name of ["ttft", "tpot"] as const) {
    const [coverage, otherCoverage] = [side, other]
      .map(({ result }) => result[`${name}_ms`].count / result.requests.ok);
    if (!(coverage < MIN_RELATIVE_SIZE * otherCoverage)) continue;
    const reason =
      `${name}_ms is measured for ${formatPercent(coverage)} of the replies in ${side.name} ` +
      `and ${formatPercent(otherCoverage)} in ${other.name}`;
    yield { metrics: new RegExp(`^${name}`), reason };
  }
}

function* findCacheBiases(side: Measurement, other: Measurement): Generator<Bias> {
  if (side.report.cache.state !== "UNCONTROLLED") return;
  const fraction = getCachedFraction(side.result);
  const mayBeWarmer = fraction === null
    ? other.report.cache.state !== "UNCONTROLLED"
    : fraction > (getCachedFraction(other.result) ?? 0) + MAX_CACHED_FRACTION_EXCESS;
  if (!mayBeWarmer) return;
  const reason =
    `${side.name} has cache state UNCONTROLLED, so its prefix cache may have been warm`;
  yield { metrics: /^(?!error_rate)/, reason };
}

function* findSchemaBiases(side: Measurement, other: Measurement): Generator<Bias> {
  if (!isSchemaV1(side.report) || isSchemaV1(other.report)) return;
  const { itl_ms, tokens, requests } = side.result;
  // The two definitions of TPOT agree where every token has its own event.
  if (itl_ms.count < MIN_RELATIVE_SIZE * (tokens.output! - requests.ok)) {
    const reason =
      `${side.name} is a v1 report with fewer events than tokens, so its TPOT may be low`;
    yield { metrics: side.report.slo?.tpot_ms ? /^(tpot|goodput|capacity)/ : /^tpot/, reason };
  }
  const hasNewFailures = other.result.failures.some((failure) =>
    [failure.outcome, ...failure.messages.map(({ message }) => message)]
      .some((text) => V2_FAILURE.test(text))
  );
  if (!hasNewFailures) return;
  const reason =
    `${side.name} is a v1 report, which counts as ok a kind of failure in ${other.name}`;
  yield { metrics: /^(error_rate|goodput|requests|capacity)/, reason };
}

function* findRampBiases(side: Measurement, other: Measurement): Generator<Bias> {
  const reason = describeLowerMeanLoad(side.result, other.result);
  if (reason) yield { metrics: LOAD_DEPENDENT_METRIC, reason };
}

/** The biases in favor of `side`. */
export function findBiases(side: Measurement, other: Measurement): Bias[] {
  return [findLengthBiases, findCoverageBiases, findCacheBiases, findSchemaBiases, findRampBiases]
    .flatMap((find) => [...find(side, other)]);
}
