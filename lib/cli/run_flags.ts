import { type Command, InvalidArgumentError, Option } from "commander";
import { LOAD_LIST_SYNTAX, parseLoadList } from "../load/load_list.ts";
import type { LoadValue } from "../schema/stages.ts";
import { API_NAMES } from "../schema/manifest.ts";
import { COLUMN_ROLES, COLUMN_SYNTAX, parseColumnMapping } from "../schema/column_mapping.ts";
import { TRACE_FORMATS } from "../schema/trace_options.ts";
import { parseRange } from "../schema/value_syntax.ts";
import { collectScopedFlag, parseModelMix } from "./engine_flags.ts";
import { collectRepeatedFlag, createFlagParser, parseNumberFlag, throwFlagError } from "./flags.ts";

/** The flags of `bench` and `preflight`, keyed by commander's attribute names. */
// deno-lint-ignore no-explicit-any
export type RunFlags = Record<string, any>;

// deno-lint-ignore no-explicit-any
type Parser = (text: string, previous: any) => unknown;

interface FlagDefinition {
  usage: string;
  help: string;
  /** The field that advice and validation errors use for this flag. */
  field?: string;
  /** Set if the flag's value is copied to this manifest path unchanged. */
  path?: string;
  parse?: Parser;
}

function parseLoadFlag(text: string): LoadValue[] {
  const values = createFlagParser(parseLoadList)(text);
  if (!values) throw new InvalidArgumentError(`It must be ${LOAD_LIST_SYNTAX}.`);
  return values;
}

const parseRangeFlag = createFlagParser(parseRange);

function parseStartRange(text: string): { start_min: number; start_max: number } {
  const [, min, max = min] = /^(\d*\.?\d+)(?:-(\d*\.?\d+))?$/.exec(text) ?? [];
  if (!min) throw new InvalidArgumentError("It must be a range of fractions, like 0.25-0.75.");
  return { start_min: Number(min), start_max: Number(max) };
}

function createJsonParser(flagName: string): Parser {
  return (text) => {
    try {
      return JSON.parse(text);
    } catch {
      // Commander's own error would repeat the text, and any credential in it.
      throwFlagError(`${flagName} must be a JSON object`);
    }
  };
}

function parseSlo(text: string, previous: object = {}): object {
  return text.split(",").reduce((limits, part) => {
    const [, name, ms] = /^\s*(ttft|tpot|e2e)(?:_ms)?[=:](.+?)(?:ms)?\s*$/i.exec(part) ?? [];
    if (!name) throw new InvalidArgumentError("It must be like ttft=200,tpot=50,e2e=5000, in ms.");
    return { ...limits, [`${name.toLowerCase()}_ms`]: parseNumberFlag(ms) };
  }, previous);
}

function parseColumns(text: string, previous: object = {}): object {
  const mapping = parseColumnMapping(text);
  if (!mapping) throw new InvalidArgumentError(`It must be ${COLUMN_SYNTAX}.`);
  return { ...previous, ...mapping };
}

/** A flag whose value is copied to the manifest `path`, if it has one. */
function defineFlag(usage: string, help: string, path?: string, parse?: Parser): FlagDefinition {
  return { usage, help, field: path, path, parse };
}

/** A flag whose value is transformed first, or is an input separate from the manifest. */
function defineInput(usage: string, help: string, field: string, parse?: Parser): FlagDefinition {
  return { usage, help, field, parse };
}

