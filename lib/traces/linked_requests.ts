import type { TraceRow } from "../schema/trace_row.ts";
import { rejectRow } from "./fields.ts";
import type { ReadContext } from "./format.ts";
import { HashIdStore } from "./hash_id_store.ts";
import { createRetainedSizeGuard } from "./memory_limit.ts";
import { createTreeRows, formatId, type TreeRequest } from "./session_tree.ts";

/** The heap size of a request with its ids and edges, without its hash ids. */
const REQUEST_BYTES = 1000;

/**
 * Holds the requests of a format in which any record may depend on any other, until the file ends.
 * Their hash ids, which are most of the data, are stored in bounded memory.
 */
export class LinkedRequests {
  /** By request id, in file order. */
  readonly byId: Map<string, TreeRequest> = new Map();
  readonly #hashIds: HashIdStore;
  readonly #hashIdOffsets = new Map<TraceRow, number>();
  readonly #addRetainedBytes = createRetainedSizeGuard();

  constructor(readonly context: ReadContext) {
    this.#hashIds = context.useResource(new HashIdStore());
  }

  add(request: TreeRequest): void {
    const { row } = request;
    const requestId = row.request_id!;
    if (this.byId.has(requestId)) rejectRow(`repeats the request_id ${formatId(requestId)}`);
    this.#addRetainedBytes(REQUEST_BYTES + 8 * (row.replay?.token_ids.length ?? 0));
    this.byId.set(requestId, request);
    if (row.prompt.kind !== "lengths" || !row.prompt.hash_ids) return;
    this.#hashIdOffsets.set(row, this.#hashIds.add(row.prompt.hash_ids));
    row.prompt.hash_ids = undefined;
  }

  /** Returns the request that `field` of the record at `line` names. */
  getRequest(requestId: string, line: number, field: string): TreeRequest {
    const message = `${field} names ${formatId(requestId)}, which is no request's request_id`;
    return this.byId.get(requestId) ?? this.context.rejectTrace(line, "unknown_id", message);
  }

  *generateTreeRows(treeId: string, requests: TreeRequest[]): Generator<TraceRow> {
    for (const row of createTreeRows(treeId, requests, this.context)) {
      const offset = this.#hashIdOffsets.get(row);
      const hash_ids = offset === undefined ? undefined : this.#hashIds.get(offset);
      yield { ...row, prompt: { kind: "lengths", hash_ids, isAppended: false } };
    }
  }
}
