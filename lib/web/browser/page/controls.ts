import { RunbindError } from "../../../util/error.ts";
import type { JsonObject } from "../../../util/json.ts";
import { generateRandomHex, hashText } from "../../../util/random.ts";
import { formatError } from "../ui/advice.ts";
import { createElement as h, setChildren } from "../ui/dom.ts";
import * as ui from "../ui/components.ts";
import { fetchJson } from "./api_client.ts";

const SUBMISSION_KEY = "runbind-submission";
const RETRY_DELAY_MS = 500;

export function renderErrorNotice(title: string, error: unknown): HTMLElement {
  return ui.renderNotice("error", `${title}.`, ` ${formatError(error)}`);
}

/** Creates a button that ignores clicks while `handler` runs, and renders its error in `status`. */
export function createActionButton(
  label: string,
  status: HTMLElement,
  handler: () => Promise<unknown> | void,
  className?: "danger",
): HTMLButtonElement {
  const onButtonClick = async ({ detail: clickCount }: MouseEvent): Promise<void> => {
    // The `disabled` attribute would remove the keyboard focus. The second click of a double click
    // may hit a button of the next view.
    if (button.ariaBusy || clickCount > 1) return;
    button.ariaBusy = "true";
    setChildren(status);
    try {
      await handler();
    } catch (error) {
      setChildren(status, renderErrorNotice("Request failed", error));
    }
    button.ariaBusy = null;
  };
  const button = h("button", { type: "button", class: className, click: onButtonClick }, label);
  return button;
}

/**
 * Submits a run and opens it. Until the service has responded, the same request has the same
 * `Idempotency-Key`, even after a reload, so a retry cannot start a second run.
 */
export async function startRun(path: string, body?: JsonObject): Promise<void> {
  const prefix = sessionStorage.getItem(SUBMISSION_KEY) ?? generateRandomHex(16);
  sessionStorage.setItem(SUBMISSION_KEY, prefix);
  const { api_keys: _keys, headers: _headers, secrets: _secrets, ...publicFields } = body ?? {};
  const key = `${prefix}-${hashText(0, JSON.stringify(publicFields))}`;
  const options = { method: "POST", body, headers: { "Idempotency-Key": key } };
  const submit = () => fetchJson<{ id: string }>(path, options);
  const { id } = await submit().catch(async (error) => {
    if (error instanceof RunbindError && error.code !== "unreachable") throw error;
    await waitMs(RETRY_DELAY_MS);
    return submit();
  });
  sessionStorage.removeItem(SUBMISSION_KEY);
  location.hash = `#/runs/${id}`;
}

export function waitMs(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

export type FileHandler = (file: File, ...otherFiles: File[]) => void;

export function handleFileDrop(event: DragEvent, onFiles: FileHandler): void {
  const [file, ...otherFiles] = event.dataTransfer?.files ?? [];
  const field = event.target as HTMLInputElement;
  if (!file) return;
  event.preventDefault();
  event.stopPropagation();
  if (field.type !== "file") return onFiles(file, ...otherFiles);
  // A file dropped on a file input becomes the value of that input.
  field.files = event.dataTransfer!.files;
  for (const type of ["input", "change"]) field.dispatchEvent(new Event(type));
}

/** Handles files dropped anywhere on the page until `signal` is aborted. */
export function captureFileDrops(signal: AbortSignal, onFiles: FileHandler): void {
  document.addEventListener("drop", (event) => handleFileDrop(event, onFiles), { signal });
}

export function createDropZone(
  title: string,
  hint: string,
  onFiles: FileHandler,
  { multiple = false } = {},
): HTMLElement {
  const onInputChange = (): void => {
    const [file, ...otherFiles] = input.files ?? [];
    if (file) onFiles(file, ...otherFiles);
    // Resetting the value makes a second selection of the same file fire `change`.
    input.value = "";
  };
  const input = h("input", { type: "file", multiple, change: onInputChange });
  return h("label.drop-zone", h("strong", title), h("span.muted", hint), input);
}
