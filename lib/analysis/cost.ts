// Throughput per GPU and per user, and cost, from a step's metrics and the operator's declarations.
import { isApplicable } from "../schema/applicability.ts";
import type { Deployment } from "../schema/deployment.ts";
import type { Cost } from "../schema/efficiency.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { roundOrNull } from "./statistics.ts";

const SECONDS_PER_HOUR = 3600;

type CostInputs = Pick<
  StepResult,
  "state" | "requests" | "tokens" | "throughput" | "tpot_ms" | "not_applicable"
>;

export function getDeployment({ manifest }: Pick<Report, "manifest">, engine: string): Deployment {
  return (manifest as Partial<Manifest>).engines?.[engine] ?? {};
}

export function hasPrice({ price_per_hour, price_per_million_tokens }: Deployment): boolean {
  return price_per_hour !== undefined || price_per_million_tokens !== undefined;
}

/** Whether a run's results have `cost`: true if any engine declares GPUs or a price. */
export function hasCostDeclarations(engines: Record<string, Deployment>): boolean {
  return Object.values(engines).some((engine) => engine.gpus !== undefined || hasPrice(engine));
}

/** A count that is null is NaN here, and so is every value that depends on it. */
export function computeCost(result: CostInputs, deployment: Deployment): Cost {
  const { gpus = NaN, price_per_hour = NaN, price_per_million_tokens: tokenPrice } = deployment;
  const { requests, tokens, throughput, tpot_ms } = result;
  const hasTokens = isApplicable(result, "input_tokens");
  const inputTokens = hasTokens ? tokens.input ?? NaN : NaN;
  const outputTokens = isApplicable(result, "output_tokens") ? tokens.output ?? NaN : 0;
  const seconds = throughput.duration_seconds ?? NaN;
  const stepCost = tokenPrice
    // A disconnected request is billed, but its usage never arrives.
    ? requests.disconnected
      ? NaN
      : (inputTokens * tokenPrice.input + outputTokens * tokenPrice.output) / 1e6
    : price_per_hour * seconds / SECONDS_PER_HOUR;
  const audioSeconds = (throughput.audio_seconds_per_second ?? NaN) * seconds;
  const divide = (dividend: number, divisor: number): number | null =>
    result.state === "MEASURED" ? roundOrNull(dividend / divisor) : null;
  return {
    output_tokens_per_second_per_user: divide(1000, tpot_ms.p50 ?? NaN),
    output_tokens_per_second_per_gpu: divide((outputTokens || NaN) / seconds, gpus),
    input_tokens_per_second_per_gpu: divide(inputTokens / seconds, gpus),
    requests_per_second_per_gpu: divide(requests.ok / seconds, gpus),
    per_million_output_tokens: divide(stepCost, outputTokens / 1e6),
    per_million_total_tokens: divide(stepCost, (inputTokens + outputTokens) / 1e6),
    per_thousand_requests: divide(stepCost, requests.ok / 1000),
    per_audio_hour: divide(stepCost, audioSeconds / SECONDS_PER_HOUR),
  };
}
