import { Column } from "./column.ts";
import { getErrorMessage, RunbindError } from "./error.ts";

const BLOCK_BITS = 10;
const BLOCK_BYTES = 8 << BLOCK_BITS;

/** The file is unlinked immediately, so that it is deleted even if the process is killed. */
function openTemporaryFile(): Deno.FsFile {
  const path = Deno.makeTempFileSync({ prefix: "runbind-" });
  try {
    return Deno.openSync(path, { read: true, write: true });
  } finally {
    Deno.removeSync(path);
  }
}

/** A column that keeps at most `maxMemoryBytes` in memory, and the rest in a temporary file. */
export class SpillColumn extends Column {
  /** The indexes of the blocks in memory, evicted first in, first out. */
  readonly #residentIndexes: number[] = [];
  readonly #maxResidentCount: number;
  #nextSlot = 0;
  /** For each block, the number of elements that are up to date in the file. */
  readonly #savedLengths: number[] = [];
  #file?: Deno.FsFile;

  constructor(maxMemoryBytes: number) {
    super([], 0, BLOCK_BITS);
    this.#maxResidentCount = Math.ceil(maxMemoryBytes / BLOCK_BYTES);
  }

  set(index: number, value: number): void {
    const blockIndex = Math.floor(index / (1 << BLOCK_BITS));
    (this.blocks[blockIndex] ??= this.loadBlock(blockIndex))[index % (1 << BLOCK_BITS)] = value;
    this.#savedLengths[blockIndex] = 0;
  }

  [Symbol.dispose](): void {
    this.#file?.close();
    this.#file = undefined;
    this.blocks.length = 0;
  }

  protected override loadBlock(blockIndex: number): Float64Array {
    const evictedIndex = this.#residentIndexes[this.#nextSlot];
    this.#residentIndexes[this.#nextSlot] = blockIndex;
    this.#nextSlot = (this.#nextSlot + 1) % this.#maxResidentCount;
    const isSaved = (this.#savedLengths[blockIndex] ??= 0) > 0;
    if (evictedIndex === undefined) return new Float64Array(1 << BLOCK_BITS);

    const block = this.blocks[evictedIndex]!;
    this.blocks[evictedIndex] = undefined;
    const length = Math.min(block.length, this.length - evictedIndex * block.length);
    if (length > this.#savedLengths[evictedIndex]) {
      this.#transferBlock("writeSync", evictedIndex, block);
    }
    this.#savedLengths[evictedIndex] = length;
    if (isSaved) this.#transferBlock("readSync", blockIndex, block);
    return block;
  }

  #transferBlock(method: "readSync" | "writeSync", blockIndex: number, block: Float64Array): void {
    try {
      this.#file ??= openTemporaryFile();
      this.#file.seekSync(blockIndex * BLOCK_BYTES, Deno.SeekMode.Start);
      for (let offset = 0; offset < BLOCK_BYTES;) {
        const byteCount = this.#file[method](new Uint8Array(block.buffer, offset));
        if (!byteCount) throw new Error("unexpected end of file");
        offset += byteCount;
      }
    } catch (error) {
      const message = `a trace of this size requires temporary files: ${getErrorMessage(error)}`;
      const purpose = "to a writable directory with free space";
      throw new RunbindError("storage", "temporary_file_failed", message).withAdvice({
        action: "set",
        field: "temporary_directory",
        purpose,
      });
    }
  }
}
