import { SpillColumn } from "../util/spill_column.ts";
import { SpillMap } from "../util/spill_map.ts";
import { appendsToHistory, type HashId, type TraceRow } from "../schema/trace_row.ts";
import { parseId } from "./fields.ts";

/** The numeric fields of one request. NaN means unknown. */
export interface SessionTurn {
  /** The 0-based position among the rows added to the grouper. */
  rowIndex: number;
  line: number;
  turn_index: number;
  /** The row's timestamp, unadjusted. */
  time_ms: number;
  /**
   * In integer microseconds, so that comparisons with a bound are exact. It is at least the
   * previous turn's time, plus `delay_ms` if the row has no timestamp.
   */
  time_us: number;
  input_tokens: number;
  output_tokens: number;
  /** Whether the prompt follows the session's earlier turns and their replies. */
  appendsToHistory: boolean;
  isRecorded: boolean;
  /** The offset of the row's hash ids in the caller's `HashIdStore`. */
  hashIdsOffset: number;
  /** Only in a session tree. */
  node?: TurnNode;
}

export interface TurnNode {
  isChild: boolean;
  /** The turn that this one continues. */
  previous?: SessionTurn;
  /** The earlier turns, and their tokens with replies, that precede this row's prompt. */
  historyTurnCount: number;
  historyTokens: number;
}

export interface Session {
  /** Undefined for a row with no `session_id`. */
  id?: HashId;
  /** The first row in file order, which may not be the first turn. */
  firstRow: SessionTurn;
  turnCount: number;
  /** In turn order. It can be iterated repeatedly, but only during `onSession`. */
  turns: Iterable<SessionTurn>;
}

/** The offsets of a stored row's fields. `PREVIOUS` is the offset of its session's previous row. */
const PREVIOUS = 0, ROW_INDEX = 1, LINE = 2, TURN_INDEX = 3, TIME = 4, DELAY = 5, INPUT = 6;
const OUTPUT = 7, HASH_IDS = 8, FLAGS = 9, ORDER = 10;
/** A row of a session tree has `TreeNode.previous` instead of the `order` keys. */
const TREE_PREVIOUS = ORDER;
const ORDER_KEY_COUNT = 3;
const APPENDS_FLAG = 1, RECORDED_FLAG = 2, ORDERED_FLAG = 4, TREE_FLAG = 8, CHILD_FLAG = 16;

/** Returns the turn that `turn` continues. In a linear session, that is `precedingTurn`. */
export function getPreviousTurn(
  turn: SessionTurn,
  precedingTurn?: SessionTurn,
): SessionTurn | undefined {
  return turn.node ? turn.node.previous : precedingTurn;
}

/** The tokens of a turn's prompt that were neither in the previous prompt nor in its reply. */
export function countAppendedTokens(previous: SessionTurn, turn: SessionTurn): number {
  if (turn.appendsToHistory) return turn.input_tokens;
  return turn.input_tokens - (previous.input_tokens + previous.output_tokens);
}

/**
 * Groups rows into sessions in bounded memory, in any file order. `onSession` is called by `add`
 * for a row with no `session_id`, and by `finish` for all other sessions.
 */
export class SessionGrouper {
  rowCount = 0;
  readonly #rows: SpillColumn;
  readonly #lastOffsets: SpillMap<HashId, number>;

  constructor(private readonly onSession: (session: Session) => void, maxMemoryBytes = 32 << 20) {
    this.#rows = new SpillColumn(maxMemoryBytes);
    this.#lastOffsets = new SpillMap(maxMemoryBytes / 2);
  }

