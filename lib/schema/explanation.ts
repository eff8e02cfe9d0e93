import * as v from "valibot";
import { Load } from "./manifest.ts";
import { createIntegerSchema } from "./parse.ts";
import { VerdictState } from "./report.ts";
import { Tail, TAIL_CAUSES, TAIL_METRICS } from "./tail.ts";

export const ExplainOptions = v.strictObject({
  /** The slowest requests to list for each latency. */
  top: v.optional(createIntegerSchema(1, 1000)),
});

/** The tail of each step of a run, with a sentence for each latency. It is not signed. */
export const Explanation = v.object({
  simulated: v.boolean(),
  /** `report` if the tails are the signed ones, `results` if they were computed from the records. */
  source: v.picklist(["report", "results"]),
  steps: v.array(v.object({
    engine: v.string(),
    step: v.number(),
    load: Load,
    state: VerdictState,
    requests_ok: v.number(),
    requests_failed: v.number(),
    findings: v.array(
      v.object({
        metric: v.picklist(TAIL_METRICS),
        cause: v.picklist(TAIL_CAUSES),
        text: v.string(),
      }),
    ),
    tail: v.nullable(Tail),
  })),
});
export type Explanation = v.InferOutput<typeof Explanation>;
