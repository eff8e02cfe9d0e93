import { expandLoadLists } from "../load/load_list.ts";
import { PROTOCOLS } from "../protocols/registry.ts";
import { type Load, MANIFEST_SCHEMA } from "../schema/manifest.ts";
import { RunbindError } from "../util/error.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { applyScopedFlags } from "./engine_flags.ts";
import { attributeProblems, throwFlagError } from "./flags.ts";
import { RUN_FLAGS, type RunFlags } from "./run_flags.ts";

const SYNTHETIC_FLAGS = RUN_FLAGS.filter(({ key, path }) =>
  path?.startsWith("workload.synthetic.") && key !== "outputTokens"
);
const DEFAULT_LENGTHS = { input_tokens: 512, output_tokens: 128 };
/** Many encoders have a context of 512 tokens, special tokens included. */
const DEFAULT_ITEM_LENGTHS = { input_tokens: 128 };

/** Creates missing objects along `keys`. A non-object value is left for the schema to reject. */
export function getOrCreateObject(root: JsonObject, keys: string[]): JsonObject {
  return keys.reduce((parent, key) => {
    const child = parent[key] ??= {};
    return isObject(child) ? child : {};
  }, root);
}

/** Maps engine names to URLs. An unnamed URL takes its host name or, if alone, `defaultName`. */
export function parseEndpointFlags(
  urls: string[] = [],
  defaultName?: string,
): Record<string, string> {
  const endpoints = new Map<string, string>();
  for (const value of urls) {
    const [, explicitName, url] = /^(?:([^=/]+)=)?(.*)$/s.exec(value)!;
    // A name starts with a letter or a digit, so the IPv6 address ::1 is written 0::1.
    const host =
      URL.parse(url)?.host.replace("[:", "0:").replace(/[^\w.:-]|^[^a-z0-9]+/gi, "").slice(0, 60) ||
      "engine";
    let name = explicitName ?? (urls.length === 1 && defaultName ? defaultName : host);
    if (!explicitName && endpoints.has(name)) name += `-${endpoints.size + 1}`;
    if (endpoints.has(name)) throwFlagError(`--url repeats the engine name ${name}`);
    endpoints.set(name, url);
  }
  return Object.fromEntries(endpoints);
}

function expandLoads(flags: RunFlags, workload: JsonObject): Load[] | undefined {
  if (!RUN_FLAGS.some(({ key, field }) => field?.startsWith("load.") && key in flags)) return;
  return expandLoadLists(flags, workload.duration_seconds as number | undefined);
}

function getManifestPath(flag: typeof RUN_FLAGS[number], hasTrace: boolean): string | undefined {
  return flag.key === "outputTokens" && hasTrace ? "workload.output_tokens" : flag.path;
}

function applyDefaultLengths(manifest: JsonObject): void {
  const workload = getOrCreateObject(manifest, ["workload"]);
  const [engine] = Object.values(getOrCreateObject(manifest, ["engines"])) as JsonObject[];
  const api = (engine?.api ?? workload.api) as keyof typeof PROTOCOLS;
  if (api === "transcription") throwFlagError("--api transcription needs --audio");
  const defaults = PROTOCOLS[api]?.batch ? DEFAULT_ITEM_LENGTHS : DEFAULT_LENGTHS;
  workload.synthetic = { ...defaults, ...workload.synthetic as JsonObject };
}

/** Applies `flags` to a copy of `base`, or to an empty manifest. The result is not validated. */
export function buildManifestFromFlags(flags: RunFlags, base?: JsonObject): JsonObject {
  const manifest: JsonObject = structuredClone(base) ?? { schema: MANIFEST_SCHEMA };
  const workload = getOrCreateObject(manifest, ["workload"]);
  if (flags.audio && flags.trace) throwFlagError("--audio and --trace cannot be combined");
  if (flags.audio) workload.api = "transcription";
  const hasTrace = Boolean(flags.trace || flags.audio || workload.trace_sha256);
  const syntheticFlag = hasTrace && SYNTHETIC_FLAGS.find(({ key }) => key in flags);
  if (syntheticFlag) {
    throwFlagError(`${syntheticFlag.name} applies only to a synthetic workload, not to a trace`);
  }
  if (!base && !hasTrace) workload.synthetic = {};
  if (flags.trace || flags.audio) delete workload.synthetic;
  if (flags.search) getOrCreateObject(manifest, ["search"]);
  if (flags.checkOutput) getOrCreateObject(manifest, ["check_output"]);
  if (flags.nats) getOrCreateObject(manifest, ["client"]).workers ??= 1;
  for (const flag of RUN_FLAGS) {
    const keys = flag.key in flags && getManifestPath(flag, hasTrace)?.split(".");
    if (keys) getOrCreateObject(manifest, keys.slice(0, -1))[keys.at(-1)!] = flags[flag.key];
  }
  // Commander assigns `true` to an optional value that is omitted.
  if (flags.steadyState === true) workload.steady_state = {};
  manifest.load = expandLoads(flags, workload) ?? manifest.load;
  const engines = getOrCreateObject(manifest, ["engines"]);
  const names = Object.keys(engines);
  const endpoints = parseEndpointFlags(flags.url, names.length === 1 ? names[0] : undefined);
  for (const [name, endpoint] of Object.entries(endpoints)) {
    manifest.engines = {
      ...manifest.engines as JsonObject,
      [name]: { ...engines[name] as JsonObject, endpoint },
    };
  }
  applyScopedFlags(manifest, flags);
  if (!base && !hasTrace) applyDefaultLengths(manifest);
  return manifest;
}

/** Rewords an `invalid_manifest` error to name the flags that set the invalid fields. */
export function attributeErrorToFlags(error: unknown, flags: RunFlags): unknown {
  if (!(error instanceof RunbindError) || error.code !== "invalid_manifest") return error;
  return attributeProblems(error, (path) => {
    const field = path.replace(
      /^engines\..*\.(?=(endpoint|gpus)$|price_per_|power_(metrics|gpus))/,
      "engines.",
    )
      .replace(/^engines\..*?\.(?=(api|max_tokens_field)$|extra\b)/, "workload.")
      .replace(/^engines\..*\.model$/, "subject.model_id")
      .replace(/^load\.\d+\.stages\.0\.duration_seconds$/, "workload.duration_seconds")
      .replace(/^load\.\d+(\.stages\.0)?/, "load");
    const flag = RUN_FLAGS.find((flag) =>
      flag.key in flags &&
      `${field}.`.startsWith(`${getManifestPath(flag, "trace" in flags) ?? flag.field}.`)
    );
    return flag ? `${flag.name} (${path})` : path || "the manifest";
  }, error.code);
}
