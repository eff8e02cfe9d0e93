// The fields of the run form. A manifest field needs one row here, and no other code.

/** What the form's values imply about the workload. It determines which fields apply. */
export interface FormContext {
  api: string;
  isGenerative: boolean;
  usesTrace: boolean;
  isDeclared: boolean;
  /** Returns the trimmed text of a field. */
  getText(key: string): string;
}

/** The notation of a field's text. A `literal` is a string, `true`, `false` or `null`. */
export type FieldKind =
  | "number"
  | "numbers"
  | "range"
  | "loads"
  | "text"
  | "urls"
  | "literal"
  | "json"
  | "pairs"
  | "weights"
  | "columns"
  | "size";

export interface FieldDefinition {
  /** The manifest path, with no engine name or load index, unless `target` is set. */
  path: string;
  label: string;
  kind: FieldKind;
  /** `request`: a field of the request body. `form`: only a setting of the form. */
  target?: "request" | "form";
  /** Makes the control a select. The keys are the field's texts. */
  choices?: Record<string, string>;
  /** Makes the control a checkbox, which has this text when it is checked. */
  checkedText?: string;
  control?: "url" | "password" | "textarea" | "files";
  placeholder?: string | ((context: FormContext) => string);
  hint?: string;
  /** The number of grid columns, of three. */
  span?: 2 | 3;
  /** A field that does not apply is hidden and omitted from the request, but keeps its text. */
  appliesTo?: (context: FormContext) => boolean;
  /** Returns the text that a blank field stands for. */
  getFallback?: (context: FormContext) => string;
  /** The value that the schema fills in, which an imported manifest shows as a blank field. */
  schemaDefault?: unknown;
  /** The text is kept in memory only. */
  isPrivate?: boolean;
  /** The text is sent with its leading and trailing whitespace. */
  isVerbatim?: boolean;
}

type Options = Partial<FieldDefinition>;

const defineKind =
  (kind: FieldKind, defaults: Options = {}) =>
  (path: string, label: string, options: Options = {}): FieldDefinition => ({
    path,
    label,
    kind,
    ...defaults,
    ...options,
  });
const defineNumber = defineKind("number");
const defineRange = defineKind("range");
const defineText = defineKind("text");
const defineLiteral = defineKind("literal");
const defineJson = defineKind("json");
const defineCheckbox = defineKind("literal", { checkedText: "true", span: 3 });
const defineToggle = defineKind("json", { checkedText: "{}", span: 3 });
const defineSecret = defineKind("text", {
  target: "request",
  control: "password",
  isPrivate: true,
});

function listChoices(blankLabel: string, ...values: string[]): Record<string, string> {
  return { "": blankLabel, ...Object.fromEntries(values.map((value) => [value, value])) };
}

/** Adds `condition` to the `appliesTo` of each field. */
function restrictFields(
  condition: (context: FormContext) => boolean,
  fields: FieldDefinition[],
): FieldDefinition[] {
  return fields.map(({ appliesTo = () => true, ...field }) => ({
    ...field,
    appliesTo: (context) => condition(context) && appliesTo(context),
  }));
}

const usesTrace = (context: FormContext): boolean => context.usesTrace;
const isSynthetic = (context: FormContext): boolean => !context.usesTrace;
const isGenerative = (context: FormContext): boolean => context.isGenerative;
const isDeclared = (context: FormContext): boolean => context.isDeclared;
const isSet = (key: string) => (context: FormContext): boolean => context.getText(key) !== "";
const hasLoadLists = (context: FormContext): boolean => !context.getText("load");

const GENERATIVE_APIS = {
  chat: "Chat completions",
  completions: "Completions",
  responses: "Responses",
  messages: "Messages (Anthropic)",
};
/** The APIs without output tokens. */
export const NON_GENERATIVE_APIS = {
  "embeddings": "Embeddings",
  "rerank": "Rerank (Cohere)",
  "rerank-tei": "Rerank (TEI)",
  "transcription": "Transcription",
};
const APIS = { ...GENERATIVE_APIS, ...NON_GENERATIVE_APIS };
const LIMIT_FIELDS = ["max_tokens", "max_completion_tokens"];
// deno-fmt-ignore
const FORMATS = ["weka", "dag_jsonl", "inputs_json", "dynamo", "otel", "agentic_mooncake", "mooncake", "openai", "bailian", "azure", "burstgpt", "audio", "sharegpt", "single_turn", "multi_turn", "litellm", "table", "text"];
const INHERITED = "Same as the run";
const NO_LIMIT = { placeholder: "No limit" };
const EXTRA = { placeholder: '{"temperature": null}', hint: "JSON; null removes a field" };

