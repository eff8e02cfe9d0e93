import { parseCountCell, parseTimeCell } from "../csv.ts";
import { parseLabel } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";

function createReader({ countExcluded, timestamps }: ReadContext): RowReader {
  return (record, line) => {
    const output_tokens = parseCountCell(record, "Response tokens", 0);
    if (output_tokens === 0) {
      countExcluded("failed_in_trace");
      return [];
    }
    const time_ms = timestamps.read(parseTimeCell(record, "Timestamp"), "Timestamp")!;
    return [{
      line,
      session_id: parseLabel(record["Session ID"], "Session ID"),
      order: [time_ms],
      time_ms,
      input_tokens: parseCountCell(record, "Request tokens", 1),
      output_tokens,
      prompt: { kind: "lengths", isAppended: false },
    }];
  };
}

export const burstgpt: Format = {
  timeUnit: "s",
  columns: {
    required: ["Timestamp", "Request tokens", "Response tokens"],
    optional: ["Session ID"],
  },
  createReader,
};
