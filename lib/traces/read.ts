import type { Advice } from "../util/advice.ts";
import { createInputError, RunbindError } from "../util/error.ts";
import { formatCount } from "../util/format.ts";
import { createSha256 } from "../util/hash.ts";
import { NameList } from "../util/name_list.ts";
import type { Source } from "../util/source.ts";
import { SpillMap } from "../util/spill_map.ts";
import type { ColumnMapping } from "../schema/column_mapping.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import type { ReadOptions, TimeUnit, TraceFormat } from "../schema/trace_options.ts";
import { findTimeField, inferTimeUnit } from "./columns.ts";
import { isRowError, rejectRow } from "./fields.ts";
import { RESTART_READ } from "./format.ts";
import { FORMATS } from "./registry.ts";
import { addRecordLocation, detectFormat } from "./detect_format.ts";
import { checkRereadable, openRecords } from "./records.ts";
import { readTraceSource, throwWithFileName } from "./directory.ts";
import { TimestampReader } from "./timestamps.ts";

const DEFAULT_BLOCK_SIZE = 512;

/** Bounds the time spent on exceptions when most rows of a file are invalid. */
const MAX_BAD_ROWS = 100_000;

export interface TraceInfo {
  /** The digest of the file as stored, before any decompression. */
  sha256: string;
  format: TraceFormat;
  block_size: number;
  /** Whether each session's first row has a timestamp. */
  timed: boolean;
  /** Counts of records that produced no request, by reason. */
  left_out: Record<string, number>;
  /** Names of the fields or columns that affect no request, safe to print. */
  unused_fields: string[];
  /** Present if the timestamps are Unix time in a unit other than the format's default. */
  inferred_time_unit?: TimeUnit;
  /** Only in the `table` format. */
  columns?: ColumnMapping;
  /** For a table with no `time`: an unused field that may have that role, or the placeholder `FIELD`. */
  suggested_time_field?: string;
  /** Whether the trace is a request log, whose field names a report does not list. */
  isLog?: boolean;
  /** Whether sessions share or span OTLP records, so that the trace cannot be sampled. */
  isInterleaved?: boolean;
  /** A CSV trace's header line. */
  header?: string;
}

type Options = ReadOptions & { maxRows?: number; lastLine?: number; canRestart?: boolean };
type OnRow = (row: TraceRow, info: Pick<TraceInfo, "format" | "block_size">) => void;

