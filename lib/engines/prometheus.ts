// Queue depth, KV cache usage, and prefix cache and draft counters in each engine's Prometheus text.

export type DraftCounts = Record<"drafts" | "draft_tokens" | "accepted_tokens", number>;
export type AcceptanceGauges = Record<"acceptance_rate" | "acceptance_length", number | null>;

/** `hits` and `queries` are cumulative and in one unit; `queries` includes `hits`. */
export type MetricsSnapshot = Record<"queue" | "kvUsage" | "hits" | "queries", number | null> & {
  draftCounts?: DraftCounts;
  acceptance?: AcceptanceGauges;
};

interface Series {
  labels: string;
  value: number;
}

/** In order of preference, as are `KV_USAGE_NAMES`. */
const QUEUE_NAMES = [
  "vllm:num_requests_waiting",
  "sglang:num_queue_reqs",
  "llamacpp:requests_deferred",
  "tgi_queue_size",
  "trtllm_num_requests_waiting",
  "dynamo_frontend_stage_requests",
  "dynamo_frontend_queued_requests",
];
const KV_USAGE_NAMES = [
  "vllm:kv_cache_usage_perc",
  "vllm:gpu_cache_usage_perc",
  "sglang:token_usage",
  "llamacpp:kv_cache_usage_ratio",
  "trtllm_kv_cache_utilization",
];

/** SGLang repeats one queue on each model-parallel rank, and per priority as well as in total. */
const DUPLICATE_QUEUE_LABELS = /(?<=[{,])\s*(?:tp_rank|pp_rank|moe_ep_rank|priority)="[^"]*",?/g;

/** The series with a value in [0, `limit`) of the first of the patterns `names` that has any. */
export function findSeries(text: string, names: string[], limit = 2 ** 53): Series[] {
  for (const name of names) {
    const series = [...text.matchAll(new RegExp(`^${name}(\\{.*\\})?[ \\t]+(\\S+)`, "gm"))]
      .map(([, labels = "", value]) => ({ labels, value: Number(value) }))
      .filter(({ value }) => value >= 0 && value < limit);
    if (series.length > 0) return series;
  }
  return [];
}

function sumValues(series: Series[]): number | null {
  return series.length > 0 ? series.reduce((sum, { value }) => sum + value, 0) : null;
}

function selectMaximum(series: Series[]): Series {
  return series.reduce((maximum, next) => next.value > maximum.value ? next : maximum);
}

function readQueueDepth(text: string): number | null {
  const queues = Map.groupBy(
    findSeries(text, QUEUE_NAMES),
    ({ labels }) => labels.replace(DUPLICATE_QUEUE_LABELS, ""),
  );
  return sumValues([...queues.values()].map(selectMaximum));
}

function readCacheCounters(text: string): Pick<MetricsSnapshot, "hits" | "queries"> {
  const readTotal = (name: string): number | null => sumValues(findSeries(text, [name]));

  const vllmHits = readTotal("vllm:prefix_cache_hits_total");
  if (vllmHits !== null) {
    // A connector is queried for the local misses, or for every token if the local cache is off.
    const localQueries = readTotal("vllm:prefix_cache_queries_total");
    return {
      hits: vllmHits + (readTotal("vllm:external_prefix_cache_hits_total") ?? 0),
      queries: localQueries ||
        (readTotal("vllm:external_prefix_cache_queries_total") ?? localQueries),
    };
  }
  const sglangQueries = readTotal("sglang:prompt_tokens_total");
  if (sglangQueries !== null) {
    // The counter is absent until the first hit.
    return { hits: readTotal("sglang:cached_tokens_total") ?? 0, queries: sglangQueries };
  }
  for (
    const names of [
      ["llamacpp:prompt_tokens_cached_total", "llamacpp:prompt_tokens_total"],
      ["trtllm_kv_cache_reused_blocks_total", "trtllm_kv_cache_missed_blocks_total"],
    ]
  ) {
    const [hits, misses] = names.map(readTotal);
    if (hits !== null && misses !== null) return { hits, queries: hits + misses };
  }
  return {
    hits: readTotal("dynamo_frontend_cached_tokens_sum"),
    queries: readTotal("dynamo_frontend_input_sequence_tokens_sum"),
  };
}

function readDraftCounts(text: string): DraftCounts | undefined {
  const [drafts, draft_tokens, accepted_tokens] = ["drafts", "draft_tokens", "accepted_tokens"]
    .map((name) =>
      sumValues(findSeries(text, [`(?:vllm|llamacpp):spec_decode_num_${name}_total`]))
    );
  if (drafts === null || draft_tokens === null || accepted_tokens === null) return;
  return { drafts, draft_tokens, accepted_tokens };
}

/** The means over SGLang's ranks. A rank that has verified no draft has a length of 0. */
function readAcceptanceGauges(text: string): AcceptanceGauges | undefined {
  const lengths = findSeries(text, ["sglang:spec_accept_length"]).filter(({ value }) => value >= 1);
  if (lengths.length === 0) return;
  const rates = findSeries(text, ["sglang:spec_accept_rate"])
    .filter(({ labels, value }) => value <= 1 && lengths.some((rank) => rank.labels === labels));
  const [acceptance_rate, acceptance_length] = [rates, lengths]
    .map((series) => series.length > 0 ? sumValues(series)! / series.length : null);
  return { acceptance_rate, acceptance_length };
}

/** Distinct queues and counter series are summed; KV cache usage is the maximum over its series. */
export function parseMetricsSnapshot(text: string): MetricsSnapshot {
  const kvUsages = findSeries(text, KV_USAGE_NAMES);
  const [draftCounts, acceptance] = [readDraftCounts(text), readAcceptanceGauges(text)];
  return {
    queue: readQueueDepth(text),
    kvUsage: kvUsages.length > 0 ? selectMaximum(kvUsages).value : null,
    ...readCacheCounters(text),
    ...draftCounts && { draftCounts },
    ...acceptance && { acceptance },
  };
}
