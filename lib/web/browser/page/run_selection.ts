import { MAX_COMPARED_REPORTS } from "../../../schema/api.ts";
import type { Run } from "../../../schema/run.ts";
import { formatCountWithNoun } from "../../../util/format.ts";
import { formatError } from "../ui/advice.ts";
import { createElement as h, setChildren } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";
import { createActionButton } from "./controls.ts";
import { deleteRun, promptForDeletion } from "./run_deletion.ts";
import { getRunTitle } from "./run_badges.ts";
import { formatCompareUrl } from "./run_links.ts";

export interface SelectionBar {
  element: HTMLElement;
  /** Displays the selection. `runs` are the rows on screen; selected runs may be on other pages. */
  update(runs: Run[]): void;
}

/** Creates the actions on `selectedIds`, which it modifies. It is hidden without a selection. */
export function createSelectionBar(
  selectedIds: Set<string>,
  onSelectionChange: () => void,
  onDelete: () => Promise<void>,
): SelectionBar {
  const selectedRuns = new Map<string, Run>();
  const [status, countText, hint] = [h("div"), h("strong"), h("span.footnote")];
  const getTitle = (id: string): string =>
    selectedRuns.has(id) ? getRunTitle(selectedRuns.get(id)!) : id;

  /** Returns why the selection cannot be compared, or undefined if it can. */
  const findCompareProblem = (): string | undefined => {
    const ids = [...selectedIds];
    const unmeasuredId = ids.find((id) =>
      selectedRuns.has(id) && selectedRuns.get(id)!.verdict !== "MEASURED"
    );
    if (unmeasuredId) return `${getTitle(unmeasuredId)} is not MEASURED, so it cannot be compared.`;
    if (ids.length < 2) return "Select another run to compare with this one.";
    if (ids.length > MAX_COMPARED_REPORTS) {
      return `Compare takes ${MAX_COMPARED_REPORTS} runs at most.`;
    }
  };
  const deleteSelectedRuns = async (): Promise<void> => {
    const ids = [...selectedIds];
    if (!promptForDeletion(ids.map(getTitle))) return;
    const failures: string[] = [];
    for (const id of ids) {
      await deleteRun(id).then(
        () => selectedIds.delete(id),
        (error) => failures.push(`${getTitle(id)}: ${formatError(error)}`),
      );
    }
    const title = `${formatCountWithNoun(failures.length, "run")} not deleted.`;
    setChildren(
      status,
      failures.length > 0 && ui.renderNotice("error", title, ui.renderList(failures)),
    );
    await onDelete();
  };

  const compareButton = createActionButton("Compare", status, () => {
    location.hash = formatCompareUrl(selectedIds);
  });
  compareButton.classList.add("primary");
  const buttons = [
    compareButton,
    createActionButton("Delete", status, deleteSelectedRuns, "danger"),
    createActionButton("Deselect", status, () => {
      selectedIds.clear();
      onSelectionChange();
    }),
  ];
  const element = h(
    "div.card.selection-bar",
    h("div.actions", countText, hint, h("div.actions", buttons)),
    status,
  );
  return {
    element,
    update(runs) {
      for (const run of runs) if (selectedIds.has(run.id)) selectedRuns.set(run.id, run);
      const [baselineId] = selectedIds;
      const hiddenCount = selectedIds.difference(new Set(runs.map(({ id }) => id))).size;
      const problem = findCompareProblem();
      element.hidden = selectedIds.size === 0;
      compareButton.disabled = problem !== undefined;
      const hiddenText = hiddenCount > 0 && ` (${hiddenCount} not shown)`;
      setChildren(countText, `${selectedIds.size} selected`, hiddenText);
      setChildren(hint, problem ?? `The baseline is the first selected: ${getTitle(baselineId)}.`);
    },
  };
}
