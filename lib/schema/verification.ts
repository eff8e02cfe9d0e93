import * as v from "valibot";
import { Verdict } from "./report.ts";

/** The result of a successful verification. A failed check throws a coded error instead. */
export const Verification = v.object({
  verified: v.literal(true),
  /** False for results of the Python package, which are only checked for consistency. */
  signed: v.boolean(),
  key_fingerprint: v.nullable(v.string()),
  /** The checks run, in order. `results` and `metrics` need results.jsonl, `viewer` report.html. */
  checks: v.array(
    v.picklist([
      "key",
      "signature",
      "report",
      "bindings",
      "cohort",
      "results",
      "metrics",
      "viewer",
    ]),
  ),
  /** Only for a directory: the names of its entries that are not files of the run. */
  unchecked_files: v.optional(v.array(v.string())),
  /** The run's verdict, which does not affect verification. */
  verdict: Verdict,
  /** A description of what the checks do and do not prove. */
  meaning: v.string(),
});
export type Verification = v.InferOutput<typeof Verification>;