async function readRows(
  source: Source,
  chunks: AsyncIterable<Uint8Array>,
  options: Options,
  onRow: OnRow,
): Promise<Omit<TraceInfo, "sha256">> {
  const records = await openRecords(source, chunks);
  const { layout, batches } = await detectFormat(records, options);
  const { format, header, columns } = layout;
  const { blockSize = DEFAULT_BLOCK_SIZE, timeUnit = "ms", createReader } = FORMATS[format];
  const block_size = options.block_size ?? blockSize;
  const info: Omit<TraceInfo, "sha256"> = {
    format,
    block_size,
    timed: false,
    left_out: {},
    unused_fields: [],
    ...(columns && { columns }),
    ...(FORMATS[format].isLog?.(columns ?? {}) && { isLog: true }),
  };
  const countExcluded = (reason: string): number =>
    info.left_out[reason] = (info.left_out[reason] ?? 0) + 1;
  const unusedFields = new NameList();
  layout.unusedColumns?.forEach(unusedFields.add);
  const defaultUnit = columns ? inferTimeUnit(columns.time) : timeUnit;
  const timestamps = new TimestampReader(defaultUnit, options.time_unit);
  let declaredBlockSize = options.block_size;
  using maps = new DisposableStack();
  const readRecord = createReader({
    createMap: () => maps.use(new SpillMap()),
    source,
    blockSize: block_size,
    canRestart: options.canRestart ?? false,
    countExcluded,
    markUnused: unusedFields.add,
    markInterleaved: () => void (info.isInterleaved = true),
    timestamps,
    columns,
    setBlockSize(size) {
      if (size !== (declaredBlockSize ??= size)) {
        rejectRow(`has block size ${size}, but the trace is read with ${declaredBlockSize}`);
      }
      info.block_size = size;
    },
    useResource: (resource) => maps.use(resource),
    rejectTrace(line, code, message) {
      throw addRecordLocation(createInputError(code, message), records.unit, line);
    },
  });
  let firstSkipped = { text: "", advice: [] as Advice[] };
  let line = -1;
  let rowCount = 0;
  /** Returns false once `maxRows` is reached. */
  const emitRows = (rows: Iterable<TraceRow>): boolean => {
    for (const row of rows) {
      if (rowCount++ === 0) info.timed = row.time_ms !== undefined;
      onRow(row, info);
      if (!info.timed && rowCount === options.maxRows) return false;
    }
    return true;
  };

  reading: for await (const batch of batches) {
    for (const text of batch) {
      if (++line < layout.firstLine || text.trim() === "") continue;
      let rows;
      try {
        const record = layout.parse(text);
        rows = record ? readRecord(record, line) : [];
        if (rows instanceof Promise) rows = await rows;
      } catch (error) {
        if (!options.skip_bad_rows || !isRowError(error)) {
          throw addRecordLocation(error, records.unit, line);
        }
        const badRowCount = countExcluded("bad_rows");
        const location = `${records.unit} ${line + 1}`;
        if (badRowCount === 1) {
          firstSkipped = { text: ` (${location}: ${error.message})`, advice: error.advice };
        }
        if (badRowCount <= MAX_BAD_ROWS) continue;
        const message = `the trace has more than ${formatCount(MAX_BAD_ROWS)} bad rows`;
        throw new RunbindError("too_large", "too_many_rows", message + firstSkipped.text)
          .withAdvice(...firstSkipped.advice);
      }
      if (!emitRows(rows)) break reading;
      if (rowCount > 0 && line >= (options.lastLine ?? Infinity)) break reading;
    }
  }
  emitRows(readRecord.finish?.() ?? []);
  if (options.lastLine === undefined) timestamps.validateSpan();
  info.unused_fields = unusedFields.toArray();
  if (columns && !columns.time && !layout.isTimeIgnored && info.unused_fields.length > 0) {
    const field = findTimeField(info.unused_fields) ?? (info.isLog && "FIELD");
    if (field) info.suggested_time_field = field;
  }
  if (timestamps.inferredUnit) info.inferred_time_unit = timestamps.inferredUnit;
  if (rowCount > 0) return header === undefined ? info : { ...info, header };
  const reasons = Object.entries(info.left_out).map(([reason, rows]) => `${rows} ${reason}`);
  const details = reasons.length > 0 ? `; excluded: ${reasons.join(", ")}` : "";
  throw createInputError("empty_trace", `the trace has no requests${details}${firstSkipped.text}`)
    .withAdvice(...firstSkipped.advice);
}

/**
 * Calls `onRow` with each validated request, in file order. Parsing stops after `lastLine`, or
 * after `maxRows` rows of an untimed trace; `sha256` still covers the whole file.
 */
export async function readTrace(
  source: Source,
  options: Options,
  onRow: OnRow,
): Promise<TraceInfo> {
  const hash = createSha256();
  const chunks = readTraceSource(source);
  const readChunk = async (): Promise<IteratorResult<Uint8Array>> => {
    const result = await chunks.next();
    if (!result.done) hash.update(result.value);
    return result;
  };
  try {
    // The iterator has no `return`, so the file stays open for hashing if parsing stops early.
    const hashedChunks = { [Symbol.asyncIterator]: () => ({ next: readChunk }) };
    const info = await readRows(source, hashedChunks, options, onRow);
    while (!(await readChunk()).done);
    return { sha256: hash.digest("hex"), ...info };
  } catch (error) {
    return await throwWithFileName(source, error);
  } finally {
    await chunks.return(undefined);
  }
}

/** Reads only as far as the first request. */
export async function isTimedTrace(source: Source, options: ReadOptions): Promise<boolean> {
  await using chunks = readTraceSource(source);
  const head = { ...options, lastLine: 0, canRestart: true };
  const info = await readRows(source, chunks, head, () => {})
    .catch((error) => throwWithFileName(source, error));
  return info.timed;
}

/**
 * Accumulates a trace's rows into a state from `createState`. A format may then assume that the
 * file is sorted, which saves a pass: on `RESTART_READ`, the file is read again into a new state.
 */
export async function foldTrace<State extends Disposable & { addRow: OnRow }>(
  source: Source,
  options: Options,
  createState: () => State,
): Promise<{ info: TraceInfo; state: State }> {
  const readIntoState = async (canRestart: boolean) => {
    const state = createState();
    const addRow: OnRow = (row, info) => state.addRow(row, info);
    try {
      return { info: await readTrace(source, { ...options, canRestart }, addRow), state };
    } catch (error) {
      state[Symbol.dispose]();
      throw error;
    }
  };
  try {
    return await readIntoState(true);
  } catch (error) {
    if (!(error instanceof RunbindError && error.code === RESTART_READ)) throw error;
    await checkRereadable(source);
    return readIntoState(false);
  }
}
