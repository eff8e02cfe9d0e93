import { PROTOCOLS } from "../protocols/registry.ts";
import { parseJsonBody } from "./body_overrides.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";
import { buildSampleBody } from "./warm_up_plan.ts";

/** A note for each engine whose synthesized prompts lack a field that forces the reply's length. */
export function* generateOutputForcingNotes(plan: RunPlan): Generator<string> {
  if (createRequestSource(plan.data).getRequest(0).prompt.kind !== "blocks") return;
  for (const [engine, { api }] of Object.entries(plan.targets)) {
    if (!PROTOCOLS[api].capabilities.outputTokens) continue;
    const body = parseJsonBody(buildSampleBody(plan, engine));
    if (!body || body.ignore_eos || body.min_tokens) continue;
    yield `the output length is not forced on ${engine}: its replies may end early, which lowers ` +
      "E2E and raises requests/s";
  }
}