// deno-fmt-ignore
const FLAG_GROUPS: Record<string, FlagDefinition[]> = {
  "Target:": [
    defineInput("--url <[name=]url>", "an engine's base URL or full endpoint URL; repeat it to compare engines", "engines.endpoint", collectRepeatedFlag),
    defineInput("--model <[engine=]name>", "default: the only model that the server lists", "subject.model_id", collectScopedFlag),
    defineFlag("--model-mix <name=weight,…>", "divide the sessions among models by weight, with metrics per model", "workload.model_mix", parseModelMix),
    defineInput("--api <[engine=]api>", `one of ${API_NAMES.join(", ")} (default: chat)`, "workload.api", collectScopedFlag),
    defineInput("--header <[engine=]name: value>", "for one engine or all; never stored; repeatable", "headers", collectRepeatedFlag),
    defineFlag("--no-stream", "request whole responses: E2E is measured, and TTFT and TPOT are not", "workload.stream"),
    defineFlag("--max-total-tokens <n>", "a budget of input and output tokens for the whole run", "max_total_tokens", parseNumberFlag),
    defineFlag("--timeout <seconds>", "for a whole request (default: 600)", "workload.timeout_seconds", parseNumberFlag),
  ],
  "Load (a list such as 2,4,8 is a sweep, and 10..90 a ramp over --duration):": [
    defineInput("--speedup <x,…>", "replay the trace's timestamps faster by this factor; no ramp (default: 1)", "load.speedup", parseLoadFlag),
    defineInput("--rate <r,…>", "requests per second, in an open loop", "load.rate", parseLoadFlag),
    defineInput("--arrival <kind>", "with --rate: poisson (default), constant or gamma", "load.arrival"),
    defineInput("--burstiness <shape>", "of gamma arrivals; below 1 is burstier than Poisson", "load.burstiness", parseNumberFlag),
    defineInput("--concurrency <n,…>", "alone, a closed loop (default: 8); with --rate or --speedup, a cap", "load.concurrency", parseLoadFlag),
    defineFlag("--requests <n>", "in each step (default: 100, or the whole trace)", "workload.requests", parseNumberFlag),
    defineFlag("--duration <seconds>", "stop sending after this time, and wait for requests in flight", "workload.duration_seconds", parseNumberFlag),
    defineFlag("--cancel-share <fraction>", "disconnect this share of the requests in mid-stream", "workload.cancel_share", parseNumberFlag),
    defineFlag("--warmup <n>", "unmeasured short requests (default: one per stream, at most 64)", "workload.warmup", parseNumberFlag),
  ],
  "Synthetic workload:": [
    defineFlag("--input-tokens <n|min-max>", "synthetic prompt length (default: 512)", "workload.synthetic.input_tokens", parseRangeFlag),
    defineFlag("--output-tokens <n|min-max>", "reply length (default: 128, or the trace's)", "workload.synthetic.output_tokens", parseRangeFlag),
    defineFlag("--prefix-tokens <n>", "length of the prefix that all synthetic prompts share", "workload.synthetic.prefix_tokens", parseNumberFlag),
    defineFlag("--turns <n>", "turns in each synthetic session", "workload.synthetic.turns", parseNumberFlag),
    defineFlag("--think-ms <ms|min-max>", "think or tool time before each turn after the first", "workload.synthetic.think_ms", parseRangeFlag),
    defineFlag("--images <n>", "synthetic images in each prompt (default: 0, or the trace's)", "workload.images", parseNumberFlag),
    defineFlag("--image-size <WxH>", "in pixels (default: 512x512)", "workload.image_size", (text) => text.replace(/[X×]/, "x")),
    defineFlag("--batch-size <n>", "inputs per embeddings request (default: 1), or documents per rerank query (default: 10)", "workload.batch_size", parseNumberFlag),
    defineFlag("--query-tokens <n>", "length of each rerank query (default: 16)", "workload.query_tokens", parseNumberFlag),
  ],
  "Recorded workload:": [
    defineInput("--trace <file>", "a trace to replay, in any known format, plain or gzipped, or a directory", "trace"),
    defineFlag("--format <name>", `one of ${TRACE_FORMATS.join(", ")} (default: detected)`, "workload.format"),
    defineFlag("--block-size <tokens>", "tokens per hash id (default: 512; bailian 16)", "workload.block_size", parseNumberFlag),
    defineFlag("--time-unit <unit>", "of numeric timestamps: s, ms, us or ns (default: the format's)", "workload.time_unit"),
    defineFlag("--column, --columns <role=field>", `map a log's field to one of ${COLUMN_ROLES.join(", ")}; repeatable`, "workload.columns", parseColumns),
    defineFlag("--skip-bad-rows", "skip and count invalid rows instead of failing", "workload.skip_bad_rows"),
    defineFlag("--sample <json>", 'sample the trace first: \'{"target_duration_s":300}\'', "workload.sample", createJsonParser("--sample")),
    defineFlag("--max-input-tokens <n>", "skip and count longer rows", "workload.max_input_tokens", parseNumberFlag),
    defineFlag("--max-output-tokens <n>", "cap the trace's reply lengths", "workload.max_output_tokens", parseNumberFlag),
    defineInput("--audio <directory|file>", "audio files to transcribe; implies --api transcription", "audio"),
    defineInput("--prompt <text>", "the prompt of a declared comparison", "prompt"),
  ],
  "Request bodies:": [
    defineInput("--tokenizer <file|directory|name>", "for exact lengths; a name is a Hugging Face model", "tokenizer"),
    defineInput("--extra <[engine=]json>", "fields to add to each request; null removes one; repeatable", "workload.extra", collectScopedFlag),
    defineFlag("--seed <n>", "for lengths and arrivals (default: 0)", "workload.seed", parseNumberFlag),
    defineFlag("--salt <text>", "reproduce an earlier run's request bytes (default: random)", "workload.salt"),
    defineFlag("--cache <mode>", "salt the prompts, send them verbatim, or reset the cache", "workload.cache"),
    defineFlag("--ignore-eos", "send ignore_eos with recorded prompts too", "workload.ignore_eos"),
    defineFlag("--no-ignore-eos", "never send ignore_eos, which some engines reject", "workload.ignore_eos"),
    defineInput("--max-tokens-field <[engine=]name>", "max_tokens (default) or max_completion_tokens", "workload.max_tokens_field", collectScopedFlag),
  ],
  "Agents:": [
    defineFlag("--append-tokens <n|min-max>", "new tokens in each later turn (default: --input-tokens)", "workload.synthetic.append_tokens", parseRangeFlag),
    defineFlag("--fan-out <n>", "sub-agents that a turn spawns and the next turn waits for", "workload.synthetic.fan_out", parseNumberFlag),
    defineFlag("--spawn-every <n>", "parent turns between spawns (default: 1)", "workload.synthetic.spawn_every", parseNumberFlag),
    defineFlag("--child-turns <n>", "turns of each sub-agent (default: 1)", "workload.synthetic.child_turns", parseNumberFlag),
    defineFlag("--child-input-tokens <n|min-max>", "a sub-agent's first prompt (default: --input-tokens)", "workload.synthetic.child_input_tokens", parseRangeFlag),
    defineFlag("--steady-state [min-max]", "start inside the sessions (default: at 0-1 of their length) and repeat them", "workload.steady_state", parseStartRange),
    defineFlag("--max-idle <seconds>", "cap the time with no request in flight", "workload.max_idle_seconds", parseNumberFlag),
    defineFlag("--max-delay <seconds>", "cap each think or tool delay", "workload.max_delay_seconds", parseNumberFlag),
    defineFlag("--session-header <name>", "send a session id in this header, for sticky routing", "workload.session_header"),
    defineFlag("--preset <name>", "agentx: the rules of AIPerf's AgentX scenario", "workload.preset"),
  ],
  "Analysis:": [
    defineFlag("--slo <limits>", "ttft=MS,tpot=MS,e2e=MS; enables goodput", "slo", parseSlo),
    defineInput("--search", "find the highest load that meets the SLO, starting from the specified load", "search"),
    defineFlag("--search-share <fraction>", "fraction of requests that must meet the SLO (default: 0.99)", "search.share", parseNumberFlag),
    defineFlag("--repeats <n>", "run each step n times, for confidence intervals", "repeats", parseNumberFlag),
    defineInput("--check-output", "mix in probes with checkable answers; a step that corrupts them is FAILED", "check_output"),
    defineFlag("--probes <n>", "of each kind in each step; implies --check-output (default: about 50)", "check_output.probes", parseNumberFlag),
    defineFlag("--probe-max-tokens <n>", "a probe's output limit (default: 96, or 4096 if the model reasons)", "check_output.max_tokens", parseNumberFlag),
    defineFlag("--max-error-rate <fraction>", "above this rate a step is FAILED (default: 0.01)", "max_error_rate", parseNumberFlag),
  ],
  "Cost (declared; any one currency):": [
    defineInput("--gpus <[engine=]n>", "the GPUs that serve the engine, for tokens/s per GPU", "engines.gpus", collectScopedFlag),
    defineInput("--price-per-hour <[engine=]price>", "of the engine's whole deployment, not of one GPU", "engines.price_per_hour", collectScopedFlag),
    defineInput("--price-per-million-tokens <[engine=]in,out>", "input and output prices, such as 0.15,0.60", "engines.price_per_million_tokens", collectScopedFlag),
    defineInput("--power-metrics <[engine=]url>", "a DCGM or AMD exporter, for joules per token; repeat it for each node", "engines.power_metrics", collectScopedFlag),
    defineInput("--power-gpus <[engine=]index,…>", "the engine's GPUs at each exporter, such as 0-3 (default: all)", "engines.power_gpus", collectScopedFlag),
  ],
  "Scale:": [
    defineFlag("--transport <kind>", "auto (default), fetch, socket or epoll", "client.transport"),
    defineFlag("--threads <n>", "sender threads (default: chosen from the load)", "client.threads", parseNumberFlag),
    defineInput("--nats <url>", "send from fleet workers on this NATS server", "fleet.url"),
    defineFlag("--workers <n>", "fleet worker count", "client.workers", parseNumberFlag),
  ],
  "Output:": [
    defineFlag("--json", "print one JSON document on stdout"),
    defineFlag("--print-manifest", "print the manifest that these flags produce, and exit"),
    defineFlag("--store-text", "store each request and reply in results.jsonl", "client.store_text"),
    defineFlag("--show-engine-messages", "print engine errors that may quote the trace, even if stderr is not a terminal"),
    defineFlag("--no-server-metrics", "do not scrape the engine's /metrics", "client.server_metrics"),
  ],
};

