import { getRequiredCell, parseCountCell } from "../csv.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";

function createReader({ timestamps }: ReadContext): RowReader {
  return (record, line) => {
    const image_count = record.NumImages ? parseCountCell(record, "NumImages", 0) : 0;
    // A request may consist of images alone.
    const input_tokens = parseCountCell(record, "ContextTokens", image_count > 0 ? 0 : 1);
    const output_tokens = parseCountCell(record, "GeneratedTokens", 0);
    const time_ms = timestamps.readCalendarTime(getRequiredCell(record, "TIMESTAMP"), "TIMESTAMP");
    const prompt = { kind: "lengths", isAppended: false } as const;
    const row = { line, time_ms, input_tokens, output_tokens, prompt };
    return [image_count > 0 ? { ...row, image_count } : row];
  };
}

export const azure: Format = {
  columns: { required: ["TIMESTAMP", "ContextTokens", "GeneratedTokens"], optional: ["NumImages"] },
  createReader,
};
