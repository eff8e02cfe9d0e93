// The requests that the form's buttons send. A response is discarded if the form has since changed.
import type { EngineChecks } from "../../../../schema/engine_check.ts";
import type { PreflightSummary } from "../../../../schema/preflight.ts";
import { RunbindError } from "../../../../util/error.ts";
import { renderAdvice } from "../../ui/advice.ts";
import * as ui from "../../ui/components.ts";
import { type Child, createElement as h, setChildren } from "../../ui/dom.ts";
import { fetchJson } from "../api_client.ts";
import { createActionButton, startRun } from "../controls.ts";
import { formatCurlCommand } from "../curl_command.ts";
import { getStoredToken } from "../token.ts";
import { buildRequest, type RunRequestBody } from "./build_request.ts";
import { BLANK_MODEL_MESSAGE, createProblemDisplay, MODEL_KEY } from "./form_problems.ts";
import { isWithheld } from "./form_url.ts";
import { type FormStore, getText } from "./form_values.ts";
import { renderPreflightNotice } from "./preflight_notice.ts";
import type { RunForm } from "./run_form.ts";

/** Ends an action whose form values are outdated. */
class OutdatedError extends Error {}

function hasModelId({ body, manifest }: ReturnType<typeof buildRequest>): boolean {
  return body.manifest !== manifest || "model_id" in (manifest.subject as object);
}

async function copyCurlCommand(body: RunRequestBody): Promise<Child> {
  const url = new URL("v1/runs?wait=true", location.href).href;
  const command = formatCurlCommand(url, body, getStoredToken() !== null);
  // The Clipboard API is unavailable over plain HTTP, and its permission can be denied.
  const isCopied = await navigator.clipboard?.writeText(command).then(() => true, () => false);
  return ui.renderNotice(
    "info",
    isCopied ? "Copied." : "Copy this command.",
    " It starts the run and prints the signed report.",
    body.api_keys && " Replace KEY with each engine's API key.",
    (body.headers || body.secrets) && " Replace VALUE with each header's or secret's value.",
    Boolean(body.tokenizer) && " Add the tokenizer's files to the body.",
    h("pre", { tabindex: 0 }, command),
  );
}

export function createFormActions(store: FormStore, form: RunForm, signal: AbortSignal) {
  const display = createProblemDisplay(store, form);
  const status = h("div", { "aria-live": "polite" });
  store.subscribe(() => setChildren(status));
  let actionCount = 0;

  const sendFormRequest = async <Result>(path: string, body: object): Promise<Result> => {
    const [{ values }, actionIndex] = [store, actionCount];
    const [outcome] = await Promise.allSettled([fetchJson<Result>(path, { body, signal })]);
    if (values !== store.values || actionIndex !== actionCount) throw new OutdatedError();
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  };
  const renderFailure = (title: string, ...details: Child[]): Child => {
    const invalid = document.querySelector<HTMLElement>("form [aria-invalid]");
    return ui.renderNotice("error", title, invalid && " See the marked fields.", details);
  };

  /** Returns a notice unless every engine passes. A blank model is taken from the first engine. */
  const checkEngines = async (): Promise<Child> => {
    setChildren(status, h("p.muted", "Checking the engines…"));
    const request = buildRequest(store.values);
    const hasModel = hasModelId(request);
    // With no warm-up, the check only lists the models.
    const listingValues = { ...store.values, [MODEL_KEY]: "?", "workload.warmup": "0" };
    const checkBody = hasModel ? request.body : buildRequest(listingValues).body;
    const checks = Object.entries(
      (await sendFormRequest<EngineChecks>("v1/check", checkBody)).engines,
    );
    const hasFailed = checks.some(([, { state }]) => state === "failed");
    const { models } = checks[0][1].claims;
    if (!hasModel && models.length === 1) {
      store.update({ [MODEL_KEY]: models[0] });
      return checkEngines();
    }
    if (!hasModel && !hasFailed) {
      display.showModelChoice(models);
      return renderFailure("Invalid input.");
    }
    for (const [name, check] of checks) display.showEngineCheck(name, check);
    const skipButton = hasModel && createButton("Start anyway", submitRun);
    if (skipButton) skipButton.className = "small";
    return hasFailed && renderFailure("The engine check failed.", skipButton);
  };
  const submitRun = (): Promise<void> => startRun("v1/runs", buildRequest(store.values).body);

  /** Validates the syntax of the fields, performs `action`, and displays its outcome. */
  const performAction = async (action: () => Promise<Child | void>): Promise<void> => {
    const actionIndex = ++actionCount;
    display.clear();
    const { problems } = buildRequest(store.values);
    display.showProblems(problems);
    try {
      setChildren(
        status,
        problems.length > 0 ? renderFailure("Invalid input.") : await action() ?? null,
      );
    } catch (error) {
      if (signal.aborted || actionIndex !== actionCount) return;
      if (error instanceof OutdatedError) {
        return void setChildren(status, h("p.muted", "Stopped, because the form has changed."));
      }
      if (!(error instanceof RunbindError) || error.kind === "busy") throw error;
      const messages = ui.renderList(display.showError(error));
      const advice = error.problems.length > 0 && renderAdvice(error.advice);
      setChildren(status, renderFailure("Invalid input.", messages, advice));
    }
    const invalid = document.querySelector<HTMLElement>("form [aria-invalid]");
    invalid?.focus();
    invalid?.scrollIntoView({ block: "center" });
  };
  const createButton = (label: string, action: () => Promise<Child | void>) =>
    createActionButton(label, status, () => performAction(action));

  const runPreflight = async (): Promise<Child> => {
    const { body } = buildRequest(store.values);
    setChildren(status, h("p.muted", "Planning the run…"));
    const summary = await sendFormRequest<PreflightSummary>("v1/preflight", body);
    const manifest = typeof body.manifest === "string" ? JSON.parse(body.manifest) : body.manifest;
    return renderPreflightNotice(summary, manifest.workload.salt !== undefined);
  };
  const copyWithoutCredentials = async (): Promise<Child> => {
    const message = "Remove the credential, or replace it with {secret:NAME}.";
    const problems = [...form.views.values()]
      .filter(({ field, element }) =>
        !element.hidden && !field.isPrivate && isWithheld(field, getText(store.values, field.key))
      )
      .map(({ field: { key } }) => ({ key, message }));
    const request = buildRequest(store.values);
    if (!hasModelId(request)) problems.push({ key: MODEL_KEY, message: BLANK_MODEL_MESSAGE });
    display.showProblems(problems);
    if (problems.length > 0) return renderFailure("Invalid input.");
    return await copyCurlCommand(request.body);
  };
  const startButton = createButton("Start run", async () => {
    const failure = await checkEngines();
    if (failure || signal.aborted) return failure;
    setChildren(status, h("p.muted", "Planning the run…"));
    await submitRun();
  });
  startButton.className = "primary";
  startButton.type = "submit";

  // A syntax error is shown as soon as its field is left.
  document.addEventListener("change", ({ target }) => {
    const { problems } = buildRequest({ ...store.values, tokenizer: "" });
    const isEdited = ({ key }: { key: string }) => form.views.get(key)?.control === target;
    display.showProblems(problems.filter(isEdited));
  }, { signal });

  return {
    status,
    checkButton: createButton("Check engines", checkEngines),
    buttons: [
      startButton,
      createButton("Preflight", runPreflight),
      createButton("Copy as curl", copyWithoutCredentials),
    ],
  };
}
