import type { TraceRow } from "../../schema/trace_row.ts";
import { DEFAULT_OUTPUT_TOKENS, rejectRow } from "../fields.ts";
import type { Format } from "../format.ts";

/** Control characters other than whitespace, which indicate binary data or UTF-16. */
const BINARY_CHARACTER = /[^\P{Cc}\s]/u;

/** What a file is, if any of its leading lines matches. */
const LINE_PATTERNS: [RegExp, string][] = [
  [BINARY_CHARACTER, "binary data"],
  [/^\s*([{}]|\[\s*(["'{[\]]|[-\d.]+\s*,|$)|"[^"]*"\s*:|```)/, "JSON"],
  [/^\s*<(!doctype|html|\?xml)/i, "HTML or XML"],
];

/** What a file is, if most of its leading lines match. A single prompt may. */
const MAJORITY_PATTERNS: [RegExp, string][] = [
  [/"\s*:.*[}\]],?\s*$/, "JSON"],
  [/^\s*([\w.~:%-]*[/\\][!-~]*|[\w-]+\.(jsonl?|csv|txt|parquet)(\.gz)?)\s*$/, "a path or a URL"],
  [/^\W?\d{4}[-/]\d\d?[-/]\d|^.{0,64}\d[ T:]\d\d:\d\d:\d\d\b/, "a log with no header"],
  [/^[\w.]+=("[^"]*"|\S*) [\w.]+=\S|^\W?(TRACE|DEBUG|INFO|WARN(ING)?|ERROR)\b/, "a text log"],
  [/^\s*(- )?[a-z_]+:( |\s*$)/, "YAML"],
  [/^\P{L}*$|^"?[\d.]+"?[,;\t|]|[,;\t|]\d+[,;\t|]\d+\s*$|\t.*\t|","/u, "a table with no header"],
];

/** Returns what `lines` appear to be, or undefined if they may be prompts. */
export function classifyLines(lines: string[]): string | undefined {
  // Bounds the backtracking of the patterns.
  const starts = lines.map((line) => line.slice(0, 2000));
  const countMatches = (pattern: RegExp): number =>
    starts.filter((line) => pattern.test(line)).length;
  return (LINE_PATTERNS.find(([pattern]) => countMatches(pattern) > 0) ??
    MAJORITY_PATTERNS.find(([pattern]) => 2 * countMatches(pattern) > lines.length))?.[1];
}

/** One prompt per line, or per string of a JSON array. */
export const text: Format = {
  createReader: () => (record, line) =>
    (record.prompts as string[]).flatMap((text, index): TraceRow[] => {
      if (BINARY_CHARACTER.test(text)) rejectRow("has control characters; save it as UTF-8 text");
      if (text.trim() === "") return [];
      const prompt = { kind: "text", text } as const;
      return [{ line: line + index, output_tokens: DEFAULT_OUTPUT_TOKENS, prompt }];
    }),
};
