import { Column, reviveColumn } from "../util/column.ts";
import { parseLosslessJson } from "../util/json.ts";
import { hashText } from "../util/random.ts";
import {
  appendsToHistory,
  type HashId,
  type TraceRow,
  type TreeEdges,
  type TreeNode,
} from "../schema/trace_row.ts";
import { readHashIds, writeHashIds } from "../traces/hash_id_store.ts";
import { createUniqueBlock, type PromptBlocks } from "./prompt_generator.ts";
import type { PlannedRequest } from "./request_source.ts";

/** The offsets of a row's fields in `numbers`. A missing value is NaN. */
const TIME = 0, DELAY = 1, INPUT = 2, OUTPUT = 3, LINE = 4, APPENDS = 5, IDS = 6, NODE = 7;
const TEXT_BLOCK = 8, TEXT_START = 9, TEXT_END = 10, STRIDE = 11;

const TEXT_BLOCK_BYTES = 1 << 20;
const encoder = new TextEncoder();
const decoder = new TextDecoder();

type JsonFields = Partial<
  Pick<
    PlannedRequest,
    | "request_id"
    | "session_id"
    | "prompt"
    | "extra"
    | "replay_key"
    | "agent_id"
    | "agent_role"
    | "image_count"
    | "recorded_ms"
  >
>;

function toNumericId(id: HashId): number {
  if (Number.isSafeInteger(id)) return id as number;
  return -(hashText(1, String(id)) % 2 ** 20) * 2 ** 32 - hashText(2, String(id)) - 1;
}

/**
 * A trace's rows in shared memory, so that all threads read one copy. Numeric fields are stored in
 * columns, and the other fields as JSON.
 */
export class RowTable {
  numbers = new Column();
  /** Run-length encoded hash ids. */
  ids = new Column();
  /** For each `TreeNode`: `position`, `previous`, then `waits_for` and `joins` after their lengths. */
  nodes = new Column();
  texts: Uint8Array[] = [];
  #textOffset = 0;
  #textBytes = 0;

  /** Restores the methods of a table after a structured clone. */
  static revive({ numbers, ids, nodes, texts }: RowTable): RowTable {
    return Object.assign(new RowTable(), {
      numbers: reviveColumn(numbers),
      ids: reviveColumn(ids),
      nodes: reviveColumn(nodes),
      texts,
    });
  }

  get size(): number {
    return this.numbers.length / STRIDE;
  }

  get byteLength(): number {
    return (this.numbers.length + this.ids.length + this.nodes.length) * 8 + this.#textBytes;
  }

  add(row: TraceRow, input: number | null, output: number | null): void {
    const { request_id, session_id, prompt, extra, replay, node } = row;
    const hashIds = prompt.kind === "lengths" ? prompt.hash_ids : undefined;
    const jsonFields: JsonFields = { request_id, session_id, extra, replay_key: replay?.key };
    if (prompt.kind !== "lengths") jsonFields.prompt = prompt;
    if (node) {
      jsonFields.agent_id = node.agent_id;
      jsonFields.recorded_ms = row.time_ms;
      jsonFields.agent_role = node.is_child ? "child" : "parent";
    }
    if (row.image_count) jsonFields.image_count = row.image_count;
    const cells = [
      // Within a tree, only dependencies and delays schedule a request.
      node ? NaN : row.time_ms ?? NaN,
      row.delay_ms ?? 0,
      input ?? NaN,
      output ?? NaN,
      row.line,
      Number(appendsToHistory(prompt)),
      hashIds ? writeHashIds(this.ids, hashIds, toNumericId) : NaN,
      node ? this.#addNode(node) : NaN,
      ...this.#addText(JSON.stringify(jsonFields)),
    ];
    for (const cell of cells) this.numbers.push(cell);
  }

  getTimeMs(rowIndex: number): number {
    return this.#getCell(rowIndex, TIME);
  }

  appendsToHistory(rowIndex: number): boolean {
    return this.#getCell(rowIndex, APPENDS) === 1;
  }

  getRequest(rowIndex: number, blockSize: number): Omit<PlannedRequest, "at_ms" | "input_tokens"> {
    const tokens = this.#getCell(rowIndex, INPUT);
    const output = this.#getCell(rowIndex, OUTPUT);
    const idsOffset = this.#getCell(rowIndex, IDS);
    const blocks = idsOffset >= 0
      ? this.#createBlocks(idsOffset, blockSize, tokens)
      : createUniqueBlock(this.#getCell(rowIndex, LINE), tokens);
    return {
      request_id: `line:${this.#getCell(rowIndex, LINE)}`,
      delay_ms: this.#getCell(rowIndex, DELAY),
      output_tokens: Number.isNaN(output) ? null : output,
      prompt: { kind: "blocks", blocks, isAppended: this.appendsToHistory(rowIndex) },
      ...this.#parseJsonFields(rowIndex),
    };
  }

  /** Requires a row of a session tree. */
  getEdges(rowIndex: number): TreeEdges {
    let offset = this.#getCell(rowIndex, NODE);
    const readNumber = (): number => this.nodes.at(offset++);
    const readList = (): number[] => Array.from({ length: readNumber() }, readNumber);
    return {
      position: readNumber(),
      previous: readNumber(),
      waits_for: readList(),
      joins: readList(),
    };
  }

  /** The ids are decoded on first use, since most callers need only a request's lengths or delay. */
  #createBlocks(idsOffset: number, block_size: number, tokens: number): PromptBlocks {
    const column = this.ids;
    let ids: number[] | undefined;
    return {
      from_trace: true,
      get ids() {
        return ids ??= readHashIds(column, idsOffset);
      },
      block_size,
      tokens,
    };
  }

  #addNode({ position, previous = NaN, waits_for, joins = [] }: TreeNode): number {
    const offset = this.nodes.length;
    const cells = [position, previous, waits_for.length, waits_for, joins.length, joins].flat();
    for (const cell of cells) this.nodes.push(cell);
    return offset;
  }

  #getCell(rowIndex: number, offset: number): number {
    return this.numbers.at(rowIndex * STRIDE + offset);
  }

  #parseJsonFields(rowIndex: number): JsonFields {
    const block = this.texts[this.#getCell(rowIndex, TEXT_BLOCK)];
    if (!block) return {};
    const [start, end] = [this.#getCell(rowIndex, TEXT_START), this.#getCell(rowIndex, TEXT_END)];
    return parseLosslessJson(decoder.decode(block.slice(start, end))) as JsonFields;
  }

  #addText(json: string): number[] {
    if (json === "{}") return [-1, 0, 0];
    const bytes = encoder.encode(json);
    if (this.#textOffset + bytes.length > (this.texts.at(-1)?.length ?? 0)) {
      const size = Math.max(TEXT_BLOCK_BYTES, bytes.length);
      this.texts.push(new Uint8Array(new SharedArrayBuffer(size)));
      this.#textBytes += size;
      this.#textOffset = 0;
    }
    this.texts.at(-1)!.set(bytes, this.#textOffset);
    return [this.texts.length - 1, this.#textOffset, this.#textOffset += bytes.length];
  }
}
