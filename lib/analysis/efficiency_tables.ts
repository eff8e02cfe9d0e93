// The cost, energy and speculative decoding tables that the terminal and the page both render.
import { describeLoad } from "../load/profiles.ts";
import type { Report, StepResult } from "../schema/report.ts";
import { formatNumber, formatPercent, type OptionalNumber } from "../util/format.ts";
import { describeDeployment } from "./cheapest.ts";
import { getDeployment } from "./cost.ts";

export interface EfficiencyColumn {
  title: string;
  formatCell(step: StepResult): string;
}

export interface EfficiencyTable {
  title: string;
  /** The columns with a value in some step; there may be none. */
  columns: EfficiencyColumn[];
  footnotes: string[];
}

type ColumnDefinition = [
  title: string,
  getValue: (step: StepResult) => OptionalNumber,
  formatValue?: (value: OptionalNumber) => string,
];

function selectColumns(steps: StepResult[], definitions: ColumnDefinition[]): EfficiencyColumn[] {
  return definitions
    .filter(([, getValue]) => steps.some((step) => typeof getValue(step) === "number"))
    .map(([title, getValue, formatValue = formatNumber]) => ({
      title,
      formatCell: (step) => formatValue(getValue(step)),
    }));
}

function createCostTable(report: Report): EfficiencyTable {
  const { results } = report;
  const hasOutput = results.some(({ cost }) => cost?.output_tokens_per_second_per_gpu);
  const columns = selectColumns(results, [
    ["Tokens/s per user", ({ cost }) => cost?.output_tokens_per_second_per_user],
    ["Output tokens/s per GPU", ({ cost }) => cost?.output_tokens_per_second_per_gpu],
    [
      "Input tokens/s per GPU",
      ({ cost }) => hasOutput ? null : cost?.input_tokens_per_second_per_gpu,
    ],
    ["Requests/s per GPU", ({ cost }) => hasOutput ? null : cost?.requests_per_second_per_gpu],
    ["Cost/M output tokens", ({ cost }) => cost?.per_million_output_tokens],
    ["Cost/M total tokens", ({ cost }) => cost?.per_million_total_tokens],
    ["Cost/audio hour", ({ cost }) => cost?.per_audio_hour],
    ["Cost/1,000 requests", ({ cost }) => cost?.per_thousand_requests],
  ]);
  const footnotes = [...new Set(results.map(({ engine }) => engine))].flatMap((engine) => {
    const description = describeDeployment(getDeployment(report, engine));
    return description ? `Declared for ${engine}: ${description}.` : [];
  });
  return { title: "Cost, from declared GPUs and prices", columns, footnotes };
}

/** Engines that read all of one exporter's GPUs may each be charged with the others' idle power. */
function describeSharedExporters(report: Report): string[] {
  const engines = new Set(
    report.results.flatMap(({ engine, energy }) => energy?.mean_watts ? engine : []),
  );
  const unselected = [...engines].filter((engine) => !getDeployment(report, engine).power_gpus);
  const listUrls = (engine: string) => [getDeployment(report, engine).power_metrics].flat();
  const groups = unselected.flatMap(listUrls)
    .map((url) => unselected.filter((engine) => listUrls(engine).includes(url)))
    .flatMap((names) => names.length > 1 ? names.join(", ") : []);
  return [...new Set(groups)].map((names) =>
    `${names} each include every GPU of one exporter; if they run on different GPUs, set power_gpus.`
  );
}

function createEnergyTable(report: Report): EfficiencyTable {
  const { results } = report;
  const columns = selectColumns(results, [
    ["GPUs read", ({ energy }) => energy?.reason ? null : energy?.gpu_count],
    ["Mean power (W)", ({ energy }) => energy?.mean_watts],
    ["J/output token", ({ energy }) => energy?.joules_per_output_token],
    ["J/total token", ({ energy }) => energy?.joules_per_total_token],
    ["J/request", ({ energy }) => energy?.joules_per_request],
  ]);
  const unmeasured = results.filter(({ energy }) => energy?.reason);
  const groups = Map.groupBy(unmeasured, ({ engine, energy }) => `${engine} ${energy!.reason}`);
  const footnotes = [...groups.values()].map((steps) => {
    const loads = [...new Set(steps.map(({ load }) => describeLoad(load)))].join(", ");
    return `Energy was not measured for ${steps[0].engine} at ${loads}: ${
      steps[0].energy!.reason
    }.`;
  });
  footnotes.push(...describeSharedExporters(report));
  return { title: "GPU energy, from the declared exporter", columns, footnotes };
}

function createSpeculationTable({ results }: Report): EfficiencyTable {
  const getSpeculation = ({ server }: StepResult) => server?.speculative_decoding;
  const columns = selectColumns(results, [
    ["Acceptance rate", (step) => getSpeculation(step)?.acceptance_rate, formatPercent],
    ["Acceptance length (tokens)", (step) => getSpeculation(step)?.acceptance_length],
  ]);
  return { title: "Speculative decoding, as the engine reports it", columns, footnotes: [] };
}

/** Omits a table with no content, so the result is empty for a run that uses none of these. */
export function createEfficiencyTables(report: Report): EfficiencyTable[] {
  return [createCostTable, createEnergyTable, createSpeculationTable]
    .map((createTable) => createTable(report))
    .filter(({ columns, footnotes }) => columns.length + footnotes.length > 0);
}
