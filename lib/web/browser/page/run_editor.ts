import type { Run } from "../../../schema/run.ts";
import { MAX_NAME_LENGTH, type RunPatch, splitLabel } from "../../../schema/run_metadata.ts";
import { createInputError } from "../../../util/error.ts";
import { formatError } from "../ui/advice.ts";
import { createElement as h, setChildren } from "../ui/dom.ts";
import { fetchJson } from "./api_client.ts";
import { splitPairs } from "./form/field_codecs.ts";
import { listLabels } from "./run_badges.ts";

/** Returns a merge patch of only the changed labels, which preserves edits made elsewhere. */
function createLabelPatch(run: Run, text: string): RunPatch["labels"] {
  const [previous, previousLines] = [run.labels, listLabels(run)];
  // An edited line may use the run form's notation. A stored value may contain a comma.
  const lines = text.split("\n").filter((line) => line.trim())
    .flatMap((line) => previousLines.includes(line) ? line : splitPairs(line));
  const labels = new Map<string, string | null>();
  for (const line of lines) {
    const [key, value] = splitLabel(line).map((part) => part?.trim());
    if (!key || !value) {
      throw createInputError("invalid_label", `the label "${line}" must be KEY=VALUE`);
    }
    if (labels.has(key)) throw createInputError("invalid_label", `the label "${key}" occurs twice`);
    labels.set(key, value);
  }
  for (const key of Object.keys(previous)) if (!labels.has(key)) labels.set(key, null);
  return Object.fromEntries([...labels].filter(([key, value]) => previous[key] !== value));
}

/** Opens a dialog for a run's name and labels. It closes when `signal` is aborted. */
export function openRunEditor(run: Run, signal: AbortSignal, onSave: (run: Run) => void): void {
  const nameField = h("input", { value: run.name ?? "", maxlength: MAX_NAME_LENGTH });
  const labelsField = h(
    "textarea",
    { rows: 5, spellcheck: "false", placeholder: "branch=main\ngpu=H100" },
    listLabels(run).join("\n"),
  );
  const acceptedField = h("input", { id: "accepted", type: "checkbox", checked: run.accepted });
  const problem = h("p.problem", { role: "alert" });

  const saveChanges = async (event: Event): Promise<void> => {
    event.preventDefault();
    const name = nameField.value.trim() || null;
    try {
      const body: RunPatch = {
        name: name === run.name ? undefined : name,
        labels: createLabelPatch(run, labelsField.value),
        accepted: acceptedField.checked === run.accepted ? undefined : acceptedField.checked,
      };
      const savedRun = await fetchJson<Run>(`v1/runs/${run.id}`, { method: "PATCH", body });
      dialog.close();
      onSave(savedRun);
    } catch (error) {
      setChildren(problem, formatError(error));
    }
  };
  const dialog = h(
    "dialog.card",
    { "aria-label": "Edit run", close: () => dialog.remove() },
    h(
      "form",
      { submit: saveChanges },
      h("h2", "Edit run"),
      h("p.description", "The name and labels are not part of the signed report."),
      h("label.field", h("span", "Name"), nameField),
      h("label.field", h("span", "Labels, one KEY=VALUE per line"), labelsField),
      run.gate && h(
        "div.field.check",
        h("label", { for: acceptedField.id }, "Accept as a baseline, whatever its gate's status"),
        acceptedField,
      ),
      problem,
      h(
        "div.actions",
        h("button.primary", "Save"),
        h("button", { type: "button", click: () => dialog.close() }, "Cancel"),
      ),
    ),
  );
  signal.addEventListener("abort", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}