/** The fields in groups, in display order. A path under `engines` is repeated for each engine. */
// deno-fmt-ignore
export const FIELD_GROUPS = {
  model: [
    defineText("subject.model_id", "Model", { span: 2, placeholder: "Blank: the only model that the engine lists", getFallback: ({ getText }) => getText("workload.model_mix").split(/[=,]/)[0].trim() || getText("engines.0.model") }),
    defineLiteral("workload.api", "API", { choices: APIS, schemaDefault: "chat" }),
  ],
  engine: [
    defineText("engines.endpoint", "Base URL", { control: "url", placeholder: "http://127.0.0.1:8000" }),
    defineText("engines.endpoints", "Declared URL", { target: "request", control: "url", appliesTo: isDeclared, hint: "Must match the engine's endpoint_sha256" }),
    defineSecret("engines.api_keys", "API key", { placeholder: "Optional; never stored" }),
    defineText("engines.name", "Name", { target: "form" }),
  ],
  engineSettings: [
    defineText("engines.model", "Engine's model", { placeholder: INHERITED }),
    defineLiteral("engines.api", "Engine's API", { choices: { "": INHERITED, ...APIS } }),
    defineLiteral("engines.max_tokens_field", "Limit field", { choices: listChoices(INHERITED, ...LIMIT_FIELDS) }),
    defineJson("engines.extra", "Extra fields", EXTRA),
    defineSecret("engines.headers", "Headers", { kind: "pairs", placeholder: "api-key=…", hint: "NAME=VALUE, … or JSON; never stored" }),
    defineSecret("engines.secrets", "Secrets", { kind: "pairs", placeholder: "NAME=…", hint: "The value of each {secret:NAME}; never stored" }),
    defineNumber("engines.gpus", "GPUs"),
    defineNumber("engines.price_per_hour", "Price per hour", { hint: "For the whole deployment, not per GPU" }),
    defineNumber("engines.price_per_million_tokens.input", "Price per million input tokens"),
    defineNumber("engines.price_per_million_tokens.output", "Price per million output tokens", { hint: "Token prices replace the price per hour" }),
    defineText("engines.power_gpus", "GPU indexes", { kind: "numbers", placeholder: "All", hint: "In the power exporter, such as 0, 1" }),
    defineText("engines.power_metrics", "Power metrics URL", { kind: "urls", control: "url", hint: "A DCGM or AMD exporter. For several nodes: URL, URL" }),
    defineLiteral("engines.build_sha256", "Build SHA-256"),
    defineLiteral("engines.configuration_sha256", "Configuration SHA-256"),
    defineLiteral("engines.hardware_sha256", "Hardware SHA-256"),
    defineLiteral("engines.endpoint_sha256", "Endpoint SHA-256"),
  ],
  workload: [
    defineLiteral("source", "Request source", { target: "form", choices: { synthetic: "Synthetic", trace: "Trace" }, appliesTo: ({ api }) => api !== "transcription" }),
    defineNumber("workload.requests", "Requests", { hint: "Per step", placeholder: ({ getText, usesTrace }) => getText("search") || getText("workload.duration_seconds") ? "Automatic" : usesTrace ? "All" : "100" }),
    defineNumber("workload.duration_seconds", "Duration (s)", { ...NO_LIMIT, hint: "No request is sent after this time" }),
    ...restrictFields(isSynthetic, [
      defineRange("workload.synthetic.input_tokens", "Input tokens", { hint: "A number, or a range such as 256-768", getFallback: ({ isGenerative }) => isGenerative ? "512" : "128" }),
      defineRange("workload.synthetic.output_tokens", "Output tokens", { appliesTo: isGenerative, getFallback: () => "128" }),
      defineNumber("workload.synthetic.turns", "Turns per session", { appliesTo: isGenerative, placeholder: "1" }),
    ]),
    defineNumber("workload.batch_size", "Batch size", { appliesTo: ({ api }) => /^(rerank|embeddings)/.test(api), placeholder: ({ api }) => api === "embeddings" ? "1" : "10", hint: "Inputs or documents per request" }),
    defineNumber("workload.query_tokens", "Query tokens", { appliesTo: ({ api }) => api.startsWith("rerank"), placeholder: "16" }),
  ],
  trace: restrictFields(usesTrace, [
    defineLiteral("workload.trace_sha256", "Stored trace", { choices: { "": "None" } }),
  ]),
  traceLimits: restrictFields(usesTrace, [
    defineNumber("workload.max_input_tokens", "Maximum input tokens", { ...NO_LIMIT, hint: "Longer rows are skipped and counted" }),
    defineNumber("workload.max_output_tokens", "Maximum output tokens", { ...NO_LIMIT, hint: "Caps the trace's reply lengths" }),
    defineNumber("workload.output_tokens", "Fixed output tokens", { placeholder: "The trace's" }),
  ]),
  readOptions: restrictFields(usesTrace, [
    defineLiteral("workload.format", "Trace format", { choices: listChoices("Detected", ...FORMATS) }),
    defineLiteral("workload.time_unit", "Timestamp unit", { choices: { "": "Format default", s: "Seconds", ms: "Milliseconds", us: "Microseconds", ns: "Nanoseconds" } }),
    defineNumber("workload.block_size", "Block size", { placeholder: "Format default", hint: "Tokens per hash id" }),
    defineText("workload.columns", "Column mapping", { kind: "columns", span: 3, placeholder: "time=ts,input_tokens=tokens_in", hint: "ROLE=FIELD, …, for a log with other field names" }),
    defineCheckbox("workload.skip_bad_rows", "Skip invalid rows"),
  ]),
  sample: restrictFields(usesTrace, [
    defineToggle("workload.sample", "Replay a sample of complete sessions"),
    ...restrictFields(isSet("workload.sample"), [
      defineLiteral("workload.sample.profile", "Sample profile", { choices: listChoices("Default", "small-append") }),
      defineNumber("workload.sample.target_duration_s", "Sample duration (s)", { placeholder: "600" }),
      defineNumber("workload.sample.start_time_s", "Sample start (s)", { placeholder: "0" }),
      defineNumber("workload.sample.session_sample_rate", "Fraction of sessions", { placeholder: "1" }),
      defineNumber("workload.sample.max_requests", "Maximum sampled requests"),
      defineNumber("workload.sample.min_turns", "Minimum turns"),
      defineNumber("workload.sample.min_initial_input_tokens", "Minimum first prompt (tokens)"),
      defineNumber("workload.sample.max_initial_input_tokens", "Maximum first prompt (tokens)"),
      defineNumber("workload.sample.max_append_input_tokens", "Maximum tokens appended"),
      defineNumber("workload.sample.max_output_tokens", "Maximum sampled reply (tokens)"),
      defineNumber("workload.sample.min_overlap_ratio", "Minimum overlap", { hint: "Fraction of hash ids from the previous turn" }),
    ]),
  ]),
  load: restrictFields(hasLoadLists, [
    defineText("load.concurrency", "Concurrency", { kind: "loads", placeholder: ({ getText, usesTrace }) => getText("load.rate") || getText("load.speedup") ? "No limit" : usesTrace ? "8 if the trace has no timestamps" : "8", hint: "One step per value, such as 1, 4, 16; with a rate or speedup, a cap" }),
    defineText("load.rate", "Requests per second", { kind: "loads", hint: "An open loop; 10..90 is a ramp over the duration" }),
    defineText("load.speedup", "Trace speedup", { kind: "loads", appliesTo: usesTrace, placeholder: ({ getText }) => getText("load.rate") || getText("load.concurrency") ? "" : "1", hint: "Replays the trace's timestamps" }),
  ]),
  repeats: [
    defineNumber("repeats", "Repeats", { schemaDefault: 1, hint: "5 or more separate a difference from noise" }),
  ],
  loadSettings: [
    ...restrictFields(hasLoadLists, [
      defineLiteral("load.arrival", "Arrivals", { choices: listChoices("Default (poisson)", "poisson", "constant", "gamma") }),
      defineNumber("load.burstiness", "Burstiness", { hint: "Of gamma arrivals; below 1 is burstier than Poisson" }),
    ]),
    defineJson("load", "Custom steps", { control: "textarea", span: 3, placeholder: '[{"stages": [{"duration_seconds": 60, "rate": {"from": 1, "to": 10}}, {"duration_seconds": 300, "rate": 10}]}]', hint: "The manifest's load as JSON, for stages or mixed steps. It replaces the other load fields" }),
  ],
  slo: [
    defineNumber("slo.ttft_ms", "TTFT (ms)", { ...NO_LIMIT, appliesTo: isGenerative }),
    defineNumber("slo.tpot_ms", "TPOT (ms)", { ...NO_LIMIT, appliesTo: isGenerative }),
    defineNumber("slo.e2e_ms", "E2E (ms)", NO_LIMIT),
    defineToggle("search", "Search for the highest load that meets the SLO"),
    defineNumber("search.share", "Share that must meet the SLO", { appliesTo: isSet("search"), schemaDefault: 0.99 }),
  ],
  metadata: [
    defineText("name", "Run name", { target: "request" }),
    defineText("labels", "Labels", { kind: "pairs", target: "request", span: 2, placeholder: "gpu=h100, branch=main" }),
    defineText("rerun_of", "Original run", { target: "request", span: 3, appliesTo: isSet("rerun_of"), hint: "The rerun of a gated run is not a baseline until it is gated or accepted. Clear this id for an independent run" }),
  ],
  requests: [
    ...restrictFields(isGenerative, [
      defineLiteral("workload.stream", "Streaming", { choices: { "": "Streamed", false: "Not streamed (no TTFT or TPOT)" } }),
      defineLiteral("workload.ignore_eos", "Send ignore_eos", { choices: { "": "With synthetic prompts", true: "Always", false: "Never" } }),
      defineLiteral("workload.max_tokens_field", "Limit field of all engines", { choices: listChoices("Default (max_tokens)", ...LIMIT_FIELDS) }),
      defineNumber("workload.images", "Images per prompt", { placeholder: "0, or the trace's" }),
      defineText("workload.image_size", "Image size (pixels)", { kind: "size", placeholder: "512x512" }),
    ]),
    defineNumber("workload.synthetic.prefix_tokens", "Shared prefix tokens", { appliesTo: isSynthetic, placeholder: "0" }),
    defineLiteral("workload.cache", "Prefix cache", { choices: { "": "Default", salt: "Salt the prompts", verbatim: "Send verbatim", reset: "Reset before each step" } }),
    defineText("workload.salt", "Salt", { placeholder: "Random", hint: "Reproduces an earlier run's request bytes" }),
    defineNumber("workload.seed", "Seed", { schemaDefault: 0 }),
    defineNumber("workload.cancel_share", "Share of cancelled requests", { appliesTo: isGenerative, placeholder: "0", hint: "This fraction disconnects in mid-stream" }),
    defineJson("workload.extra", "Extra fields of all engines", { ...EXTRA, span: 2 }),
    defineText("workload.model_mix", "Model mix", { kind: "weights", span: 3, placeholder: "base=3, adapter=1", hint: "Divides the sessions by weight" }),
    defineJson("tokenizer", "Tokenizer files", { target: "request", control: "files", isPrivate: true, appliesTo: (context) => !isDeclared(context), span: 2, hint: "For exact lengths: tokenizer.json, with tokenizer_config.json and chat_template.jinja if any" }),
    defineLiteral("workload.tokenizer_sha256", "Digest of the tokenizer files", { placeholder: "Computed" }),
  ],
  agents: [
    ...restrictFields((context) => isSynthetic(context) && isGenerative(context), [
      defineRange("workload.synthetic.append_tokens", "Appended tokens per turn", { placeholder: "Input tokens" }),
      defineRange("workload.synthetic.think_ms", "Think or tool time (ms)", { placeholder: "0" }),
      defineNumber("workload.synthetic.fan_out", "Sub-agents per turn", { placeholder: "0" }),
      defineNumber("workload.synthetic.spawn_every", "Turns between spawns", { placeholder: "1" }),
      defineNumber("workload.synthetic.child_turns", "Turns per sub-agent", { placeholder: "1" }),
      defineRange("workload.synthetic.child_input_tokens", "Sub-agent input tokens", { placeholder: "Input tokens" }),
    ]),
    defineNumber("workload.max_idle_seconds", "Maximum idle time (s)", NO_LIMIT),
    defineNumber("workload.max_delay_seconds", "Maximum think time (s)", NO_LIMIT),
    defineText("workload.session_header", "Session id header", { placeholder: "None", hint: "For sticky routers" }),
    defineLiteral("workload.preset", "Preset", { choices: { "": "None", agentx: "AgentX rules" } }),
    defineToggle("workload.steady_state", "Steady state", { hint: "Starts inside the sessions and repeats them; needs a duration and a concurrency" }),
    ...restrictFields(isSet("workload.steady_state"), [
      defineNumber("workload.steady_state.start_min", "Earliest start", { placeholder: "0", hint: "A fraction of the session" }),
      defineNumber("workload.steady_state.start_max", "Latest start", { placeholder: "1" }),
    ]),
  ],
  checks: [
    defineNumber("max_error_rate", "Maximum error rate", { schemaDefault: 0.01, hint: "A fraction; above it a step is FAILED" }),
    defineNumber("workload.timeout_seconds", "Request timeout (s)", { schemaDefault: 600 }),
    defineNumber("max_total_tokens", "Token budget", { ...NO_LIMIT, hint: "Input and output of the whole run" }),
    defineToggle("check_output", "Check the output under load", { hint: "Sends probe requests to the idle and the loaded engine" }),
    ...restrictFields(isSet("check_output"), [
      defineNumber("check_output.probes", "Probes of each kind", { placeholder: "Default", hint: "Per step" }),
      defineNumber("check_output.max_tokens", "Output limit of a probe", { placeholder: "Default" }),
    ]),
  ],
  client: [
    defineLiteral("client.transport", "Transport", { choices: listChoices("Automatic", "fetch", "socket", "epoll") }),
    defineNumber("client.threads", "Threads", { placeholder: "From the load" }),
    defineNumber("client.workers", "Fleet workers", { hint: "Only if the service has a fleet" }),
    defineNumber("workload.warmup", "Warm-up requests", { placeholder: "One per stream, at most 64" }),
    defineLiteral("client.server_metrics", "Engine's /metrics", { choices: { "": "Scraped", false: "Not scraped" } }),
    defineCheckbox("client.store_text", "Store each request and reply in results.jsonl"),
  ],
  subject: [
    defineText("subject.quantization", "Quantization"),
    defineText("subject.precision", "Precision"),
    defineLiteral("subject.model_revision", "Model revision", { hint: "A 40-digit commit id" }),
    defineLiteral("subject.weights_sha256", "Weights SHA-256"),
    defineLiteral("subject.adapter_sha256", "Adapter SHA-256", { hint: "null declares that there is none" }),
    defineLiteral("subject.template_sha256", "Chat template SHA-256"),
    defineLiteral("subject.tokenizer_revision", "Tokenizer revision"),
    defineLiteral("subject.tokenizer_sha256", "Tokenizer SHA-256"),
  ],
  /** `manifest` has a text only while the other fields cannot represent the editor's content. */
  editor: [
    defineText("manifest", "Manifest JSON", { target: "form", control: "textarea", span: 3 }),
    defineText("prompt", "Declared prompt", { target: "request", control: "textarea", isPrivate: true, isVerbatim: true, span: 3, appliesTo: isDeclared, hint: "Must match prompt_sha256; never stored" }),
  ],
};

export const FIELDS: FieldDefinition[] = Object.values(FIELD_GROUPS).flat();
