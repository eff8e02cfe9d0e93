import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import type { Source } from "../util/source.ts";
import type { ReadOptions, SampleOptions } from "../schema/trace_options.ts";
import { FORMATS } from "./registry.ts";
import { parseRecord, parseWithoutHashIds, scanRecords } from "./records.ts";
import { getSessionName, type SampledRow, selectSampleRows, type TraceSample } from "./sampler.ts";

type Write = (text: string) => void | Promise<void>;

const WRITE_BATCH_CHARACTERS = 256 * 1024;

/** Out-of-order rows are buffered up to this size. The remainder needs another pass. */
const MAX_BUFFERED_BYTES = 96 * 1024 * 1024;
/** The memory of a buffered row's typed array, buffer and map entry. */
const ROW_OVERHEAD_BYTES = 300;

/** Returns a row's original text, with the format's identity fields added. */
function formatSampledRow(original: string, { info }: TraceSample, row: SampledRow): string {
  const { getIdentityFields } = FORMATS[info.format];
  if (info.header !== undefined) return original.replace(/\r$/, "");
  // An element of a JSON array may span lines, though none of its strings can.
  const text = original.trim().replaceAll("\n", "").replaceAll("\r", "");
  if (!getIdentityFields) return text;
  const record = parseWithoutHashIds(text);
  const fields = Object.entries(getIdentityFields(record, {
    line: row.line,
    session_id: getSessionName(row.sessionId, row.line),
    turn_index: row.turn_index,
  })).filter(([name, value]) => record[name] !== value);
  if (fields.length === 0) return text;
  const changes = Object.fromEntries(fields);
  return fields.some(([name]) => name in record)
    ? JSON.stringify({ ...parseRecord(text), ...changes })
    : `${text.slice(0, -1)},${JSON.stringify(changes).slice(1)}`;
}

/** Writes the selected rows in time order, in bounded memory for any file order. */
export async function writeSampleRows(
  source: Source,
  selection: TraceSample,
  write: Write,
  maxBufferedBytes = MAX_BUFFERED_BYTES,
): Promise<void> {
  const { info: { header }, rows } = selection;
  const ranksByLine = [...rows.keys()].sort((a, b) => rows[a].line - rows[b].line);
  const decoder = new TextDecoder();
  let output = header === undefined ? "" : `${header.replace(/\r$/, "")}\n`;
  let nextRank = 0;

  // Stored as bytes, because a substring keeps its parent string in memory.
  const bufferedRows = new Map<number, Uint8Array>();
  let bufferedBytes = 0;
  const removeBuffered = (rank: number): Uint8Array | undefined => {
    const bytes = bufferedRows.get(rank);
    bufferedRows.delete(rank);
    if (bytes) bufferedBytes -= bytes.length + ROW_OVERHEAD_BYTES;
    return bytes;
  };
  const flushOutput = async (): Promise<boolean> => {
    await write(output);
    output = "";
    return true;
  };

  while (nextRank < rows.length) {
    let endRank = rows.length;
    let readCount = 0;
    const drainBuffer = (): boolean | Promise<boolean> => {
      for (; output.length < WRITE_BATCH_CHARACTERS; nextRank++) {
        const bytes = removeBuffered(nextRank);
        if (!bytes) return nextRank < endRank;
        output += decoder.decode(bytes);
      }
      return flushOutput().then(drainBuffer);
    };
    await scanRecords(source, (original, line) => {
      const rank = ranksByLine[readCount];
      if (rank === undefined) return false;
      if (line !== rows[rank].line) return true;
      readCount++;
      if (rank < nextRank || rank >= endRank) return true;
      const text = `${formatSampledRow(original, selection, rows[rank])}\n`;
      if (rank === nextRank) {
        output += text;
        nextRank++;
        return drainBuffer();
      }
      const bytes = encodeUtf8(text);
      bufferedRows.set(rank, bytes);
      bufferedBytes += bytes.length + ROW_OVERHEAD_BYTES;
      while (bufferedBytes > maxBufferedBytes) removeBuffered(--endRank);
      return true;
    });
    if (nextRank < endRank) {
      throw createInputError("trace_changed", "the trace changed while it was being read");
    }
  }
  if (output !== "") await flushOutput();
}

/** Writes a sample in the format of the source trace and returns its summary. */
export async function writeSample(
  source: Source,
  options: ReadOptions,
  sample: SampleOptions,
  write: Write,
): Promise<JsonObject> {
  const selection = await selectSampleRows(source, options, sample);
  await writeSampleRows(source, selection, write);
  const { left_out } = selection.info;
  return Object.keys(left_out).length > 0 ? { ...selection.summary, left_out } : selection.summary;
}
