// An engine can echo a prompt in any form (truncated, escaped, tokenized), so no filter can make
// its text safe. Where a trace holds user text, only a fixed classification of it is recorded.
import type { RunPlan } from "../plan/run_plan.ts";
import type { Redactor } from "../transports/redactor.ts";
import type { Failure } from "../transports/transport.ts";

const MAX_MESSAGE_CHARACTERS = 16_384;
/** The maximum number of distinct full messages that a run retains for the operator. */
export const MAX_ENGINE_MESSAGES = 20;

const CLASSIFICATIONS: [RegExp, string][] = [
  [/context.(length|window|size)|too (long|many tokens)|max.model.len/i, "context length exceeded"],
  [/rate.limit|quota/i, "rate limit or quota"],
  [/out of memory/i, "out of memory"],
  [/overloaded|queue is full/i, "overloaded"],
  [/chat.template|roles must alternate/i, "chat template"],
  [/content.(filter|policy)|moderation/i, "content filter"],
];

export function canRecordEngineText({ data, manifest }: RunPlan): boolean {
  const hasUserData = data.kind === "audio" || (data.kind === "trace" && data.has_text);
  return !hasUserData || manifest.client?.store_text === true;
}

/** `recorded` is for reports and records. `full` is for the operator only, and absent if equal. */
export function describeFailure(
  { message, engineText }: Failure,
  plan: RunPlan,
  redactor: Redactor,
): { recorded: string; full?: string } {
  if (!engineText) return { recorded: redactor.redactMessage(message) };
  // Redaction precedes the final truncation, which could otherwise split a credential.
  const full = redactor.redactText(
    [message, engineText.slice(0, 2 * MAX_MESSAGE_CHARACTERS)].filter(Boolean).join(": "),
  ).slice(0, MAX_MESSAGE_CHARACTERS).toWellFormed();
  if (canRecordEngineText(plan)) {
    const recorded = redactor.redactMessage(full);
    return recorded === full ? { recorded } : { recorded, full };
  }
  const [, classification] = CLASSIFICATIONS.find(([pattern]) => pattern.test(full)) ?? [];
  const summary = [message || "an error event", classification].filter(Boolean).join(": ");
  const recorded = `${summary} (the engine's message is withheld: it may quote the trace)`;
  return { recorded, full };
}
