import {
  describeDrift,
  describeSloMiss,
  DRIFT_COLUMNS,
  listIntervalColumns,
  listRampTables,
  type TextColumn,
} from "../../../analysis/describe_ramp.ts";
import { DEFAULT_SLO_SHARE } from "../../../analysis/slo.ts";
import { isClosedLoop } from "../../../load/profiles.ts";
import type { LoadInterval } from "../../../schema/ramp_metrics.ts";
import type { Report } from "../../../schema/report.ts";
import { formatCount } from "../../../util/format.ts";
import { type ChartSpec, renderCharts } from "../ui/chart.ts";
import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { hasMetric, LATENCY_METRICS, type Series } from "./series.ts";

/** The first column identifies a row. */
function toTableColumns<Row>(columns: TextColumn<Row>[]): ui.Column<Row>[] {
  return columns.map(([title, format], index) => {
    const heading = title[0].toUpperCase() + title.slice(1);
    return index === 0 ? [heading, format, "key"] : [heading, format];
  });
}

/** A single ramp is drawn against its load. Stages can repeat a load, so they are drawn against time. */
function createChartSpecs(report: Report, series: Series[]): ChartSpec[] {
  const { load } = series[0].result;
  const isByLoad = load.stages!.length === 1;
  const loadAxis = isClosedLoop(load)
    ? { label: "Concurrency", unit: "slots", isInteger: true }
    : { label: "Offered load", unit: "req/s" };
  const getX = (row: LoadInterval): number =>
    isByLoad ? (row.load_from + row.load_to) / 2 : (row.start_seconds + row.end_seconds) / 2;
  const createSpec = (
    title: string,
    y: ChartSpec["y"],
    getY: (row: LoadInterval) => number | null,
  ): ChartSpec => ({
    title,
    x: isByLoad ? loadAxis : { label: "Time", unit: "s" },
    y,
    showPoints: true,
    lines: series.map(({ label, colorIndex, result }) => ({
      label,
      colorIndex,
      points: result.ramp!.intervals.map((row) => [getX(row), getY(row)]),
    })),
    markers: series.flatMap(({ label, colorIndex, result }) => {
      const miss = describeSloMiss(result) && result.ramp!.slo_miss;
      return miss
        ? {
          x: isByLoad ? miss.load : miss.at_seconds,
          label: `${label}: first SLO miss`,
          colorIndex,
        }
        : [];
    }),
  });
  const latencySpecs = LATENCY_METRICS.flatMap(({ key, label, title }) => {
    if (key === "itl_ms" || !hasMetric(series, key)) return [];
    const y = { label: `Median ${label}`, unit: "ms", allowsLogScale: true };
    const limit = report.slo?.[key];
    const threshold = limit ? { y: limit, label: `SLO ${formatCount(limit)} ms` } : undefined;
    return { ...createSpec(title, y, (row) => row[key].p50), threshold };
  });
  const rateAxis = { label: "Served", unit: "req/s" };
  return [createSpec("Throughput", rateAxis, (row) => row.requests_per_second), ...latencySpecs];
}

function renderRampTables({ label, colorIndex, result }: Series): Child {
  const miss = describeSloMiss(result);
  return [
    h("h3", ui.renderSwatch(label, colorIndex)),
    miss && h("p", `${result.engine} ${miss.text}. ${miss.detail}`),
    listRampTables(result).map(([title, rows]) =>
      ui.renderTable(`${title} of ${label}`, rows, toTableColumns(listIntervalColumns(result)), {
        getSeverity: ({ goodput_share }) =>
          (goodput_share ?? 1) < DEFAULT_SLO_SHARE ? "warning" : undefined,
      })
    ),
  ];
}

export function renderRampSection(report: Report, allSeries: Series[]): Child {
  const series = allSeries.filter(({ result }) => result.ramp?.intervals.length);
  return series.length > 0 && ui.renderSection(
    "Ramp",
    "Latencies (ms) and goodput are of the requests that were due in each interval. " +
      "Throughput is what the engine served in it.",
    renderCharts(createChartSpecs(report, series)),
    series.map(renderRampTables),
  );
}

export function renderDriftSection(allSeries: Series[]): Child {
  const series = allSeries.filter(({ result }) => describeDrift(result));
  return series.length > 0 && ui.renderSection(
    "Drift",
    "The start of the step, after its start-up transient, against its end. " +
      "A difference is drift if it exceeds the threshold, which is set by the step's own noise.",
    series.map(({ label, colorIndex, result }) => [
      h("h3", ui.renderSwatch(label, colorIndex)),
      h("p", describeDrift(result)),
      ui.renderTable(`Drift of ${label}`, result.drift!.metrics, toTableColumns(DRIFT_COLUMNS), {
        getSeverity: ({ drifted }) => drifted ? "warning" : undefined,
      }),
    ]),
  );
}
