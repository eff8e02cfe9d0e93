import { hasSlo } from "../../../analysis/slo.ts";
import { groupSweeps } from "../../../analysis/sweeps.ts";
import { describeLoad } from "../../../load/profiles.ts";
import type { Report, StepResult } from "../../../schema/report.ts";
import { type ChartSpec, renderCharts } from "../ui/chart.ts";
import { createElement as h } from "../ui/dom.ts";
import { formatCount, formatNumber, formatPercent } from "../../../util/format.ts";
import * as ui from "../ui/components.ts";
import { FEW_SAMPLES_FOOTNOTE, renderStatistic } from "./latency.ts";
import {
  ENGINE_COLUMN,
  findCapacityStep,
  getMissSeverity,
  hasMetric,
  listEngineNames,
  LOAD_COLUMN,
  renderStepBadge,
  type Series,
} from "./series.ts";

// SLOs are evaluated from the scheduled send time, so the curves use the same origin.
const CURVES = [
  { key: "ttft_from_due_ms", slo: "ttft_ms", label: "TTFT", title: "TTFT, from due" },
  { key: "tpot_ms", slo: "tpot_ms", label: "TPOT", title: "Time per output token" },
  { key: "e2e_from_due_ms", slo: "e2e_ms", label: "E2E", title: "End-to-end latency, from due" },
] as const;

const API_RATES = [["items_per_second", "Items/s"], ["images_per_second", "Images/s"], [
  "audio_seconds_per_second",
  "Audio seconds/s",
]] as const;

/** Omits ramps, whose pooled metrics belong to no single load. */
function listCurveSteps({ results }: Report): StepResult[] {
  return results.filter(({ state, load }) => state === "MEASURED" && !load.stages);
}

function createCurveSpec(report: Report, curve: typeof CURVES[number]): ChartSpec {
  const { key, slo, label, title } = curve;
  const measured = listCurveSteps(report);
  const hasTokenRates = measured.every((step) => step.throughput.output_tokens_per_second !== null);
  const rate = hasTokenRates ? "output_tokens_per_second" : "requests_per_second";
  const unit = hasTokenRates ? "tokens/s" : "requests/s";
  const limit = report.slo?.[slo];
  return {
    title,
    x: { label: hasTokenRates ? "Output" : "Throughput", unit },
    y: { label: `p99 ${label}`, unit: "ms", allowsLogScale: true },
    showPoints: true,
    threshold: limit ? { y: limit, label: `SLO ${formatCount(limit)} ms` } : undefined,
    lines: listEngineNames(report).map((engine, colorIndex) => {
      // A null point disconnects two sweeps, or a step that stopped early from its sweep.
      const steps = groupSweeps(measured.filter((step) => step.engine === engine))
        .flatMap((sweep) => [null, ...sweep.flatMap((step) => step.stopped ? [null, step] : step)]);
      return {
        label: engine,
        colorIndex,
        points: steps.map((step) => [step?.throughput[rate], step?.[key].p99]),
        pointLabels: steps.map((step) =>
          step ? `${formatNumber(step.throughput[rate])} ${unit} (${describeLoad(step.load)})` : ""
        ),
        missedIndexes: steps.flatMap((step, index) =>
          step && getMissSeverity(step, report) ? index : []
        ),
        capacityIndex: steps.findIndex((step) => step === findCapacityStep(report, engine)),
      };
    }),
  };
}

export function renderLoadSection(report: Report, series: Series[]): HTMLElement {
  const hasMultipleLoads = report.results.length > listEngineNames(report).length;
  const hasCurves = hasMultipleLoads && listCurveSteps(report).length > 0;
  const rows = groupSweeps(report.results).flat()
    .map((step) => series.find(({ result }) => result === step)!)
    .sort((a, b) => a.colorIndex - b.colorIndex);
  const curves = CURVES.filter(({ key }) => hasMetric(series, key));
  const rateColumns = API_RATES.filter(([key]) =>
    report.results.some(({ throughput }) => key in throughput)
  )
    .map((
      [key, label],
    ): ui.Column<Series> => [label, ({ result }) => formatNumber(result.throughput[key])]);
  const steps = ui.renderTable<Series>("Steps", rows, [
    ENGINE_COLUMN,
    LOAD_COLUMN,
    ["Result", ({ result }) => renderStepBadge(result, report), "status"],
    hasSlo(report) && ["Goodput", ({ result }) => formatPercent(result.goodput.share)],
    ["Failed", ({ result }) => formatCount(result.requests.failed)],
    ["Requests/s", ({ result }) => formatNumber(result.throughput.requests_per_second)],
    ...rateColumns,
    hasMetric(series, "output_tokens") &&
    ["Tokens/s", ({ result }) => formatNumber(result.throughput.output_tokens_per_second)],
    ...curves.map(({ key, label }): ui.Column<Series> => [
      `p99 ${label} (ms)`,
      ({ result }) => renderStatistic(result[key], "p99"),
    ]),
  ], { getSeverity: ({ result }) => getMissSeverity(result, report) });
  return ui.renderSection(
    "Latency vs. throughput",
    report.results.some(({ load }) => load.stages)
      ? "A ramp's row pools all of its loads. The step details show them separately."
      : hasMultipleLoads
      ? "Each row and each point is one load. A steep rise in latency indicates saturation."
      : "Each engine ran at one load. List several loads, or search for capacity, to get a curve.",
    steps,
    h(
      "p.footnote",
      hasMetric(series, "ttft") ? "TTFT and E2E are" : "E2E is",
      " measured from the scheduled send time here, as for the SLO. ",
      report.results.some(({ stopped }) => stopped === "hopeless") &&
        "A step stops early once it cannot meet the SLO. Its throughput is underestimated, so its point is not connected. ",
      steps.querySelector(".few-samples") && FEW_SAMPLES_FOOTNOTE,
    ),
    hasCurves && renderCharts(curves.map((curve) => createCurveSpec(report, curve))),
  );
}
