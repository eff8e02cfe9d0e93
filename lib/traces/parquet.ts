import { type Compressors, parquetMetadataAsync, parquetReadObjects } from "hyparquet";
import type { AsyncBuffer, RowGroup } from "hyparquet";
import { deserializeTCompactProtocol } from "hyparquet/src/thrift.js";
import { compressors, decompressZstd } from "hyparquet-compressors";
import { createInputError, RunbindError } from "../util/error.ts";
import { createRawNumber } from "../util/json.ts";
import { createLineLengthError, MAX_LINE_CHARACTERS } from "../util/lines.ts";
import type { Source } from "../util/source.ts";

/** A row group is decoded at once, so these limits bound the memory use. */
const MAX_GROUP_BYTES = 256 * 2 ** 20;
const MAX_GROUP_VALUES = 2 ** 25;

/** The rows of a group are converted to objects in slices of this size. */
const SLICE_ROW_COUNT = 2 ** 17;
const BATCH_CHARACTERS = 256 * 1024;

function createSizeError(subject: string): RunbindError {
  const limit = `${MAX_GROUP_BYTES / 2 ** 20} MiB or ${MAX_GROUP_VALUES} values`;
  const message = `the trace has ${subject} above the limit of ${limit}; ` +
    "write the Parquet file with a smaller row_group_size, or with fewer columns";
  return new RunbindError("too_large", "row_group_too_large", message);
}

/** Without an output buffer, the Zstandard decoder would exceed a page's declared size. */
const COMPRESSORS: Compressors = {
  ...compressors,
  ZSTD: (input, length) => decompressZstd(input, new Uint8Array(length)),
};

/** The default parsers return a `Date`, which has no microseconds. */
function formatTimestamp(microseconds: bigint): string {
  const fraction = String(microseconds % 1_000_000n).padStart(6, "0");
  return new Date(Number(microseconds / 1000n)).toISOString().replace(/\d+Z$/, `${fraction}Z`);
}

const PARSERS = {
  timestampFromMicroseconds: formatTimestamp,
  timestampFromNanoseconds: (nanoseconds: bigint) => formatTimestamp(nanoseconds / 1000n),
};

/** A struct has all the fields of its column, so a null is an absent field. */
function replaceValue(_name: string, value: unknown): unknown {
  if (typeof value === "bigint") return createRawNumber(String(value));
  if (ArrayBuffer.isView(value)) return [...value as Uint8Array];
  return value ?? undefined;
}

async function openBuffer(source: Source): Promise<AsyncBuffer> {
  const byteLength = "bytes" in source ? source.bytes.length : (await Deno.stat(source.path)).size;
  const readSlice = async (start: number, end = byteLength): Promise<ArrayBuffer> => {
    if (end - start > MAX_GROUP_BYTES) throw createSizeError("a column or a footer");
    const bytes = new Uint8Array(end - start);
    if ("bytes" in source) {
      bytes.set(source.bytes.subarray(start, end));
      return bytes.buffer;
    }
    using file = await Deno.open(source.path);
    await file.seek(start, Deno.SeekMode.Start);
    for (let offset = 0; offset < bytes.length;) {
      offset += await file.read(bytes.subarray(offset)) ?? Infinity;
    }
    return bytes.buffer;
  };
  return { byteLength, slice: readSlice };
}

/**
 * Checks a row group's page headers, which hyparquet trusts: it allocates the sizes that they
 * declare, and does not terminate if one is missing.
 */
async function validateRowGroup(file: AsyncBuffer, { columns }: RowGroup): Promise<void> {
  let byteCount = 0, valueCount = 0;
  for (const { meta_data } of columns) {
    const start = Number(meta_data!.dictionary_page_offset || meta_data!.data_page_offset);
    const view = new DataView(
      await file.slice(start, start + Number(meta_data!.total_compressed_size)),
    );
    for (const reader = { view, offset: 0 }; reader.offset < view.byteLength - 1;) {
      // The field ids of PageHeader in parquet.thrift. Ids 5, 7 and 8 are the page types' headers.
      const header = deserializeTCompactProtocol(reader);
      const pageValueCount = (header.field_5 ?? header.field_7 ?? header.field_8).field_1;
      const v2Sizes = header.field_8 ? [2, 3, 5, 6].map((id) => header.field_8[`field_${id}`]) : [];
      const sizes = [header.field_2, header.field_3, pageValueCount, ...v2Sizes];
      if (!sizes.every((size) => Number.isInteger(size) && size >= 0)) {
        throw new Error("invalid page header");
      }
      reader.offset += header.field_3;
      byteCount += header.field_2;
      valueCount += pageValueCount;
    }
    if (byteCount > MAX_GROUP_BYTES || valueCount > MAX_GROUP_VALUES) {
      throw createSizeError("a row group");
    }
  }
}

/** Yields batches of rows as JSON text, so that every JSON format can be stored as Parquet. */
export async function* readParquetRows(source: Source): AsyncGenerator<string[]> {
  try {
    const file = await openBuffer(source);
    const metadata = await parquetMetadataAsync(file);
    const options = { file, metadata, compressors: COMPRESSORS, parsers: PARSERS };
    let rowStart = 0;
    for (const group of metadata.row_groups) {
      await validateRowGroup(file, group);
      for (const groupEnd = rowStart + Number(group.num_rows); rowStart < groupEnd;) {
        const rowEnd = Math.min(groupEnd, rowStart + SLICE_ROW_COUNT);
        const rows = await parquetReadObjects({ ...options, rowStart, rowEnd });
        // A column with too few values gives undefined, whereas a null gives null.
        if (Object.values(rows.at(-1)!).includes(undefined)) throw new Error("missing values");
        let batch: string[] = [], characterCount = 0;
        for (const row of rows) {
          const text = JSON.stringify(row, replaceValue);
          rowStart++;
          if (text.length > MAX_LINE_CHARACTERS) {
            throw createLineLengthError(`the trace, row ${rowStart}`);
          }
          batch.push(text);
          if ((characterCount += text.length) < BATCH_CHARACTERS) continue;
          yield batch;
          [batch, characterCount] = [[], 0];
        }
        yield batch;
      }
    }
  } catch (error) {
    if (error instanceof RunbindError) throw error;
    const cause = "is truncated, corrupt or encrypted, or uses the LZO codec";
    throw createInputError("bad_parquet", `the trace is a Parquet file that ${cause}`);
  }
}
