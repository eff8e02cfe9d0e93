import type { JsonObject } from "../util/json.ts";
import type { Source } from "../util/source.ts";
import type { SpillMap } from "../util/spill_map.ts";
import type { ColumnMapping } from "../schema/column_mapping.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import type { TimeUnit, TraceFormat } from "../schema/trace_options.ts";
import type { TimestampReader } from "./timestamps.ts";

type Scalar = string | number;
export type CreateMap = <Key extends Scalar, Value extends Scalar>() => SpillMap<Key, Value>;

/** The code of the error that makes `foldTrace` discard its state and read the file again. */
export const RESTART_READ = "restart_read";

/** The options and services available to a format while one file is read. */
export interface ReadContext {
  source: Source;
  blockSize: number;
  /** For state that grows with the row count. The map is disposed when the read ends. */
  createMap: CreateMap;
  /** Whether the reader may throw `RESTART_READ`. */
  canRestart: boolean;
  /** Counts, under `left_out[reason]`, a valid record that contains no request. */
  countExcluded(reason: string): void;
  /** Records the name of a field that affects no request. */
  markUnused(name: string): void;
  /** Records that a selection of records is not a selection of whole sessions. */
  markInterleaved(): void;
  timestamps: TimestampReader;
  /** Only in the `table` format. */
  columns?: ColumnMapping;
  /** Sets `blockSize` from a record, or rejects a size that differs from an earlier one. */
  setBlockSize(blockSize: number): void;
  /** Disposes `resource` when the read ends. */
  useResource<Resource extends Disposable>(resource: Resource): Resource;
  /** Throws an error about the record at `line`, which `skip_bad_rows` cannot skip. */
  rejectTrace(line: number, code: string, message: string): never;
}

/** Converts a record to any number of requests, or calls `rejectRow`. Called in file order. */
export interface RowReader {
  (record: JsonObject, line: number): TraceRow[] | Promise<TraceRow[]>;
  /** Returns the requests that depend on the whole file, after its last record. */
  finish?(): Iterable<TraceRow>;
}

/** A row's position in the source trace, which cannot be derived from a sample of it. */
export type RowPosition = Required<Pick<TraceRow, "line" | "session_id" | "turn_index">>;

/** A trace format. A CSV format has `columns`; a JSON one has `keyFields` and `matchesRecord`. */
export interface Format {
  /** The default number of tokens per hash id; 512 if absent. */
  blockSize?: number;
  /** The default unit of numeric timestamps; milliseconds if absent. */
  timeUnit?: TimeUnit;
  /** Column names, which are also the keys of each record. Its values are strings. */
  columns?: { required: string[]; optional?: string[] };
  /** The identifying fields that an `unknown_format` error lists. */
  keyFields?: string[];
  matchesRecord?(record: JsonObject): boolean;
  /** Whether a matching record is also valid in another format, so that detection continues. */
  isAmbiguous?(record: JsonObject): boolean;
  /** A format whose records are valid in this one too, and may precede the first that matches. */
  baseFormat?: TraceFormat;
  /** Whether each session has its own clock, so that all sessions start at time 0. */
  hasSessionClocks?: boolean;
  /** Whether a record holds a whole session, which a sample keeps whole, like a tree. */
  hasSessionRecords?: boolean;
  /** Whether the file is a request log, whose field names a report does not list. */
  isLog?(columns: ColumnMapping): boolean;
  createReader(context: ReadContext): RowReader;
  /** The fields to write into a sampled record so that its ids do not change. */
  getIdentityFields?(record: JsonObject, position: RowPosition): JsonObject;
}
