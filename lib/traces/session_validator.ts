import { createInputError } from "../util/error.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import { rejectRow } from "./fields.ts";
import type { ReadContext } from "./format.ts";

/**
 * Creates a check that each session has one kind of prompt, and that all sessions or none start
 * with a timestamp. `addRow` records a row that has passed all validation.
 */
export function createSessionValidator({ createMap, markUnused }: ReadContext): {
  validateRow(row: TraceRow, promptKind: string): void;
  addRow(row: TraceRow, promptKind: string): void;
} {
  const sessionKinds = createMap<string, string>();
  let isTimed: boolean | undefined;
  return {
    validateRow(row, promptKind) {
      const sessionKind = row.session_id && sessionKinds.get(row.session_id);
      if (sessionKind === promptKind) return;
      if (sessionKind) {
        rejectRow(`has ${promptKind} after ${sessionKind}; a session cannot mix prompt kinds`);
      }
      if (isTimed === undefined || isTimed === (row.time_ms !== undefined)) {
        // `delay` is relative to the previous turn, so it has no effect on a first turn.
        if (row.delay_ms) markUnused("delay (of a first turn)");
        return;
      }
      const rule = "all sessions or none must start with one";
      if (isTimed) rejectRow(`starts a session with no timestamp; ${rule}`);
      // Not skippable: one untimed first row would otherwise discard every other row.
      const message = `has a timestamp, but earlier rows have none; ${rule}`;
      throw createInputError("mixed_timing", message);
    },
    addRow(row, promptKind) {
      isTimed ??= row.time_ms !== undefined;
      if (row.session_id) sessionKinds.set(row.session_id, promptKind);
    },
  };
}