  /** Returns whether the row is the first of its session in the file. */
  add(
    row: TraceRow,
    input_tokens = row.input_tokens ?? NaN,
    output_tokens = row.output_tokens ?? NaN,
    hashIdsOffset = NaN,
  ): boolean {
    const { session_id, line, turn_index = 0, time_ms = NaN, prompt, order, node } = row;
    const rowIndex = this.rowCount++;
    const appends = appendsToHistory(prompt);
    const isRecorded = prompt.kind !== "lengths";
    if (session_id === undefined) {
      const firstRow: SessionTurn = {
        rowIndex,
        line,
        turn_index,
        time_ms,
        time_us: Math.round((time_ms || 0) * 1000),
        input_tokens,
        output_tokens,
        appendsToHistory: appends,
        isRecorded,
        hashIdsOffset,
      };
      this.onSession({ id: undefined, firstRow, turnCount: 1, turns: [firstRow] });
      return true;
    }

    // Most ids are decimal integers, which use much less memory as numbers.
    const id = parseId(session_id, "session_id");
    const previousOffset = this.#lastOffsets.get(id) ?? -1;
    this.#lastOffsets.set(id, this.#rows.length);
    const flags = (appends ? APPENDS_FLAG : 0) | (isRecorded ? RECORDED_FLAG : 0) |
      (order ? ORDERED_FLAG : 0) | (node ? TREE_FLAG : 0) | (node?.is_child ? CHILD_FLAG : 0);
    const rows = this.#rows;
    // In the order of the field offsets.
    rows.push(previousOffset);
    rows.push(rowIndex);
    rows.push(line);
    rows.push(turn_index);
    rows.push(time_ms);
    rows.push(row.delay_ms ?? 0);
    rows.push(input_tokens);
    rows.push(output_tokens);
    rows.push(hashIdsOffset);
    rows.push(flags);
    for (let key = 0; order && key < ORDER_KEY_COUNT; key++) rows.push(order[key] ?? 0);
    if (node) rows.push(node.previous ?? NaN);
    return previousOffset < 0;
  }

  finish(): void {
    const rows = this.#rows;
    const compareOrder = (a: number, b: number): number => {
      for (let field = ORDER; field < ORDER + ORDER_KEY_COUNT; field++) {
        const difference = rows.at(a + field) - rows.at(b + field);
        if (difference) return difference;
      }
      return 0;
    };
    this.#lastOffsets.forEach((lastOffset, id) => {
      const offsets: number[] = [];
      for (let offset = lastOffset; offset >= 0; offset = rows.at(offset + PREVIOUS)) {
        offsets.push(offset);
      }
      const turnCount = offsets.reverse().length;
      if (rows.at(lastOffset + FLAGS) & TREE_FLAG) {
        const turns = this.#readTree(offsets);
        return this.onSession({ id, firstRow: turns[0], turnCount, turns });
      }
      const firstRow = this.#readTurn(offsets[0]);
      if (turnCount > 1 && rows.at(lastOffset + FLAGS) & ORDERED_FLAG) offsets.sort(compareOrder);
      const turns = turnCount === 1
        ? [firstRow]
        : { [Symbol.iterator]: () => this.#readTurns(offsets) };
      this.onSession({ id, firstRow, turnCount, turns });
    });
    this[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.#rows[Symbol.dispose]();
    this.#lastOffsets[Symbol.dispose]();
  }

  #readTree(offsets: number[]): SessionTurn[] {
    const turns: SessionTurn[] = [];
    for (const offset of offsets) {
      const turn = this.#readTurn(offset);
      const previous: SessionTurn | undefined = turns[this.#rows.at(offset + TREE_PREVIOUS)];
      const isChild = (this.#rows.at(offset + FLAGS) & CHILD_FLAG) > 0;
      turn.node = { isChild, previous, historyTurnCount: 0, historyTokens: 0 };
      if (previous && turn.appendsToHistory) {
        const { input_tokens, output_tokens, node } = previous;
        turn.node.historyTurnCount = node!.historyTurnCount + 1;
        turn.node.historyTokens = node!.historyTokens + input_tokens + (output_tokens || 0);
      }
      turns.push(turn);
    }
    return turns;
  }

  *#readTurns(offsets: number[]): Generator<SessionTurn> {
    let previous: SessionTurn | undefined;
    for (const offset of offsets) yield previous = this.#readTurn(offset, previous);
  }

  #readTurn(offset: number, previous?: SessionTurn): SessionTurn {
    const rows = this.#rows;
    const time_ms = rows.at(offset + TIME);
    const flags = rows.at(offset + FLAGS);
    const delayUs = Number.isNaN(time_ms) ? Math.round(rows.at(offset + DELAY) * 1000) : 0;
    const earliestUs = previous ? previous.time_us + delayUs : -Infinity;
    return {
      rowIndex: rows.at(offset + ROW_INDEX),
      line: rows.at(offset + LINE),
      turn_index: rows.at(offset + TURN_INDEX),
      time_ms,
      time_us: Math.max(Math.round((time_ms || 0) * 1000), earliestUs),
      input_tokens: rows.at(offset + INPUT),
      output_tokens: rows.at(offset + OUTPUT),
      appendsToHistory: (flags & APPENDS_FLAG) > 0,
      isRecorded: (flags & RECORDED_FLAG) > 0,
      hashIdsOffset: rows.at(offset + HASH_IDS),
    };
  }
}
