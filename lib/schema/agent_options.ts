// The manifest fields for replaying agent sessions.
import * as v from "valibot";
import type { Problem } from "../util/error.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { createNumberSchema } from "./parse.ts";
import { hasRateStages, type Stage } from "./stages.ts";

const Fraction = v.optional(createNumberSchema(0, 1));
const Seconds = v.optional(createNumberSchema(0, 86_400));
const RESERVED_HEADER =
  /^(host|connection|upgrade|expect|te|trailer|keep-alive|user-agent|accept(-.*)?|(content|transfer|proxy)-.*|authorization|(x-)?api-key)$/i;

export const AgentOptions = v.object({
  preset: v.optional(v.picklist(["agentx"])),
  /** The range of start points, as fractions of a session's duration. */
  steady_state: v.optional(v.pipe(
    v.strictObject({ start_min: Fraction, start_max: Fraction }),
    v.check(
      ({ start_min = 0, start_max = 1 }) => start_min <= start_max,
      "must have start_min no larger than start_max",
    ),
  )),
  max_idle_seconds: Seconds,
  max_delay_seconds: Seconds,
  session_header: v.optional(v.pipe(
    v.string(),
    v.regex(/^[\w-]{1,64}$/, "must be a header name of up to 64 letters, digits or dashes"),
    v.check((name) => !RESERVED_HEADER.test(name), "must not be a header that runbind sets"),
  )),
});

/** From AIPerf 0.13.0's `inferencex-agentx-mvp` scenario, and its default session header. */
const AGENTX_DEFAULTS = {
  steady_state: {},
  duration_seconds: 1800,
  max_idle_seconds: 10,
  ignore_eos: true,
  session_header: "X-Correlation-ID",
};
const AGENTX_MIN_SECONDS = 900;
const AGENTX_MAX_ERROR_RATE = 0.01;
/** These fields would change the recorded prompts, lengths or delays. */
const AGENTX_FORBIDDEN_FIELDS = [
  "synthetic",
  "cancel_share",
  "max_delay_seconds",
  "max_input_tokens",
  "max_output_tokens",
  "output_tokens",
];

/** Returns an unvalidated manifest with the defaults of its preset. */
export function applyPreset(manifest: unknown): unknown {
  if (!isObject(manifest) || !isObject(manifest.workload)) return manifest;
  if (manifest.workload.preset !== "agentx") return manifest;
  const explicit = Object.entries(manifest.workload).filter(([, value]) => value !== undefined);
  return { ...manifest, workload: { ...AGENTX_DEFAULTS, ...Object.fromEntries(explicit) } };
}

interface AgentManifest {
  workload: JsonObject;
  engines: Record<string, { extra?: unknown }>;
  load?: { rate?: number; speedup?: number; stages?: Stage[] }[];
  max_error_rate: number;
}

function* findPresetProblems(
  { workload, engines, max_error_rate }: AgentManifest,
): Generator<Problem> {
  const createProblem = (path: string, rule: string) => ({
    path,
    message: `${rule} with the agentx preset`,
  });
  for (const field of AGENTX_FORBIDDEN_FIELDS) {
    if (workload[field] !== undefined) yield createProblem(`workload.${field}`, "must not be set");
  }
  const { max_idle_seconds, ignore_eos } = AGENTX_DEFAULTS;
  for (const [field, value] of Object.entries({ max_idle_seconds, ignore_eos, stream: true })) {
    if ((workload[field] ?? value) === value) continue;
    yield createProblem(`workload.${field}`, `must be ${value}`);
  }
  const engineEntries = Object.entries(engines)
    .map(([name, engine]) => [`engines.${name}`, engine] as const);
  for (const [path, { extra }] of [["workload", workload] as const, ...engineEntries]) {
    // A null removes the field from the request.
    if (!isObject(extra) || extra.ignore_eos === undefined || extra.ignore_eos === true) continue;
    yield createProblem(`${path}.extra.ignore_eos`, "must be true");
  }
  if (workload.duration_seconds as number < AGENTX_MIN_SECONDS) {
    yield createProblem("workload.duration_seconds", `must be at least ${AGENTX_MIN_SECONDS}`);
  }
  if (max_error_rate > AGENTX_MAX_ERROR_RATE) {
    yield createProblem("max_error_rate", `must be at most ${AGENTX_MAX_ERROR_RATE}`);
  }
}

/** Returns a field of `workload` that applies only to a closed loop, if any is set. */
export function getClosedLoopField(workload: JsonObject): string | undefined {
  return ["steady_state", "max_idle_seconds"].find((key) => workload[key] !== undefined);
}

/** Yields the settings of a parsed manifest that conflict with its `AgentOptions`. */
export function* findAgentProblems(manifest: AgentManifest): Generator<Problem> {
  const { workload, load = [] } = manifest;
  if (workload.preset) yield* findPresetProblems(manifest);
  const field = getClosedLoopField(workload);
  if (field && load.some((entry) => entry.rate ?? entry.speedup ?? hasRateStages(entry))) {
    yield { path: `workload.${field}`, message: "requires a load with concurrency alone" };
  }
  if (!workload.steady_state) return;
  if (["embeddings", "rerank", "transcription"].includes(workload.api as string)) {
    yield { path: "workload.steady_state", message: "requires a text generation API" };
  }
  if (workload.duration_seconds === undefined) {
    yield { path: "workload.duration_seconds", message: "is required in steady-state replay" };
  }
  if (workload.requests !== undefined) {
    yield { path: "workload.requests", message: "must not be set in steady-state replay" };
  }
  if (workload.cache === "verbatim") {
    const message = "must not be verbatim in steady-state replay, which salts each play";
    yield { path: "workload.cache", message };
  }
}
