import { isApplicable } from "../../../schema/applicability.ts";
import { describeLoad } from "../../../load/profiles.ts";
import type { Distribution, Report, VerdictState } from "../../../schema/report.ts";
import { renderAdvice } from "../ui/advice.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import {
  formatCount,
  formatCountWithNoun,
  formatDuration,
  formatNumber,
  formatPercent,
} from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import { renderStepBadge, type Series } from "./series.ts";
import { getSloStatus } from "../../../analysis/slo.ts";

const VERDICT_TITLES: Record<Exclude<VerdictState, "MEASURED">, string> = {
  INVALID: "Invalid: do not rely on this run.",
  FAILED: "Failed: do not rely on this run.",
  BLOCKED: "Blocked: the run could not be measured as planned.",
};

export function describeRequestCounts({ results }: Report): string {
  const [ok, failed, cancelled, disconnected] =
    (["ok", "failed", "cancelled", "disconnected"] as const)
      .map((key) => results.reduce((sum, { requests }) => sum + (requests[key] ?? 0), 0));
  const total = formatCountWithNoun(ok + failed + cancelled + disconnected, "request");
  if (failed + cancelled + disconnected === 0) {
    return ok === 0 ? "No request was measured." : ok > 1 ? `All ${total} succeeded.` : "";
  }
  const unsuccessful = Object.entries({
    failed,
    cancelled,
    "disconnected as planned": disconnected,
  }).filter(([, count]) => count > 0)
    .map(([outcome, count]) => `${formatCount(count)} ${outcome}`).join(", ");
  return `${formatCount(ok)} of ${total} succeeded; ${unsuccessful}.`;
}

export function renderVerdictNotice(report: Report): Child {
  const { state, reasons, advice } = report.verdict;
  if (state === "MEASURED") return renderAdvice(advice);
  const body = [` ${describeRequestCounts(report)}`, ui.renderList(reasons), renderAdvice(advice)];
  return ui.renderNotice(ui.getSeverity(state), VERDICT_TITLES[state], body);
}

export function renderSimulatedNotice({ simulated }: Pick<Report, "simulated">): Child {
  const text = " Metrics from runbind's simulator do not represent a real model or GPU.";
  return simulated && ui.renderNotice("warning", "Simulated.", text);
}

export function renderNotes({ notes }: Pick<Report, "notes">): Child {
  return notes.length > 0 && ui.renderNotice("info", "Notes", ui.renderList(notes));
}

/** Renders the median with p99, or with the maximum if there are too few samples for p99. */
function renderLatencyTile(label: string, latency: Distribution): HTMLElement {
  const tail = latency.too_few_samples.includes("p99") ? "max" : "p99";
  const note = latency[tail] !== null && `median; ${tail} ${formatNumber(latency[tail])} ms`;
  return ui.renderTile(label, formatNumber(latency.p50), "ms", note);
}

function describeStep({ result }: Series): string {
  const { ttft_ms, e2e_ms, ttft_from_due_ms, requests, throughput } = result;
  if (requests.ok === 0) return "No request succeeded, so there are no latency metrics.";
  const [ttft, e2e, fromDue] = [ttft_ms, e2e_ms, ttft_from_due_ms].map(({ p50 }) =>
    formatNumber(p50)
  );
  const latencyText = ttft_ms.p50 === null
    ? `Median end-to-end latency was ${e2e} ms. `
    : `Median TTFT was ${ttft} ms, and median end-to-end latency was ${e2e} ms. `;
  // A concurrency limit delays sending, and `ttft_ms` excludes that delay.
  const queueingText = (ttft_from_due_ms.p50 ?? 0) > 1.1 * (ttft_ms.p50 ?? 0) + 10
    ? ` Including the queueing time in the client, median TTFT was ${fromDue} ms.`
    : "";
  const requestCount = formatCountWithNoun(requests.ok, "request");
  const duration = formatDuration(throughput.duration_seconds);
  return `${latencyText}${requestCount} succeeded in ${duration}.${queueingText}`;
}

/** Renders the summary metrics of one engine at one load. */
export function renderSummaryCard(report: Report, series: Series): HTMLElement {
  const { result } = series;
  const { throughput, goodput } = result;
  const [rateLabel, rate, rateUnit] = result.real_time_factor
    ? ["Audio", throughput.audio_seconds_per_second, "s/s"]
    : "items_per_second" in throughput
    ? ["Items", throughput.items_per_second, "items/s"]
    : ["Output", throughput.output_tokens_per_second, "tokens/s"];
  const requestRate = formatNumber(throughput.requests_per_second);
  const isComplete = result.state === "MEASURED" && !result.stopped;
  const unmeasured = goodput.unmeasured.length > 0 && `; not measured: ${goodput.unmeasured}`;
  return h(
    isComplete ? "div.card" : "div.card.unreliable",
    h(
      "h3",
      ui.renderSwatch(series.label, series.colorIndex),
      h("span.muted", describeLoad(result.load)),
      result.repeats.length > 1 &&
        h("span.muted", `pooled over ${result.repeats.length} repeats`),
      getSloStatus(result, report) && renderStepBadge(result, report),
    ),
    h("p", describeStep(series)),
    ui.renderList(result.reasons),
    renderAdvice(result.advice),
    result.requests.ok > 0 && h(
      "div.tiles",
      isApplicable(result, "ttft") && renderLatencyTile("First token (TTFT)", result.ttft_ms),
      isApplicable(result, "tpot") && renderLatencyTile("Per token (TPOT)", result.tpot_ms),
      renderLatencyTile("End to end (E2E)", result.e2e_ms),
      ui.renderTile(rateLabel, formatNumber(rate), rateUnit, `${requestRate} requests/s`),
      result.real_time_factor &&
        ui.renderTile(
          "Real-time factor",
          formatNumber(result.real_time_factor.p50),
          "",
          "median E2E / audio duration",
        ),
      goodput.share !== null &&
        ui.renderTile("Goodput", formatPercent(goodput.share), "", [
          "of requests met the SLO",
          unmeasured,
        ]),
    ),
  );
}
