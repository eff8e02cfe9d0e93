import * as ui from "../ui/components.ts";
import { type Child, createElement as h } from "../ui/dom.ts";
import { captureFileDrops, createActionButton, startRun } from "./controls.ts";
import { createFormActions } from "./form/form_actions.ts";
import { loadFormValues, saveFormOnChange } from "./form/form_persistence.ts";
import { FormStore } from "./form/form_values.ts";
import { createRunForm } from "./form/run_form.ts";
import type { UrlState } from "./router.ts";

export async function renderNewRunView(
  _argument: string,
  signal: AbortSignal,
  url: UrlState,
): Promise<Child> {
  const store = new FormStore(await loadFormValues(url));
  const runForm = await createRunForm(store, signal);
  const { status, checkButton, buttons } = createFormActions(store, runForm, signal);
  runForm.engineActions.prepend(checkButton);
  const form = h(
    "form.run-form",
    { novalidate: true, submit: (event: Event) => event.preventDefault() },
    runForm.sections,
    h("div.form-footer", status, h("div.actions", buttons)),
  );
  saveFormOnChange(store, form, url, signal);
  captureFileDrops(signal, runForm.uploadTrace);

  const demoStatus = h("div");
  const demoButton = createActionButton("Run the demo", demoStatus, () => startRun("v1/demo"));
  const subtitle = "The page's URL holds these settings, without keys or headers.";
  // Any query replaces the last form, and the navigation lets Back undo the reset.
  const resetLink = h("a.button", { href: "#/new?reset" }, "Reset form");
  return [ui.renderHeading("New run", subtitle, [resetLink, demoButton]), demoStatus, form];
}
