import type { Column } from "../util/column.ts";
import { SpillColumn } from "../util/spill_column.ts";
import type { HashId } from "../schema/trace_row.ts";
import { hashText } from "../util/random.ts";
import type { SessionTurn } from "./sessions.ts";

/** A filter on the low 16 bits of an id. Incrementing `generation` clears it. */
const generations = new Uint32Array(0x10000);
let generation = 0;

/** The fraction of `ids` that occur in `previous`. */
function computeOverlapRatio(previous: number[], ids: number[]): number {
  if (ids.length === 0) return 0;
  let sharedCount = 0;
  while (sharedCount < ids.length && ids[sharedCount] === previous[sharedCount]) sharedCount++;
  if (sharedCount === ids.length) return 1;
  // After the common prefix nearly every id is new, so the filter avoids most `Set` lookups.
  generation++;
  for (const id of previous) generations[id & 0xffff] = generation;
  let previousSet: Set<number> | undefined;
  for (let index = sharedCount; index < ids.length; index++) {
    if (generations[ids[index] & 0xffff] !== generation) continue;
    if ((previousSet ??= new Set(previous)).has(ids[index])) sharedCount++;
  }
  return sharedCount / ids.length;
}

/**
 * Appends a list of ids to `column` and returns its offset. Published traces number blocks
 * consecutively, so lists are run-length encoded: an integer is an id, n + 0.5 encodes the next n
 * ids, and NaN terminates a list.
 */
export function writeHashIds(column: Column, ids: HashId[], toNumber = toHashIdNumber): number {
  const offset = column.length;
  for (let start = 0, end = 1; start < ids.length; start = end++) {
    const id = ids[start];
    if (Number.isSafeInteger(id)) {
      while (end < ids.length && ids[end] === (id as number) + (end - start)) end++;
    }
    column.push(toNumber(id));
    if (end - start > 1) column.push(end - start - 0.5);
  }
  column.push(NaN);
  return offset;
}

export function readHashIds(column: Column, offset: number): number[] {
  let count = 0;
  for (let value, index = offset; !Number.isNaN(value = column.at(index)); index++) {
    count += Number.isInteger(value) ? 1 : value - 0.5;
  }
  // Filling an array of its final length is several times faster than appending.
  const ids = new Array<number>(count);
  for (let index = 0, id = 0; index < count;) {
    const value = column.at(offset++);
    if (Number.isInteger(value)) ids[index++] = id = value;
    else for (const end = index + Math.floor(value); index < end;) ids[index++] = ++id;
  }
  return ids;
}

/** Stores lists of hash ids in bounded memory. */
export class HashIdStore {
  readonly #column = new SpillColumn(32 << 20);

  /** Returns the offset that identifies the list. */
  add(ids: HashId[]): number {
    return writeHashIds(this.#column, ids);
  }

  get(offset: number): number[] {
    return readHashIds(this.#column, offset);
  }

  /** The fraction of the ids of `turn` that occur in `previous`; 0 if either has no ids. */
  computeOverlap(previous: SessionTurn, turn: SessionTurn): number {
    if (Number.isNaN(previous.hashIdsOffset + turn.hashIdsOffset)) return 0;
    return computeOverlapRatio(this.get(previous.hashIdsOffset), this.get(turn.hashIdsOffset));
  }

  [Symbol.dispose](): void {
    this.#column[Symbol.dispose]();
  }
}

/** Converts a hash id to a number. A string is hashed to 52 bits and mapped above 2^53. */
export function toHashIdNumber(id: HashId): number {
  if (typeof id === "number") return id;
  return 2 ** 53 + 2 * ((hashText(1, id) >>> 12) * 2 ** 32 + hashText(2, id));
}
