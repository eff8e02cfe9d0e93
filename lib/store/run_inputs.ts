// What the store keeps to repeat a run. It contains no credential, prompt or trace text.
import type { DeclaredRunOptions } from "../declared/translate.ts";
import type { RunMetadata } from "../schema/run_metadata.ts";
import type { Run } from "../schema/run.ts";

/** Where a local run read its inputs: absolute paths, or a tokenizer's model name. */
export interface InputLocations {
  trace?: string;
  audio?: string;
  tokenizer?: string;
}

export interface RunInputs {
  /** JSON text: a native manifest with its defaults, or a declared comparison verbatim. */
  manifest: string;
  /** Only for a declared comparison. */
  declared?: Pick<DeclaredRunOptions, "endpoints" | "slo" | "client">;
  /** Whether an engine had an API key, a header or a secret. */
  had_credentials?: boolean;
  /** Never sent to a REST client. */
  locations?: InputLocations;
}

/** The fields of a new run that its caller decides. */
export interface RunOrigin extends RunMetadata, Partial<Pick<Run, "rerun_of" | "gate">> {
  locations?: InputLocations;
}
