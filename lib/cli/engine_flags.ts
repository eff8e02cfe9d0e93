// Flags that apply to every engine, or to one if their value starts with `ENGINE=`.
import { listEndpointApis } from "../protocols/endpoint_url.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { splitWeightList } from "../util/weight_list.ts";
import { applyDeploymentFlags, DEPLOYMENT_FLAGS } from "./deployment_flags.ts";
import { parseNumberFlag, throwFlagError } from "./flags.ts";

export interface ScopedValue {
  /** Undefined for a value that applies to every engine. */
  engine?: string;
  value: string;
}

/** By commander's attribute name: the flag, and its field in an engine and in the workload. */
const SCOPED_FLAGS = {
  model: ["--model", "model"],
  api: ["--api", "api"],
  extra: ["--extra", "extra"],
  maxTokensField: ["--max-tokens-field", "max_tokens_field"],
};

/** Collects the values of a repeatable flag of the form `[ENGINE=]VALUE`. */
export function collectScopedFlag(text: string, previous: ScopedValue[] = []): ScopedValue[] {
  const [, engine, value] = /^(?:([\w.:-]+)=)?(.*)$/s.exec(text)!;
  return [...previous, { engine, value }];
}

export function parseModelMix(text: string, previous: JsonObject = {}): JsonObject {
  return splitWeightList(text).reduce((mix, [name, weight]) => {
    if (Object.hasOwn(mix, name)) throwFlagError("--model-mix repeats a model");
    return { ...mix, [name]: parseNumberFlag(weight) };
  }, previous);
}

function parseExtra(text: string): JsonObject {
  try {
    const extra = JSON.parse(text);
    if (isObject(extra)) return extra;
  } catch {
    // The parser's message would repeat the text, and any credential in it.
  }
  throwFlagError("--extra must be a JSON object");
}

function getObject(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

/** Sets the API of each engine whose `--url` is the full URL of another API than the workload's. */
function inferApis({ workload, engines }: JsonObject): void {
  for (const engine of Object.values(getObject(engines)).map(getObject)) {
    const apis: unknown[] = listEndpointApis(String(engine.endpoint));
    if (apis.length > 0 && !getObject(workload).api && apis[0] !== "chat") engine.api ??= apis[0];
  }
}

function checkEngineName(flagName: string, engine: string | undefined, engines: JsonObject): void {
  if (engine === undefined || Object.hasOwn(engines, engine)) return;
  const names = Object.keys(engines).join(", ");
  throwFlagError(`${flagName} ENGINE=VALUE names an unknown engine; the engines are ${names}`);
}

/** These fields exist only in an engine. A value for one engine overrides a value for all. */
function applyEngineOnlyFlags(engines: JsonObject, flags: Record<string, unknown>): void {
  const values = Object.entries(DEPLOYMENT_FLAGS).flatMap(([key, flag]) =>
    (flags[key] as ScopedValue[] ?? []).map((scoped) => ({ ...scoped, flag }))
  );
  for (const { flag, engine } of values) checkEngineName(flag.name, engine, engines);
  for (const [name, settings] of Object.entries(engines)) {
    for (const scope of [undefined, name]) {
      applyDeploymentFlags(getObject(settings), values.filter(({ engine }) => engine === scope));
    }
  }
}

/** Applies the scoped flags to `manifest`, whose engines are complete. Each `--extra` is merged. */
export function applyScopedFlags(manifest: JsonObject, flags: Record<string, unknown>): void {
  const engines = getObject(manifest.engines);
  for (const [key, [flagName, field]] of Object.entries(SCOPED_FLAGS)) {
    for (const { engine, value } of flags[key] as ScopedValue[] ?? []) {
      checkEngineName(flagName, engine, engines);
      const target = getObject(engine === undefined ? manifest.workload : engines[engine]);
      if (key === "extra") target.extra = { ...getObject(target.extra), ...parseExtra(value) };
      else if (key !== "model" || engine !== undefined) target[field] = value;
      else getObject(manifest.subject ??= {}).model_id = value;
    }
  }
  applyEngineOnlyFlags(engines, flags);
  if (flags.url) inferApis(manifest);
}
