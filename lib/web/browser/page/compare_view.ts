import type { CapacityComparison, CompareOutcome } from "../../../schema/compare_outcome.ts";
import { describeDefinitionChanges, describeGate } from "../../../analysis/describe_comparison.ts";
import { formatFieldValue } from "../../../analysis/workload_mismatch.ts";
import type { Run } from "../../../schema/run.ts";
import type { FieldDifference, RunbindError } from "../../../util/error.ts";
import { describeLoad } from "../../../load/profiles.ts";
import {
  COMPARISON_DESCRIPTION,
  createRatioColumns,
  renderComparisonCard,
} from "../report/comparison.ts";
import { renderOutputCheckSection } from "../report/output_check.ts";
import { renderNotes, renderSimulatedNotice } from "../report/summary.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import { formatSentence } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { fetchJson } from "./api_client.ts";
import { createActionButton, renderErrorNotice } from "./controls.ts";
import { isTransientError } from "./polling.ts";
import { formatUrl, type UrlState } from "./router.ts";
import { GATE_SEVERITIES, getRunTitle } from "./run_badges.ts";
import { formatCompareUrl } from "./run_links.ts";
import { createRunTable } from "./run_table.ts";

const DEFAULT_MAX_REGRESSION = "5";

/** The query parameter `max_regression` holds the limit that was checked last. */
function renderGateSection(runs: string[], signal: AbortSignal, url: UrlState): HTMLElement {
  const value = url.query.get("max_regression");
  const limitField = h("input", {
    type: "number",
    min: 0,
    step: "any",
    required: true,
    value: value ?? DEFAULT_MAX_REGRESSION,
  });
  const status = h("div", { "aria-live": "polite" });
  const button = createActionButton("Check", status, async () => {
    if (!limitField.reportValidity()) return;
    url.replaceQuery({ max_regression: limitField.value });
    const body = { runs, max_regression: limitField.valueAsNumber };
    const outcome = await fetchJson<CompareOutcome>("v1/compare", { body, signal });
    const notices = describeGate(outcome).map(({ status, title, summary, lines }) =>
      ui.renderNotice(GATE_SEVERITIES[status], title, summary, ui.renderList(lines))
    );
    setChildren(status, notices);
  });
  limitField.addEventListener("keydown", ({ key }) => key === "Enter" && button.click());
  if (value !== null) button.click();
  const text = "Fails if a metric is worse than the baseline by more than this limit.";
  const field = h("label.field", h("span", "Maximum regression (%)"), limitField);
  return ui.renderSection("Regression gate", text, h("div.actions.gate", field, button), status);
}

/** `index` is the run's index in the comparison; results refer to it as `report ${index + 1}`. */
function describeRun(runs: Run[], index: number): string {
  return `${getRunTitle(runs[index])} (${index === 0 ? "baseline" : `report ${index + 1}`})`;
}

function renderMismatch(runs: Run[], differences: FieldDifference[]): Child {
  const tables = [...Map.groupBy(differences, ({ report }) => report - 1)].map(([index, rows]) =>
    ui.renderTable(`Differences of report ${index + 1}`, rows, [
      ["Field", ({ field }) => h("code", field), "key"],
      [describeRun(runs, 0), (row) => h("code", formatFieldValue(row.baseline_value)), "text"],
      [describeRun(runs, index), (row) => h("code", formatFieldValue(row.value)), "text"],
    ])
  );
  const repeatLink = h(
    "a",
    { href: formatUrl("#/new", { from: runs[0].id }) },
    "run the baseline again",
  );
  const notice = ui.renderNotice(
    "warning",
    "These runs cannot be compared.",
    " Their workloads or loads differ, so a difference in a metric is not due to the engine alone. ",
    ["Select runs that agree in the fields below, or ", repeatLink, " on the other engine."],
  );
  return [notice, h("div.differences", tables)];
}

function renderCapacityTable(capacities: CapacityComparison[]): Child {
  return [
    ui.renderTable("Capacities", capacities, [
      ["Engine", (row) => `${row.engine} vs. ${row.baseline}`, "text"],
      ["Baseline", (row) => describeLoad(row.baseline_load)],
      ["Capacity", (row) => describeLoad(row.load)],
      ...createRatioColumns(capacities, "Range from the search bounds"),
    ]),
    h("div.footnote", ui.renderList(capacities.flatMap(({ notes }) => notes))),
  ];
}

function renderOutcome(runs: Run[], outcome: CompareOutcome): Child {
  const { reports, comparisons, capacities, notes, cost_summary } = outcome;
  const answers = reports.flatMap(({ answers = [] }, index) =>
    answers.map((answer) => [h("b", `${describeRun(runs, index)}: `), answer])
  );
  return [
    answers.length > 0 && h("div.card", h("h3", "SLO"), ui.renderList(answers)),
    cost_summary?.length
      ? h("div.card", h("h3", "Cost"), ui.renderList(cost_summary.map(formatSentence)))
      : null,
    renderSimulatedNotice({ simulated: reports.some(({ simulated }) => simulated) }),
    renderNotes({ notes: [...notes, ...describeDefinitionChanges(outcome)] }),
    ui.renderSection(
      "Comparison",
      COMPARISON_DESCRIPTION,
      capacities.length > 0 && renderCapacityTable(capacities),
      comparisons.map(renderComparisonCard),
    ),
    renderOutputCheckSection(outcome.output_checks ?? []),
  ];
}

export async function renderCompareView(
  argument: string,
  signal: AbortSignal,
  url: UrlState,
): Promise<Child> {
  const ids = argument.split(",");
  const runs = await Promise.all(
    ids.map((id) =>
      fetchJson<Run>(`v1/runs/${encodeURIComponent(id)}`, { signal }).catch((error) => {
        throw Object.assign(error, { message: `run ${id}: ${error.message}` });
      })
    ),
  );
  const table = createRunTable(
    {},
    ({ id }) => id === ids[0] ? "Report 1, baseline" : `Report ${ids.indexOf(id) + 1}`,
  );
  table.update([...new Map(runs.map((run) => [run.id, run])).values()]);
  const content = await fetchJson<CompareOutcome>("v1/compare", { body: { runs: ids }, signal })
    .then(
      (
        outcome,
      ) => [table.element, renderOutcome(runs, outcome), renderGateSection(ids, signal, url)],
      (error: RunbindError) => {
        if (isTransientError(error)) throw error;
        const cause = error.differences
          ? renderMismatch(runs, error.differences)
          : renderErrorNotice("These runs cannot be compared", error);
        return [cause, table.element];
      },
    );
  const swapLink = ids.length === 2 &&
    h("a.button", { href: formatCompareUrl(ids.toReversed()) }, "Swap baseline");
  return [ui.renderHeading("Compare runs", null, swapLink), content];
}
