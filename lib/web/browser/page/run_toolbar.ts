import { hasEnded, type Run } from "../../../schema/run.ts";
import { createElement as h, setChildren } from "../ui/dom.ts";
import { createActionButton, startRun } from "./controls.ts";
import { formatUrl } from "./router.ts";
import { getRunTitle, listLabels, renderGateBadge } from "./run_badges.ts";
import { deleteRun, promptForDeletion } from "./run_deletion.ts";
import { openRunEditor } from "./run_editor.ts";
import { formatCompareUrl, formatRunUrl, formatTrendUrl, getListUrl } from "./run_links.ts";

export interface RunToolbar {
  element: HTMLElement;
  update(run: Run): void;
}

/** Creates the id, labels and actions above a run. Its buttons keep their position and focus. */
export function createRunToolbar(
  initialRun: Run,
  signal: AbortSignal,
  onEdit: (run: Run) => void,
): RunToolbar {
  let run = initialRun;
  const [status, details, trendLink] = [h("div"), h("div.chips"), h("a.button", "Trend")];
  const deleteButton = createActionButton("Delete", status, async () => {
    if (!promptForDeletion([getRunTitle(run)])) return;
    await deleteRun(run.id);
    // Back must not return to the deleted run.
    location.replace(getListUrl());
  }, "danger");
  const actions = [
    trendLink,
    run.source === "demo"
      ? createActionButton("Run again", status, () => startRun("v1/demo"))
      : h("a.button", { href: formatUrl("#/new", { from: run.id }) }, "Run again"),
    createActionButton("Edit", status, () => openRunEditor(run, signal, onEdit)),
    deleteButton,
  ];
  return {
    element: h("div", h("div.run-toolbar", details, h("div.actions", actions)), status),
    update(currentRun) {
      const { id, gate, rerun_of, verdict } = run = currentRun;
      deleteButton.disabled = !hasEnded(run);
      trendLink.hidden = verdict !== "MEASURED";
      trendLink.href = formatTrendUrl(run);
      setChildren(
        details,
        h("code.muted", id),
        listLabels(run).map((label) => h("a.chip", { href: formatUrl("#/", { label }) }, label)),
        renderGateBadge(run),
        gate?.baseline &&
          h("a", { href: formatCompareUrl([gate.baseline, id]) }, "Compare with its baseline"),
        rerun_of && h("a", { href: formatRunUrl(rerun_of) }, "Original run"),
      );
    },
  };
}
