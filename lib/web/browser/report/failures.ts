import { createElement as h } from "../ui/dom.ts";
import { formatCount } from "../../../util/format.ts";
import { capitalizeText, formatIdentifier } from "../ui/format.ts";
import * as ui from "../ui/components.ts";
import { ENGINE_COLUMN, LOAD_COLUMN, type Series } from "./series.ts";

export function renderFailuresSection(series: Series[]): HTMLElement {
  const rows = series.flatMap((entry) =>
    entry.result.failures.map((cause) => ({ ...entry, ...cause }))
  );
  if (rows.length === 0) {
    return ui.renderSection("Failures", null, h("p.empty", "No request failed."));
  }
  const renderMessage = ({ count, message }: { count: number; message: string }): HTMLElement =>
    h("div", h("span.muted", `${formatCount(count)} × `), h("code", message));
  return ui.renderSection(
    "Failures",
    "By cause, with the most frequent messages. Requests are never retried.",
    ui.renderTable("Failures by cause", rows, [
      ENGINE_COLUMN,
      LOAD_COLUMN,
      [
        "Cause",
        (row) => capitalizeText(formatIdentifier(row.outcome).replace("http", "HTTP")),
        "text",
      ],
      ["Requests", (row) => formatCount(row.count)],
      ["Messages", (row) => row.messages.map(renderMessage), "multiline"],
    ]),
  );
}
