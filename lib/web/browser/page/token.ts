import { createElement as h } from "../ui/dom.ts";

// Session storage is scoped to the tab and, unlike a cookie, is never sent automatically.
const STORAGE_KEY = "runbind-token";

let pendingPrompt: Promise<void> | undefined;

export function getStoredToken(): string | null {
  return sessionStorage.getItem(STORAGE_KEY);
}

function showDialog(onSubmit: () => void): void {
  const wasRejected = getStoredToken() !== null;
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
    "aria-invalid": wasRejected && "true",
  });
  const submitToken = (event: Event): void => {
    event.preventDefault();
    sessionStorage.setItem(STORAGE_KEY, input.value.trim());
    dialog.remove();
    onSubmit();
  };
  const dialog = h(
    "dialog.card",
    { "aria-label": "Token", closedby: "none", close: () => dialog.showModal() },
    h(
      "form",
      { submit: submitToken },
      h("h2", "Authentication required"),
      h("p.description", "Enter the token that was configured, or printed at startup."),
      h("label.field", h("span", "Bearer token"), input),
      wasRejected && h("p.problem", { role: "alert" }, "Invalid token."),
      h("div.actions", h("button.primary", "Continue")),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Resolves when a token is stored. Concurrent callers share one dialog. */
export function promptForToken(): Promise<void> {
  return pendingPrompt ??= new Promise<void>(showDialog).finally(() => pendingPrompt = undefined);
}
