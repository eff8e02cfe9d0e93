// Unsigned exports of a report's metrics for other tools.
import { isApplicable } from "../schema/applicability.ts";
import { getEngineModel } from "../schema/engine_models.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { JsonObject } from "../util/json.ts";
import type { Distribution, ModelMetrics, Report, StepResult } from "../schema/report.ts";
import { createLoadProfile } from "../load/profiles.ts";
import { computeCost, getDeployment } from "../analysis/cost.ts";
import { roundOrNull } from "../analysis/statistics.ts";
import { OUTPUT_CHECK_COLUMNS } from "./output_check_columns.ts";
import { listRampCells, RAMP_COLUMNS } from "./ramp_columns.ts";

type Cell = string | number | boolean | null | undefined;

const STATISTICS = ["count", "mean", "stddev", "min", "p50", "p90", "p95", "p99", "max"] as const;
const LATENCIES = ["ttft", "itl", "tpot", "e2e", "ttft_from_due", "e2e_from_due"] as const;

const SESSION_COLUMNS: Record<string, (result: StepResult) => Cell> = Object.fromEntries([
  ...([
    "started",
    "completed",
    "failed",
    "partial",
    "engine_wait_share",
    "cached_share",
    "ideal_cached_share",
  ] as const)
    .map((name) => [`sessions_${name}`, ({ sessions }: StepResult) => sessions?.[name]]),
  ...(["mean", "p50", "p90", "p99"] as const).map((statistic) => [
    `sessions_completion_${statistic}_ms`,
    ({ sessions }: StepResult) => sessions?.completion_ms[statistic],
  ]),
  ...(["parent", "child"] as const).flatMap((role) => [
    ...(["ok", "cached_share", "ideal_cached_share"] as const)
      .map((name) => [`${role}_${name}`, ({ sessions }: StepResult) => sessions?.[role]?.[name]]),
    ...(["ttft", "tpot", "e2e"] as const).map((latency) => [
      `${role}_${latency}_p50_ms`,
      ({ sessions }: StepResult) => sessions?.[role]?.[`${latency}_ms`].p50,
    ]),
  ]),
]);

/** Column names repeat the report's field names, so that each states its unit and denominator. */
const EFFICIENCY_COLUMNS: Record<string, (result: StepResult, report: Report) => Cell> = {
  declared_gpus: ({ engine }, report) => getDeployment(report, engine).gpus,
  declared_price_per_hour: ({ engine }, report) => getDeployment(report, engine).price_per_hour,
  ...Object.fromEntries((["input", "output"] as const).map((kind) => [
    `declared_price_per_million_${kind}_tokens`,
    ({ engine }: StepResult, report: Report) =>
      getDeployment(report, engine).price_per_million_tokens?.[kind],
  ])),
  // This needs no declaration, so every report has it.
  output_tokens_per_second_per_user: (result) =>
    computeCost(result, {}).output_tokens_per_second_per_user,
  output_tokens_per_second_per_gpu: ({ cost }) => cost?.output_tokens_per_second_per_gpu,
  input_tokens_per_second_per_gpu: ({ cost }) => cost?.input_tokens_per_second_per_gpu,
  requests_per_second_per_gpu: ({ cost }) => cost?.requests_per_second_per_gpu,
  cost_per_million_output_tokens: ({ cost }) => cost?.per_million_output_tokens,
  cost_per_million_total_tokens: ({ cost }) => cost?.per_million_total_tokens,
  cost_per_thousand_requests: ({ cost }) => cost?.per_thousand_requests,
  cost_per_audio_hour: ({ cost }) => cost?.per_audio_hour,
  mean_watts: ({ energy }) => energy?.mean_watts,
  joules_per_output_token: ({ energy }) => energy?.joules_per_output_token,
  joules_per_total_token: ({ energy }) => energy?.joules_per_total_token,
  joules_per_request: ({ energy }) => energy?.joules_per_request,
  energy_gpu_count: ({ energy }) => energy?.gpu_count,
  energy_reason: ({ energy }) => energy?.reason,
  speculative_acceptance_rate: ({ server }) => server?.speculative_decoding?.acceptance_rate,
  speculative_acceptance_length: ({ server }) => server?.speculative_decoding?.acceptance_length,
};

/** The columns that the row of a model, a stage or an interval copies from its step's row. */
const STEP_COLUMNS = new Set([
  "engine",
  "step",
  "concurrency",
  "rate",
  "speedup",
  "load",
  "state",
  "stopped",
  "repeats",
  "duration_seconds",
  "verdict",
  "simulated",
  "transport",
  "cache",
  "started_at",
  "workload_sha256",
  "manifest_sha256",
]);