/** `key` is commander's attribute name, such as `maxInputTokens`. */
export const RUN_FLAGS: (FlagDefinition & { key: string; name: string })[] = Object
  .values(FLAG_GROUPS).flat().map((flag) => ({
    ...flag,
    key: new Option(flag.usage).attributeName(),
    name: flag.usage.split(/[ ,]/)[0],
  }));

function addFlag(command: Command, { usage, help, parse }: FlagDefinition): void {
  command.addOption(parse ? new Option(usage, help).argParser(parse) : new Option(usage, help));
}

/** Adds the flags that control how a trace is parsed. */
export function addTraceFlags(command: Command): Command {
  const keys = ["format", "blockSize", "timeUnit", "columns", "skipBadRows"];
  for (const flag of RUN_FLAGS) if (keys.includes(flag.key)) addFlag(command, flag);
  return command;
}

export function addRunFlags(command: Command, { acceptsManifest = true } = {}): Command {
  if (acceptsManifest) {
    command.argument("[manifest]", "a manifest of either schema; flags override its fields");
  }
  for (const [heading, flags] of Object.entries(FLAG_GROUPS)) {
    command.optionsGroup(heading);
    for (const flag of flags) addFlag(command, flag);
  }
  return command;
}

/** Omits defaults, such as the `true` that commander assigns for an absent `--no-` flag. */
export function getExplicitFlags(command: Command): RunFlags {
  return Object.fromEntries(
    Object.entries(command.opts()).filter(([key]) => command.getOptionValueSource(key) === "cli"),
  );
}
