import { formatDownloadName } from "../../../reports/file_names.ts";
import type { EngineMessages } from "../../../schema/api.ts";
import { hasEnded, type Run } from "../../../schema/run.ts";
import { decodeSignedReport, renderNotVerifiedNotice } from "../report/signature.ts";
import { renderReport } from "../report/report_view.ts";
import { formatMessage } from "../ui/advice.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import { capitalizeText, formatTimestamp } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { fetchJson, sendRequest } from "./api_client.ts";
import { createActionButton, renderErrorNotice } from "./controls.ts";
import { watchRun } from "./live_run.ts";
import { retryRequest } from "./polling.ts";
import { createProgressPanel } from "./progress_panel.ts";
import { getRunTitle, renderRunBadges } from "./run_badges.ts";
import { createRunToolbar } from "./run_toolbar.ts";

const DOWNLOAD_ROUTES = {
  "report.html": "report.html",
  "report.json": "report",
  "results.jsonl": "results",
};

/** Renders the content below the toolbar. It is called again when the run changes. */
type RunRenderer = (run: Run) => Child;

function renderRunHeading(run: Run, actions?: Child): HTMLElement {
  const parts = [run.name && run.model, run.engines.join(", "), formatTimestamp(run.created_at)];
  const subtitle = parts.filter(Boolean).join(" · ");
  return ui.renderHeading(getRunTitle(run), [h("span", subtitle), renderRunBadges(run)], actions);
}

function renderRunSummary({ summary }: Run): Child {
  return summary && h(
    "div.card",
    ui.renderProperties({
      "Engines": Object.entries(summary.endpoints).map((entry) => h("div", entry.join(": "))),
      "Workload": summary.workload,
      "Load": summary.load,
    }),
  );
}

/** Downloads through `fetch`, since a link cannot send the Authorization header. */
async function downloadFile(path: string, name: string): Promise<void> {
  const href = URL.createObjectURL(await (await sendRequest(path)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function renderEngineMessages({ messages }: EngineMessages): Child {
  return messages.length > 0 && ui.renderSection(
    "Engine messages",
    "Full messages can contain trace text, so the service keeps them in memory only.",
    ui.renderTable("Engine messages", messages, [
      ["Engine", ({ engine }) => engine, "key"],
      ["Message", ({ message }) => h("code", message), "multiline"],
    ]),
  );
}

function renderRunWithoutReport(run: Run): Child {
  const reason = run.error ? formatMessage(run.error) : "The run ended without a report.";
  const title = `${capitalizeText(run.state)}. `;
  const notice = ui.renderNotice(ui.getSeverity(run.state), title, reason);
  return [renderRunHeading(run), notice, renderRunSummary(run)];
}

async function loadReportRenderer(path: string, signal: AbortSignal): Promise<RunRenderer> {
  const status = h("div");
  const createDownloadButtons = (run: Run): Child =>
    Object.entries(DOWNLOAD_ROUTES).map(([name, route]) =>
      createActionButton(
        name,
        status,
        () => downloadFile(`${path}/${route}`, formatDownloadName(run, name)),
      )
    );
  return decodeSignedReport(await fetchJson(`${path}/report`, { signal })).then(
    (decoded): RunRenderer => (run) => [
      status,
      renderReport(decoded, createDownloadButtons(run), run),
    ],
    (error): RunRenderer => (run) => [renderRunHeading(run), renderNotVerifiedNotice(error)],
  );
}

async function loadEndedRunRenderer(
  { id, verdict }: Run,
  signal: AbortSignal,
): Promise<RunRenderer> {
  const path = `v1/runs/${id}`;
  const messages = await fetchJson<EngineMessages>(`${path}/messages`, { signal });
  const renderRun = verdict ? await loadReportRenderer(path, signal) : renderRunWithoutReport;
  return (run) => [renderRun(run), renderEngineMessages(messages)];
}

export async function renderRunView(id: string, signal: AbortSignal): Promise<Child> {
  let run = await fetchJson<Run>(`v1/runs/${encodeURIComponent(id)}`, { signal });
  let renderRun: RunRenderer;
  const container = h("div");
  const showRun = (currentRun: Run): void => {
    if (signal.aborted) return;
    toolbar.update(run = currentRun);
    setChildren(container, renderRun(run));
    document.title = `${getRunTitle(run)} · runbind`;
  };
  const toolbar = createRunToolbar(run, signal, showRun);

  const followRun = async (): Promise<void> => {
    const [status, panel] = [h("div"), createProgressPanel()];
    const cancelRun = () => sendRequest(`v1/runs/${run.id}/cancel`, { method: "POST" });
    const cancelButton = createActionButton("Cancel run", status, cancelRun, "danger");
    renderRun = (
      run,
    ) => [renderRunHeading(run, cancelButton), status, panel.element, renderRunSummary(run)];
    const endedRun = await watchRun(run, panel, signal, showRun);
    // A shutdown ends the run, so its report may be available only after the restart.
    const loadRenderer = () => loadEndedRunRenderer(endedRun, signal);
    renderRun = await retryRequest(loadRenderer, signal, panel.showReconnecting);
    showRun(endedRun);
  };
  if (hasEnded(run)) {
    renderRun = await loadEndedRunRenderer(run, signal);
    showRun(run);
  } else {
    followRun().catch((error) =>
      setChildren(
        container,
        renderRunHeading(run),
        renderErrorNotice("Failed to load the run", error),
      )
    );
  }
  return [toolbar.element, container];
}
