import { createInputError } from "../util/error.ts";

/** The variable parts of a report.html. */
export interface ReportHtmlParts {
  /** The signed report. */
  json: string;
  policy: string;
  style: string;
  script: string;
}

// By part: the sequences that would close its element, or hide the closing tag, in a browser.
const FORBIDDEN_SEQUENCES: Record<keyof ReportHtmlParts, RegExp> = {
  json: /[<\0]/,
  policy: /["<>]/,
  style: /<\/style/i,
  script: /<\/?script|<!--/i,
};

// Even entries are literals and odd entries are part names. Changing a literal makes existing
// report.html files fail verification.
const TEMPLATE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>runbind report</title>
<script type="application/json" id="signed-report">{json}</script>
<style>{style}</style>
<script type="module">{script}</script>
<noscript>This report needs JavaScript to check its signature and draw its figures.</noscript>
</html>`.split(/\{(\w+)\}/);

/** The text of a report.html. */
export function embedReport(unescapedParts: ReportHtmlParts): string {
  const parts = { ...unescapedParts, json: unescapedParts.json.replaceAll("<", "\\u003c") };
  const pieces = TEMPLATE.map((piece, index) => {
    if (index % 2 === 0) return piece;
    const name = piece as keyof ReportHtmlParts;
    if (FORBIDDEN_SEQUENCES[name].test(parts[name])) {
      throw new Error(`the ${name} contains a sequence that cannot be embedded in HTML`);
    }
    return parts[name];
  });
  return `${pieces.join("")}\n`;
}

/**
 * The inverse of `embedReport`. The whole file must match `TEMPLATE`: a search for the report's
 * element could find a copy in a comment or an attribute, instead of the one that a browser reads.
 */
export function parseReportHtml(html: string): ReportHtmlParts {
  // Browsers also drop a byte-order mark and normalize CRLF to LF.
  let rest = html.trim().replaceAll("\r\n", "\n");
  const parts = {} as ReportHtmlParts;
  for (const [index, piece] of TEMPLATE.entries()) {
    if (index % 2 === 0) {
      if (!rest.startsWith(piece)) throw createTemplateError();
      rest = rest.slice(piece.length);
      continue;
    }
    const end = rest.indexOf(TEMPLATE[index + 1]);
    const part = rest.slice(0, end);
    const name = piece as keyof ReportHtmlParts;
    if (end < 0 || FORBIDDEN_SEQUENCES[name].test(part)) throw createTemplateError();
    parts[name] = part;
    rest = rest.slice(end);
  }
  if (rest) throw createTemplateError();
  return parts;
}

function createTemplateError(): Error {
  return createInputError(
    "not_a_report",
    "this HTML does not match the report.html template: its markup was edited, truncated or " +
      'rewritten by a browser\'s "Save page"; use the original file or report.json',
  );
}