function getLatencyColumn(latency: string, statistic: string): string {
  return `${latency}_${statistic}${statistic === "count" ? "" : "_ms"}`;
}

/** Cell getters by column name. */
const COLUMNS: Record<string, (result: StepResult, report: Report) => Cell> = {
  engine: ({ engine }) => engine,
  step: ({ step }) => step,
  concurrency: ({ load }) => load.concurrency,
  rate: ({ load }) => load.rate,
  speedup: ({ load }) => load.speedup,
  state: ({ state }) => state,
  stopped: ({ stopped }) => stopped,
  repeats: ({ repeats }) => repeats.length,
  requests_planned: ({ requests }) => requests.planned,
  requests_ok: ({ requests }) => requests.ok,
  requests_failed: ({ requests }) => requests.failed,
  input_tokens: ({ tokens }) => tokens.input,
  output_tokens: ({ tokens }) => tokens.output,
  cached_tokens: ({ tokens }) => tokens.cached,
  duration_seconds: ({ throughput }) => throughput.duration_seconds,
  requests_per_second: ({ throughput }) => throughput.requests_per_second,
  input_tokens_per_second: ({ throughput }) => throughput.input_tokens_per_second,
  output_tokens_per_second: ({ throughput }) => throughput.output_tokens_per_second,
  steady_output_tokens_per_second: ({ throughput }) => throughput.steady?.output_tokens_per_second,
  goodput_share: ({ goodput }) => goodput.share,
  goodput_per_second: ({ goodput }) => goodput.per_second,
  ...Object.fromEntries(LATENCIES.flatMap((latency) =>
    STATISTICS.map((statistic) => [
      getLatencyColumn(latency, statistic),
      (result: StepResult) => result[`${latency}_ms`][statistic],
    ])
  )),
  model: ({ engine }, report) => getEngineModel(report, engine),
  verdict: (_, { verdict }) => verdict.state,
  simulated: (_, { simulated }) => simulated,
  transport: (_, { transport }) => transport,
  cache: (_, { cache }) => cache.state,
  started_at: (_, { started_at }) => started_at,
  workload_sha256: ({ binding }) => binding.workload_sha256,
  manifest_sha256: (_, { manifest_sha256 }) => manifest_sha256,
  ...SESSION_COLUMNS,
  images_per_second: ({ throughput }) => throughput.images_per_second,
  items_per_second: ({ throughput }) => throughput.items_per_second,
  audio_seconds_per_second: ({ throughput }) => throughput.audio_seconds_per_second,
  real_time_factor_p50: ({ real_time_factor }) => real_time_factor?.p50,
  real_time_factor_p99: ({ real_time_factor }) => real_time_factor?.p99,
  scope: () => "step",
  ...EFFICIENCY_COLUMNS,
  ...OUTPUT_CHECK_COLUMNS,
  ttft_tail_cause: ({ tail }) => tail?.ttft?.cause,
  itl_tail_cause: ({ tail }) => tail?.itl?.cause,
  e2e_tail_cause: ({ tail }) => tail?.e2e?.cause,
  ...RAMP_COLUMNS,
};

/** By column name: the cells of one model of a mix. */
function createModelCells(metrics: ModelMetrics): Record<string, Cell> {
  const { ok, failed, ttft_ms, itl_ms, tpot_ms, e2e_ms, ...cells } = metrics;
  const latencies = Object.entries({ ttft: ttft_ms, itl: itl_ms, tpot: tpot_ms, e2e: e2e_ms })
    .flatMap(([latency, distribution]) =>
      STATISTICS.map((statistic) => [getLatencyColumn(latency, statistic), distribution[statistic]])
    );
  return {
    ...cells,
    ...Object.fromEntries(latencies),
    requests_ok: ok,
    requests_failed: failed,
    scope: "model",
  };
}

/**
 * Prevents formula injection with a leading apostrophe. Spreadsheets evaluate a cell that starts
 * with `-=+@` even if it is quoted, and some locales also split cells at semicolons.
 */
