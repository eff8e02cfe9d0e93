import { describeSlo } from "../../../analysis/slo.ts";
import type { Report, WorkerInfo } from "../../../schema/report.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import {
  formatCount,
  formatCountWithNoun,
  formatErrorBound,
  formatNumber,
  formatPercent,
} from "../../../util/format.ts";
import { formatElapsedTime, formatSkippedRows, formatTimestamp } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { ENGINE_COLUMN, listEngineNames, LOAD_COLUMN, type Series } from "./series.ts";

const CACHE_STATES: Record<Report["cache"]["state"], string> = {
  SALTED: "Prompts were salted, so no earlier run warmed the cache.",
  RESET: "The engine received a cache reset request before each step.",
  UNCONTROLLED: "Uncontrolled: earlier traffic may have warmed the cache.",
};

function renderEngineInfo({ endpoint, claims }: Report["engines"][string]): HTMLElement[] {
  const claimsText = [
    claims.version && `version ${claims.version}`,
    claims.models.length && `serving ${claims.models.join(", ")}`,
    claims.context_length && `a context of ${formatCount(claims.context_length)} tokens`,
  ].filter(Boolean).join("; ");
  const note = claimsText && `Reported by the engine, unverified: ${claimsText}`;
  return [h("code", endpoint), h("div.muted", note)];
}

function renderWorkerInfo({ id, threads, clock_uncertainty_ms, lost }: WorkerInfo): HTMLElement {
  const clock = `clock uncertainty ${formatNumber(clock_uncertainty_ms)} ms`;
  const threadCount = formatCountWithNoun(threads, "thread");
  return h("div", `${id}: ${threadCount}, ${clock}`, lost && `; lost: ${lost}`);
}

function createBoundColumns(label: string, metric: "ttft_ms" | "itl_ms"): ui.Column<Series>[] {
  return (["p50", "p99"] as const).map((rank) => [
    `${label} ${rank} (ms)`,
    ({ result }) => formatErrorBound(result.client.error_bound![metric][rank]),
  ]);
}

export function renderConfigurationSection(report: Report, series: Series[]): HTMLElement {
  const { workload, cache, engines, started_at, finished_at } = report;
  const idealCacheText = cache.ideal_share !== null &&
    ` An unlimited prefix cache would hold ${formatPercent(cache.ideal_share)} of the input.`;
  const clock = report.timestamp_source === "kernel" ? "kernel" : "event-loop";
  const properties = ui.renderProperties({
    "Model, as declared": report.model,
    ...Object.fromEntries(
      listEngineNames(report).map((name) => [`Engine ${name}`, renderEngineInfo(engines[name])]),
    ),
    "Workload": `${workload.source}${workload.sample ? ", sampled" : ""}`,
    "Skipped rows": formatSkippedRows(workload.left_out),
    "SLO": describeSlo(report),
    "Cache": [CACHE_STATES[cache.state], idealCacheText],
    "Time": `${formatTimestamp(started_at)}, for ${formatElapsedTime(started_at, finished_at)}`,
    "Client":
      `runbind ${report.runbind_version}, ${report.transport} transport, ${clock} timestamps`,
    "Workers": report.workers?.map(renderWorkerInfo),
  });
  const steps = renderStepDetails("Tokens and client health, by step", series, [
    ["Input (tokens)", ({ result }) => formatCount(result.tokens.input)],
    ["Cached (tokens)", ({ result }) => formatCount(result.tokens.cached)],
    ["Output (tokens)", ({ result }) => formatCount(result.tokens.output)],
    ["Short responses", ({ result }) => formatCount(result.tokens.short_replies)],
    ["Peak in flight", ({ result }) => formatCount(result.client.peak_in_flight)],
    ["Sent late", ({ result }) => formatPercent(result.client.late_share)],
    ["Time stalled", ({ result }) => formatPercent(result.client.stall_share)],
    ["Waiting for a CPU", ({ result }) => formatPercent(result.client.cpu_wait_share ?? null)],
  ]);
  const bounds = renderStepDetails(
    "Bounds on the client's error, by step",
    series.filter(({ result }) => result.client.error_bound),
    [
      ["TTFT mean (ms)", ({ result }) => formatErrorBound(result.client.error_bound!.ttft_ms.mean)],
      ...createBoundColumns("TTFT", "ttft_ms"),
      ...createBoundColumns("ITL", "itl_ms"),
    ],
  );
  const json = h("pre", { tabindex: 0 }, JSON.stringify(report.manifest, null, 2));
  const manifest = ui.renderDetails("Manifest", json);
  return ui.renderSection(
    "Configuration",
    null,
    h("div.card", properties),
    steps,
    bounds,
    manifest,
  );
}

export function renderBindingsSection(report: Report, series: Series[]): HTMLElement {
  const renderDigest = (hex?: string | null) => hex && h("code", hex);
  const runDigests = ui.renderProperties({
    "Manifest": renderDigest(report.manifest_sha256),
    "Subject": renderDigest(series[0]?.result.binding.subject_sha256),
    "Raw results": renderDigest(report.results_sha256),
    "Salt": renderDigest(report.salt),
  });
  const renderDigests = ({ result }: Series): Child =>
    ui.renderProperties({
      "Workload": renderDigest(result.binding.workload_sha256),
      "Endpoint": renderDigest(result.binding.endpoint_sha256),
      "Planned requests": renderDigest(result.binding.requests_sha256),
      "Sent requests": renderDigest(result.sent_sha256),
    });
  return ui.renderSection(
    "Bindings",
    "SHA-256 digests that bind these metrics to the manifest and to the bytes that were sent.",
    h("div.card", runDigests),
    // The wrapper keeps this table collapsed in print.
    h(
      "div",
      renderStepDetails("Digests of each step", series, [["Digests", renderDigests, "multiline"]]),
    ),
  );
}

function renderStepDetails(title: string, series: Series[], columns: ui.Column<Series>[]): Child {
  const table = ui.renderTable(title, series, [ENGINE_COLUMN, LOAD_COLUMN, ...columns]);
  return series.length > 0 && ui.renderDetails(title, table);
}
