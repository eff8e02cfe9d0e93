import { formatCountWithNoun } from "../../../util/format.ts";
import { decodeSignedReport, renderNotVerifiedNotice } from "../report/signature.ts";
import { renderReport } from "../report/report_view.ts";
import { FIELD_LABELS } from "../ui/advice.ts";
import { type Child, createElement as h, setChildren } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";
import { captureFileDrops, createDropZone } from "./controls.ts";
import { createSignalSequence } from "./polling.ts";
import { checkInputs, type Outcome, type OutcomeStatus } from "./verify_checks.ts";
import {
  parseKeyInput,
  parseSignedReport,
  readVerifyInput,
  type VerifyInput,
} from "./verify_inputs.ts";

/** From the worst to the best. The heading has the worst status of any input. */
const STATUSES: Record<OutcomeStatus, [label: string, severity: ui.Severity]> = {
  failed: ["Not verified", "error"],
  unchecked: ["Not checked", "warning"],
  unsigned: ["Consistent, but not signed", "warning"],
  verified: ["Verified", "success"],
  used: ["Used", "info"],
};

let pendingFiles: File[] = [];

/** Opens the verify view with files that were dropped on another view. */
export function openVerifyView(...files: File[]): void {
  pendingFiles = files;
  location.hash = "#/verify";
}

function renderOverallNotice(outcomes: Outcome[]): HTMLElement {
  const groups = Map.groupBy(outcomes, ({ status }) => status);
  const worstStatus = (Object.keys(STATUSES) as OutcomeStatus[]).find((key) => groups.has(key))!;
  const [label, severity] = STATUSES[worstStatus];
  const reports = outcomes.filter(({ input }) => input.kind === "report");
  const verified = reports.filter(({ status }) => status === "verified");
  const countText = `${verified.length} of ${
    formatCountWithNoun(reports.length, "report")
  } verified.`;
  const causeNames = groups.get(worstStatus)!.map(({ input }) => input.name).join(", ");
  const details = worstStatus === "verified"
    ? verified[0].verification!.meaning
    : `See ${causeNames} below.`;
  return ui.renderNotice(
    severity,
    `${label}.`,
    reports.length > 1 && ` ${countText}`,
    ` ${details}`,
  );
}

function renderOutcome({ input, status, message, verification }: Outcome, action: Child): Child {
  const verdict = verification?.verdict.state;
  const fingerprint = verification?.key_fingerprint;
  return h(
    "li",
    h(
      "div.actions",
      h("strong", input.name),
      ui.renderBadge(...STATUSES[status]),
      verdict && verdict !== "MEASURED" && ui.renderBadge(verdict),
      action,
    ),
    h("p", message),
    verification && ui.renderProperties({
      "Checks passed": verification.checks.join(", "),
      "Key fingerprint": fingerprint && h("code", fingerprint),
    }),
  );
}

async function renderVerifiedReport(file: File): Promise<Child> {
  try {
    return renderReport(await decodeSignedReport(parseSignedReport(await file.text())));
  } catch (error) {
    return renderNotVerifiedNotice(error);
  }
}

/** A single report is rendered at once; one of several is rendered on request. */
async function renderOutcomes(outcomes: Outcome[]): Promise<Child> {
  const hasOneReport = outcomes.filter(({ input }) => input.kind === "report").length === 1;
  const getVerifiedFile = ({ input, status }: Outcome): File | false =>
    input.kind === "report" && status === "verified" && input.file;
  const onlyFile = hasOneReport && getVerifiedFile(outcomes[0]);
  let reportContainer = h("div", onlyFile && await renderVerifiedReport(onlyFile));
  const showReport = async (file: File): Promise<void> => {
    const container = h("div", { tabindex: -1 });
    reportContainer.replaceWith(reportContainer = container);
    setChildren(container, h("p.footnote", file.name), await renderVerifiedReport(file)).focus();
  };
  const items = outcomes.map((outcome) => {
    const file = !hasOneReport && getVerifiedFile(outcome);
    const button = file && h("button.link", { click: () => showReport(file) }, "Show report");
    return renderOutcome(outcome, button);
  });
  return [
    h("div", { role: "status" }, renderOverallNotice(outcomes)),
    h("ul.card.outcomes", { "aria-label": "Result of each file" }, items),
    reportContainer,
  ];
}

export function renderVerifyView(_argument: string, signal: AbortSignal): Child {
  let fileInputs: VerifyInput[] = [];
  const createCheckSignal = createSignalSequence(signal);
  /** Serializes changes to `fileInputs`, so that a large file cannot overtake a later one. */
  let pendingUpdate = Promise.resolve();
  const outcome = h("div");

  /** Discards the displayed result, applies `update`, and checks the resulting inputs. */
  const checkAfter = async (update?: () => void | Promise<void>): Promise<void> => {
    const checkSignal = createCheckSignal();
    setChildren(outcome, h("p.empty", "Checking…"));
    await (pendingUpdate = pendingUpdate.then(update));
    const keyInputs = keyField.value.trim()
      ? [parseKeyInput("the pasted key", keyField.value)]
      : [];
    const outcomes = await checkInputs([...fileInputs, ...keyInputs], checkSignal);
    const content = outcomes.length > 0 && !checkSignal.aborted && await renderOutcomes(outcomes);
    if (checkSignal.aborted) return;
    setChildren(outcome, content);
    clearButton.hidden = outcomes.length === 0;
  };
  const clearInputs = (): void => {
    fileInputs = [];
    keyField.value = "";
  };
  const addFiles = (...files: File[]): Promise<void> => {
    const previousKeyText = keyField.value;
    return checkAfter(async () => {
      const added = await Promise.all(files.map(readVerifyInput));
      const isCheckable = ({ kind }: VerifyInput) => kind === "report" || kind === "unreadable";
      if (added.some(isCheckable) && fileInputs.some(isCheckable)) {
        fileInputs = [];
        // A key that was pasted while the files were being read belongs to them.
        if (keyField.value === previousKeyText) keyField.value = "";
      }
      const addedKinds = new Set(added.map(({ kind }) => kind));
      // With one report, a key or results file is a correction of the previous one.
      const hasOneReport = fileInputs.filter(({ kind }) => kind === "report").length === 1;
      const keptInputs = fileInputs.filter(({ kind }) => !hasOneReport || !addedKinds.has(kind));
      fileInputs = [...keptInputs, ...added];
    });
  };
  const keyField = h("textarea", {
    rows: 4,
    spellcheck: "false",
    placeholder: "-----BEGIN PUBLIC KEY-----",
    input: () => checkAfter(),
  });
  const clearButton = h("button", { hidden: true, click: () => checkAfter(clearInputs) }, "Clear");
  captureFileDrops(signal, addFiles);
  if (pendingFiles.length > 0) addFiles(...pendingFiles.splice(0));

  const hint = "or drop them anywhere: report.json, report.html, results.jsonl and public keys";
  const subtitle = "Checks signatures and bindings and, with results.jsonl, every metric. " +
    "Nothing is stored.";
  return [
    ui.renderHeading("Verify reports", subtitle, clearButton),
    h(
      "div.card.columns.verify-inputs",
      createDropZone("Choose files", hint, addFiles, { multiple: true }),
      h("label.field", h("span", `${FIELD_LABELS.trusted_key}, if signed elsewhere`), keyField),
    ),
    h(
      "p.footnote",
      "A key or results file is added to the current check. A report starts a new one.",
    ),
    outcome,
  ];
}
