import { applyStyle, formatHeadings, formatTable, sanitizeText } from "./terminal.ts";

/** An output format. Only `escapeText` and `formatList` accept untrusted text. */
export interface Layout {
  applyStyle: typeof applyStyle;
  escapeText(text: string): string;
  formatList(lines: string[]): string;
  formatSection(title: string, headings: string[], rows: string[][], notes: string): string;
}

/** Also inserts a zero-width space where a Git host would create a link or a mention. */
function escapeMarkdown(text: string): string {
  return sanitizeText(text).replace(/[\\`*_[\]<>|~&$!]/g, "\\$&")
    .replace(/[@#]|:(?=\/\/)|www(?=\.)/gi, "$&&#8203;");
}

export const LAYOUTS: Record<"terminal" | "markdown", Layout> = {
  terminal: {
    applyStyle,
    escapeText: sanitizeText,
    formatList: (lines) => lines.map(sanitizeText).join("\n"),
    formatSection: (title, headings, rows, notes) =>
      [
        applyStyle("bold", title),
        formatTable([formatHeadings(headings), ...rows]),
        notes,
      ]
        .filter(Boolean).join("\n"),
  },
  markdown: {
    applyStyle: (style, text) => style === "red" || style === "yellow" ? `**${text}**` : text,
    escapeText: escapeMarkdown,
    formatList: (lines) => lines.map((line) => `- ${escapeMarkdown(line)}`).join("\n"),
    formatSection(title, headings, rows, notes) {
      const delimiterRow = headings.map((_, column) => column === 0 ? "---" : "---:");
      const lines = [headings, delimiterRow, ...rows].map((cells) => `| ${cells.join(" | ")} |`);
      return [`### ${title}`, lines.join("\n"), notes].filter(Boolean).join("\n\n");
    },
  },
};
