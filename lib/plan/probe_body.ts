// The prompts of the output check, and the schema of their structured replies.
import * as v from "valibot";
import { getObject, parseTokenCount } from "../protocols/event_fields.ts";
import { getProtocol } from "../protocols/registry.ts";
import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { ProbeKind } from "../schema/output_check.ts";
import type { Bytes } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { applyOverrides, splitExtra } from "./body_overrides.ts";
import { createUniqueBlock, PromptGenerator } from "./prompt_generator.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";

export const CODE_DIGITS = 12;
/** Precedes the code. Models may refuse to repeat a "secret" or a "password". */
export const CODE_PREFIX = "The ticket number is";
export const FILLER_PREFIX = "Notes:";
export const TOOL_NAME = "file_ticket";
/** The first has a character of several bytes, which exposes a faulty detokenizer. */
export const CITIES = ["Zürich", "Oslo"] as const;

/** The tool's arguments and the JSON reply. It must accept the same values as `TICKET_SCHEMA`. */
export const Ticket = v.strictObject({ ticket: v.string(), city: v.picklist(CITIES) });
export const TICKET_SCHEMA = {
  type: "object",
  properties: { ticket: { type: "string" }, city: { type: "string", enum: CITIES } },
  required: ["ticket", "city"],
  additionalProperties: false,
};

/** With the `RunPlan` and the engine, it determines a probe's body. */
export interface ProbeSpec {
  kind: ProbeKind | "control";
  code: number;
  fillerTokens: number;
  maxTokens: number;
}

/** The workload's fields that force a reply's length or its form. */
const FORCING_FIELD =
  /^(ignore_eos|min_(new_)?tokens|stop(_sequences)?|tools|tool_choice|parallel_tool_calls|response_format|text|guided_\w+|structured_outputs|grammar|json_schema|regex|logit_bias|echo|n|best_of)$/;

function removeForcingFields(fields: JsonObject): JsonObject {
  const entries = Object.entries(fields).filter(([name]) => !FORCING_FIELD.test(name));
  return Object.fromEntries(entries.map(([name, value]) => [
    name,
    name === "nvext" && isObject(value) ? removeForcingFields(value) : value,
  ]));
}

function createQuestion(kind: ProbeSpec["kind"], isChat: boolean): [string, JsonObject?] {
  if (!isChat) return [CODE_PREFIX, { stop: [".", "\n"] }];
  const city = `The city is ${CITIES[0]}.`;
  if (kind === "tool_call") {
    const tool = { name: TOOL_NAME, description: "Files a ticket.", parameters: TICKET_SCHEMA };
    return [
      `${city} Call ${TOOL_NAME} with the ticket number and the city.`,
      { tools: [{ type: "function", function: tool }] },
    ];
  }
  if (kind === "json") {
    const json_schema = { name: "ticket", strict: true, schema: TICKET_SCHEMA };
    return [
      `${city} Reply with a JSON object that has the string fields "ticket" and "city".`,
      { response_format: { type: "json_schema", json_schema } },
    ];
  }
  return [`What is the ticket number? Begin your answer with "${CODE_PREFIX}".`];
}

/** Returns a function that encodes a probe in the protocol of `engine`. */
export function createProbeEncoder(plan: RunPlan, engine: string): (probe: ProbeSpec) => Bytes {
  const { api, model } = plan.targets[engine];
  const workload = getEngineWorkload(plan.manifest, engine);
  const protocol = getProtocol(api, workload);
  const { extra = {}, removedFields } = splitExtra(removeForcingFields(workload.extra ?? {}));
  // An engine may reject a temperature, so a probe has one only if the workload does.
  const isSynthetic = createRequestSource(plan.data).getRequest(0).prompt.kind === "blocks";
  if (!isSynthetic && !("temperature" in extra)) removedFields.push("temperature");
  const options = { model, extra, ignore_eos: false, max_tokens_field: workload.max_tokens_field };
  const generator = new PromptGenerator(plan.vocabulary, "probe");
  return ({ kind, code, fillerTokens, maxTokens }) => {
    const [question, fields] = createQuestion(kind, api !== "completions");
    const filler = fillerTokens > 0 &&
      `${FILLER_PREFIX} ${generator.generateText(createUniqueBlock(code, fillerTokens))}.`;
    const parts = [`${CODE_PREFIX} ${code}.`, filler];
    if (kind === "control") parts.reverse();
    const text = [...parts, question].filter(Boolean).join("\n\n");
    const prompt = { kind: "synthetic" as const, text };
    const request = { prompt, output_tokens: maxTokens, extra: fields };
    return applyOverrides(protocol.encodeRequest(request, [], options).bytes, removedFields);
  };
}

/** The Messages API rejects an output limit that does not exceed this. */
export function getThinkingBudget({ manifest }: RunPlan, engine: string): number {
  const { thinking } = getEngineWorkload(manifest, engine).extra ?? {};
  return parseTokenCount(getObject(thinking).budget_tokens) ?? 0;
}
