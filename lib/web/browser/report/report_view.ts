import { describeAnswers } from "../../../analysis/answer.ts";
import { listCheckedSteps } from "../../../analysis/output_check_table.ts";
import type { RunIdentity } from "../../../reports/file_names.ts";
import { describeModels } from "../../../schema/engine_models.ts";
import type { Report } from "../../../schema/report.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { formatTimestamp } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { renderAnswers } from "./answer.ts";
import { renderComparisonSection } from "./comparison.ts";
import { renderBindingsSection, renderConfigurationSection } from "./details.ts";
import { renderCsvButton } from "./downloads.ts";
import { renderCostSection } from "./cost.ts";
import { renderFailuresSection } from "./failures.ts";
import { renderLatencySection } from "./latency.ts";
import { renderLoadSection } from "./load.ts";
import { renderLoadSelect } from "./load_select.ts";
import { renderModelsSection } from "./models.ts";
import { renderOutputCheckSection } from "./output_check.ts";
import { renderDriftSection, renderRampSection } from "./ramp.ts";
import {
  createSeries,
  groupSeriesByLoad,
  listEngineNames,
  selectInitialGroup,
  type Series,
} from "./series.ts";
import { renderSessionsSection } from "./sessions.ts";
import { type DecodedReport, renderSignatureBadge, renderSignatureSection } from "./signature.ts";
import {
  renderNotes,
  renderSimulatedNotice,
  renderSummaryCard,
  renderVerdictNotice,
} from "./summary.ts";
import { renderTailSection } from "./tail.ts";
import { renderTimelineSection } from "./timeline.ts";
import { renderTurnsSection } from "./turns.ts";

/** The sections about the steps at the selected load. */
function renderStepSections(report: Report, series: Series[]): Child {
  const hasSuccesses = series.some(({ result }) => result.requests.ok > 0);
  return [
    series.map((entry) => renderSummaryCard(report, entry)),
    renderRampSection(report, series),
    renderDriftSection(series),
    hasSuccesses && renderLatencySection(series),
    renderTailSection(series),
    renderModelsSection(series),
    hasSuccesses && renderTimelineSection(series),
    renderSessionsSection(series),
    renderTurnsSection(series),
  ];
}

/** Renders the full report, with `actions` next to its title. `run` is the stored run, if any. */
export function renderReport(
  decoded: DecodedReport,
  actions?: Child,
  run: RunIdentity = decoded.report,
): HTMLElement {
  const { report } = decoded;
  const allSeries = createSeries(report, report.results);
  const hasSteps = allSeries.length > 0;
  const answers = describeAnswers(report);
  const groups = groupSeriesByLoad(report);
  const subtitle = [
    run.name && describeModels(report),
    listEngineNames(report).join(", "),
    formatTimestamp(report.started_at),
  ];
  return h(
    "article.report",
    ui.renderHeading(run.name || describeModels(report), [
      h("span", subtitle.filter(Boolean).join(" · ")),
      renderSignatureBadge(decoded),
      report.simulated && ui.renderBadge("Simulated", "warning"),
    ], [actions, hasSteps && renderCsvButton(report, run)]),
    renderVerdictNotice(report),
    renderAnswers(report, answers),
    renderSimulatedNotice(report),
    renderComparisonSection(report, groups, answers),
    allSeries.length > 1 && renderLoadSection(report, allSeries),
    renderNotes(report),
    renderOutputCheckSection(listCheckedSteps(report.results)),
    renderCostSection(report, allSeries),
    hasSteps && ui.renderSection(
      "Step details",
      null,
      renderLoadSelect(
        "Load shown",
        groups,
        selectInitialGroup(report, groups, answers),
        ({ series }) => renderStepSections(report, series),
      ),
    ),
    hasSteps && renderFailuresSection(allSeries),
    renderConfigurationSection(report, allSeries),
    renderBindingsSection(report, allSeries),
    renderSignatureSection(decoded),
  );
}