function formatCsvCell(cell: Cell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  const text = cell.replace(/\p{Cc}/gu, " ").replace(/(^|;)(?=[\s"]*[-=+@])/g, "$1'");
  return /[",;]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function formatCsv(rows: Cell[][]): string {
  return rows.map((row) => `${row.map(formatCsvCell).join(",")}\r\n`).join("");
}

/** RFC 4180 CSV with one row per engine and load, then per model, stage and interval. Null is empty. */
export function toCsv(report: Report): string {
  const columns = Object.entries(COLUMNS);
  const rows = report.results.flatMap((result) => [
    columns.map(([, getCell]) => getCell(result, report)),
    ...[...(result.by_model ?? []).map(createModelCells), ...listRampCells(result)].map((cells) =>
      columns.map(([name, getCell]) =>
        STEP_COLUMNS.has(name) && !(name in cells) ? getCell(result, report) : cells[name]
      )
    ),
  ]);
  return formatCsv([Object.keys(COLUMNS), ...rows]);
}

function toVllmLatency(name: string, distribution: Distribution): JsonObject {
  // vLLM reports the population standard deviation; `stddev` is the sample's.
  const { count, stddev, mean, p50, p90, p95, p99 } = distribution;
  const std = count === 1 ? 0 : (stddev ?? NaN) * Math.sqrt((count - 1) / count);
  return Object.fromEntries(
    Object.entries({ mean, median: p50, std: roundOrNull(std), p90, p95, p99 })
      .map(([statistic, value]) => [`${statistic}_${name}_ms`, value]),
  );
}

/** A timed replay follows no gamma distribution, and a v1 report does not record its rate. */
function describeVllmArrivals({ load, planned_rate }: StepResult): JsonObject {
  const { isClosedLoop, meanRate, burstiness = null } = createLoadProfile(load);
  if (isClosedLoop) return { request_rate: "inf", burstiness: 1 };
  return {
    request_rate: meanRate ?? planned_rate ?? null,
    burstiness: burstiness === Infinity ? "inf" : burstiness,
  };
}

/** An API that vLLM's benchmark has no backend for is exported under its own name. */
const VLLM_BACKENDS: Record<string, string> = {
  chat: "openai-chat",
  completions: "openai",
  embeddings: "openai-embeddings",
  rerank: "vllm-rerank",
  transcription: "openai-audio",
};

/** One object per engine and load, in the format of `vllm bench serve --save-result`. */
export function toVllmResults(report: Report): JsonObject[] {
  return report.results.map((result) => {
    const { workload, engines } = report.manifest as Partial<Manifest>;
    const api = engines?.[result.engine]?.api ?? workload?.api ?? "chat";
    const backend = VLLM_BACKENDS[api] ?? api;
    const { load, requests, tokens, throughput } = result;
    const model = getEngineModel(report, result.engine);
    return {
      date: report.started_at.slice(0, 19).replace(/[-:]/g, "").replace("T", "-"),
      endpoint_type: backend,
      backend,
      label: result.engine,
      model_id: model,
      tokenizer_id: model,
      num_prompts: requests.planned,
      ...describeVllmArrivals(result),
      max_concurrency: createLoadProfile(load).getPeakLoad().concurrency ?? null,
      duration: throughput.duration_seconds,
      completed: requests.ok,
      failed: requests.failed,
      total_input_tokens: tokens.input,
      total_output_tokens: tokens.output,
      request_throughput: throughput.requests_per_second,
      request_goodput: result.goodput.per_second,
      output_throughput: throughput.output_tokens_per_second,
      total_token_throughput: roundOrNull(
        (throughput.input_tokens_per_second ?? NaN) +
          (isApplicable(result, "output_tokens") ? throughput.output_tokens_per_second ?? NaN : 0),
      ),
      // vLLM computes these peaks over 1 s buckets, which a report does not store.
      max_output_tokens_per_s: null,
      max_concurrent_requests: null,
      // Inverse real-time factor; it applies only to audio.
      rtfx: throughput.audio_seconds_per_second ?? 0,
      ...toVllmLatency("ttft", result.ttft_ms),
      ...toVllmLatency("tpot", result.tpot_ms),
      ...toVllmLatency("itl", result.itl_ms),
      ...toVllmLatency("e2el", result.e2e_ms),
      // vLLM also stores custom metadata as top-level fields.
      ...result.by_model && { runbind_by_model: result.by_model },
      runbind_state: result.state,
      runbind_stopped: result.stopped,
      runbind_simulated: report.simulated,
      runbind_speedup: load.speedup ?? null,
      ...load.stages && { runbind_stages: load.stages, runbind_ramp: result.ramp },
      ...result.drift && { runbind_drift: result.drift },
      runbind_manifest_sha256: report.manifest_sha256,
      ...result.output_check && { runbind_output_check: result.output_check.state },
      ...result.cost && { runbind_cost: result.cost },
      ...result.energy && { runbind_energy: result.energy },
      ...(result.sessions && { runbind_sessions: result.sessions }),
    };
  });
}
