// Finds the smallest change to an engine's request fields that it accepts.
import { parseJsonBody } from "../plan/body_overrides.ts";
import { createRequestSource, type RunPlan } from "../plan/run_plan.ts";
import { buildSampleBody, type EngineOverrides } from "../plan/warm_up_plan.ts";
import type { Failure } from "../transports/transport.ts";
import type { Advice } from "../util/advice.ts";

const MAX_REQUEST_COUNT = 24;
/** Removing one of these would change the workload, or remove the output limit. */
const ESSENTIAL_FIELD = new RegExp(
  "^(model|messages|prompt|input|instructions|system|tools|query|documents|texts|stream|" +
    "max_(completion_|output_)?tokens)$",
);
const OTHER_LIMIT_FIELD = new Map<string, EngineOverrides["max_tokens_field"]>([
  ["max_tokens", "max_completion_tokens"],
  ["max_completion_tokens", "max_tokens"],
]);

/** Sends one request, and returns its failure or null. Undefined if none may be sent. */
export type SendProbe = (overrides: EngineOverrides) => Promise<Failure | null | undefined>;

function isRejection({ message }: Failure): boolean {
  return /^HTTP 4(00|22)/.test(message);
}

/** A limit field is renamed; any other field is removed. */
function createOverrides(fields: string[]): EngineOverrides {
  const max_tokens_field = fields.map((field) => OTHER_LIMIT_FIELD.get(field)).find(Boolean);
  const removedFields = fields.filter((field) => !OTHER_LIMIT_FIELD.has(field));
  const extra = Object.fromEntries(removedFields.map((field) => [field, null]));
  return { extra, ...max_tokens_field && { max_tokens_field } };
}

/** The untried fields that `failure` names, or else every removable one, or else the limit field. */
function selectFieldsToOmit(fields: string[], tried: string[], failure: Failure): string[] {
  const words = new Set((failure.engineText ?? failure.message).match(/[\w-]+/g));
  const untried = fields.filter((field) => !tried.includes(field));
  // An error that names only absent fields has another cause.
  if (fields.some((field) => words.has(field))) return untried.filter((field) => words.has(field));
  const removable = untried.filter((field) => !OTHER_LIMIT_FIELD.has(field));
  return removable.length > 0 ? removable : untried;
}

/** Returns the rejected fields, once a request without them has succeeded; otherwise undefined. */
export async function findRejectedFields(
  plan: RunPlan,
  engine: string,
  firstFailure: Failure,
  sendProbe: SendProbe,
): Promise<string[] | undefined> {
  let requestCount = 0;
  async function tryWithout(fields: string[]): ReturnType<SendProbe> {
    // The shard waits for `Retry-After` before the next request, which has a new prompt.
    while (requestCount++ < MAX_REQUEST_COUNT) {
      const failure = await sendProbe(createOverrides(fields));
      if (!failure?.message.startsWith("HTTP 429")) return failure;
    }
  }
  const candidates = Object.keys(parseJsonBody(buildSampleBody(plan, engine)) ?? {})
    .filter((field) => !ESSENTIAL_FIELD.test(field) || OTHER_LIMIT_FIELD.has(field));
  let rejected: string[] = [];
  const unconfirmed: string[] = [];
  for (let failure: Failure | null | undefined = firstFailure; failure !== null;) {
    if (!failure || !isRejection(failure)) return undefined;
    const fieldsToOmit = selectFieldsToOmit(candidates, rejected, failure);
    if (fieldsToOmit.length === 0) return undefined;
    rejected.push(...fieldsToOmit);
    if (fieldsToOmit.length > 1) unconfirmed.push(...fieldsToOmit);
    failure = await tryWithout(rejected);
  }
  for (const omittedField of unconfirmed) {
    const others = rejected.filter((field) => field !== omittedField);
    if (others.length > 0 && await tryWithout(others) === null) rejected = others;
  }
  return rejected;
}

/** The settings that avoid `fields`. They name `engine` unless they can apply to the workload. */
export function createRejectionAdvice(plan: RunPlan, engine: string, fields: string[]): Advice[] {
  const { engines, workload } = plan.manifest;
  const { extra, max_tokens_field } = engines[engine];
  // Only an engine's own limit field applies to a payload.
  const isPayload = createRequestSource(plan.data).getRequest(0).prompt.kind === "payload";
  const isScoped = Object.keys(engines).length > 1 || isPayload ||
    Boolean(extra ?? max_tokens_field);
  const hasOnlyOwnIgnoreEos = !isScoped && plan.data.kind === "synthetic" &&
    workload.extra?.ignore_eos === undefined;
  return fields.map((name): Advice => {
    const limitField = OTHER_LIMIT_FIELD.get(name);
    const change = limitField
      ? { field: "workload.max_tokens_field", value: limitField }
      : name === "ignore_eos" && hasOnlyOwnIgnoreEos
      ? { field: "workload.ignore_eos", value: false }
      : { field: `workload.extra.${name}`, value: null };
    return { action: "set", ...change, ...isScoped && { engine }, required: true };
  });
}
