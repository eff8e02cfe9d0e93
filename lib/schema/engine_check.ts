import * as v from "valibot";
import { AdviceSchema, Report } from "./report.ts";

export const EngineCheck = v.object({
  /** `unchecked`: no fault was found, but no generation request was sent. */
  state: v.picklist(["ready", "failed", "unchecked"]),
  /** Why the engine is not `ready`. */
  reason: v.nullable(v.string()),
  /** The first item names the most likely cause. */
  advice: v.array(AdviceSchema),
  /** The version, models and context length that the engine reports. */
  claims: Report.entries.engines.value.entries.claims,
});
export type EngineCheck = v.InferOutput<typeof EngineCheck>;

/** The response of `POST /v1/check`. */
export const EngineChecks = v.object({ engines: v.record(v.string(), EngineCheck) });
export type EngineChecks = v.InferOutput<typeof EngineChecks>;
