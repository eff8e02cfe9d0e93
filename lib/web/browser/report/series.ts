import type { Answer } from "../../../analysis/answer.ts";
import { getSloStatus, type SloStatus } from "../../../analysis/slo.ts";
import { isApplicableToAny } from "../../../schema/applicability.ts";
import { compareLoads, describeLoad } from "../../../load/profiles.ts";
import { toCanonicalJson } from "../../../util/json.ts";
import type { Load } from "../../../schema/manifest.ts";
import type { Report, StepResult } from "../../../schema/report.ts";
import type { ChartLine } from "../ui/chart.ts";
import * as ui from "../ui/components.ts";

/** A step result with its label and color in charts and tables. */
export interface Series {
  label: string;
  colorIndex: number;
  result: StepResult;
}

/** The steps that one option of the load selector displays. */
export interface SeriesGroup {
  label: string;
  series: Series[];
}

export const LATENCY_METRICS = [
  { key: "ttft_ms", label: "TTFT", title: "Time to first token" },
  { key: "tpot_ms", label: "TPOT", title: "Time per output token" },
  { key: "itl_ms", label: "ITL", title: "Inter-token latency" },
  { key: "e2e_ms", label: "E2E", title: "End-to-end latency" },
] as const;

/** Whether `metric` applies to the API of some series. */
export function hasMetric(series: Series[], metric: string): boolean {
  return isApplicableToAny(series.map(({ result }) => result), metric);
}

export function isSameLoad(a: Load | null | undefined, b: Load | null | undefined): boolean {
  return toCanonicalJson(a) === toCanonicalJson(b);
}

/** Lists engine names in execution order; signing sorts the keys of `report.engines`. */
export function listEngineNames(report: Report): string[] {
  const executedNames = report.results.map(({ engine }) => engine);
  return [...new Set([...executedNames, ...Object.keys(report.engines)])];
}

export function createSeries(report: Report, results: StepResult[]): Series[] {
  const engines = listEngineNames(report);
  return results.map((result) => {
    const { engine, load } = result;
    const trials = results.filter((step) => step.engine === engine && isSameLoad(step.load, load));
    const label = trials.length > 1 ? `${engine}, trial ${trials.indexOf(result) + 1}` : engine;
    return { label, colorIndex: engines.indexOf(engine), result };
  });
}

/** Returns the last step at the engine's capacity, if a search found one. */
export function findCapacityStep(report: Report, engine: string): StepResult | undefined {
  const load = report.capacity?.find((entry) => entry.engine === engine)?.load;
  return report.results.findLast((step) => step.engine === engine && isSameLoad(step.load, load));
}

function compareByLoad({ load: a }: StepResult, { load: b }: StepResult): number {
  return compareLoads(a, b);
}

/** Returns a group for the capacity steps, if any, followed by one group per load. */
export function groupSeriesByLoad(report: Report): SeriesGroup[] {
  const capacitySteps = listEngineNames(report).flatMap((name) =>
    findCapacityStep(report, name) ?? []
  );
  const sorted = report.results.toSorted(compareByLoad);
  const loads = Map.groupBy(sorted, ({ load }) => toCanonicalJson(load));
  const groups = [...loads.values()].map((results) => {
    const { load } = results[0];
    const label = describeLoad(load) + (load.arrival ? `, ${load.arrival} arrivals` : "");
    return { label, series: createSeries(report, results) };
  });
  if (capacitySteps.length === 0) return groups;
  return [{ label: "Capacity", series: createSeries(report, capacitySteps) }, ...groups];
}

/** The group at the capacity, else at the highest load of the engines' `answers`. */
export function selectInitialGroup(
  report: Report,
  groups: SeriesGroup[],
  answers: Answer[],
): SeriesGroup {
  const steps = answers.flatMap(({ step }) => step ?? []);
  const passes = steps.filter((step) => !getMissSeverity(step, report));
  const candidates = passes.length > 0 ? passes : steps;
  const hasCandidate = ({ series }: SeriesGroup): boolean =>
    series.some(({ result }) => candidates.includes(result));
  return (report.capacity ? groups.find(hasCandidate) : groups.findLast(hasCandidate)) ?? groups[0];
}

export function createLines(
  series: Series[],
  selectPoints: (result: StepResult) => ChartLine["points"],
): ChartLine[] {
  const isOneLoad = series.every(({ result }) => isSameLoad(result.load, series[0].result.load));
  return series.map(({ label, colorIndex, result }) => ({
    label: isOneLoad ? label : `${label}, ${describeLoad(result.load)}`,
    colorIndex,
    points: selectPoints(result),
  }));
}

const STATUS_BADGES: Record<SloStatus, [text: string, ui.Severity]> = {
  met: ["Met SLO", "success"],
  missed: ["Missed SLO", "error"],
  unsustained: ["Not sustained", "error"],
  failed: ["FAILED", "error"],
  incorrect: ["Failed output check", "error"],
  invalid: ["INVALID", "warning"],
};

/** The severity of a step that did not meet the SLO or was not measured; otherwise undefined. */
export function getMissSeverity(step: StepResult, report: Report): ui.Severity | undefined {
  const status = getSloStatus(step, report);
  return status && status !== "met" ? STATUS_BADGES[status][1] : undefined;
}

export function renderStepBadge(step: StepResult, report: Report): HTMLElement {
  const status = getSloStatus(step, report);
  if (!status || step.state === "BLOCKED") return ui.renderBadge(step.state);
  const [text, severity] = STATUS_BADGES[status];
  return ui.renderBadge(
    status === "missed" && step.stopped ? "Missed, stopped early" : text,
    severity,
  );
}

export const ENGINE_COLUMN: ui.Column<Series> = [
  "Engine",
  (row) => ui.renderSwatch(row.label, row.colorIndex),
  "key",
];
export const LOAD_COLUMN: ui.Column<Series> = [
  "Load",
  (row) => describeLoad(row.result.load),
  "key",
];
