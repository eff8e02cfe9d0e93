import { isObject } from "../../util/json.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import { rejectMultipleChoices, rejectRow } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { formatId, parseArray, parseRequiredLabel } from "../session_tree.ts";

function createReader({ createMap, countExcluded }: ReadContext): RowReader {
  const sessionLines = createMap<string, number>();
  return (record, line) => {
    const session_id = parseRequiredLabel(record.session_id, "session_id");
    if (sessionLines.get(session_id) !== undefined) {
      rejectRow(`repeats the session_id ${formatId(session_id)}`);
    }
    const rows = parseArray(record.payloads, "payloads").map((body, turn_index): TraceRow => {
      if (!isObject(body) || Object.keys(body).length === 0) {
        rejectRow(`payload ${turn_index + 1} must be a non-empty object`);
      }
      rejectMultipleChoices(body);
      const request_id = `${session_id}:${turn_index}`;
      return { line, request_id, session_id, turn_index, prompt: { kind: "payload", body } };
    });
    sessionLines.set(session_id, line);
    if (rows.length === 0) countExcluded("no_requests");
    return rows;
  };
}

/** AIPerf's `inputs.json`. The records are the elements of its `data` array. */
export const inputs_json: Format = {
  keyFields: ["payloads"],
  matchesRecord: (record) => Array.isArray(record.payloads),
  createReader,
};
