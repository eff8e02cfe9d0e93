// Synthetic PNG images. All images of a step share one array of random 2-bit pixels, and each has
// its own four-colour palette. Every pixel therefore differs between two images, which bypasses an
// engine's image cache, and building an image costs one copy.
import { Buffer } from "node:buffer";
import { crc32 } from "node:zlib";
import { hashNumber, hashText, mix32 } from "../util/random.ts";
import type { PromptBlocks } from "./prompt_generator.ts";

const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");
const BIT_DEPTH = 2, INDEXED_COLOUR = 3;
/** The signature and IHDR precede PLTE. Both sizes are multiples of 3, so base64 aligns. */
const PALETTE_CHUNK_OFFSET = 33, PALETTE_CHUNK_BYTES = 24;
const MAX_STORED_BLOCK_BYTES = 65_535;
const ADLER_MODULUS = 65_521;

function createChunk(type: string, data: Uint8Array): Buffer {
  const chunk = Buffer.alloc(data.length + 12);
  chunk.writeUInt32BE(data.length);
  chunk.write(type, 4, "latin1");
  chunk.set(data, 8);
  chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
  return chunk;
}

/** A zlib stream of stored blocks. A library's output varies by version, and digests must not. */
function createZlibStream(data: Uint8Array): Buffer {
  const parts: Uint8Array[] = [Uint8Array.of(0x78, 0x01)];
  for (let start = 0; start < data.length; start += MAX_STORED_BLOCK_BYTES) {
    const block = data.subarray(start, start + MAX_STORED_BLOCK_BYTES), { length } = block;
    const isLast = Number(start + length === data.length);
    parts.push(Uint8Array.of(isLast, length, length >> 8, ~length, ~length >> 8), block);
  }
  let sum = 1, sumOfSums = 0;
  for (const byte of data) {
    sum = (sum + byte) % ADLER_MODULUS;
    sumOfSums = (sumOfSums + sum) % ADLER_MODULUS;
  }
  return Buffer.concat([...parts, Uint8Array.of(sumOfSums >> 8, sumOfSums, sum >> 8, sum)]);
}

function createPng(width: number, height: number, seed: number): Buffer {
  const header = Buffer.alloc(13);
  header.writeUInt32BE(width);
  header.writeUInt32BE(height, 4);
  header.set([BIT_DEPTH, INDEXED_COLOUR], 8);
  // Each row starts with its filter type, which is 0.
  const rowBytes = 1 + Math.ceil(width * BIT_DEPTH / 8);
  const rows = new Uint8Array(rowBytes * height)
    .map((_, index) => index % rowBytes && mix32(seed + index));
  return Buffer.concat([
    SIGNATURE,
    createChunk("IHDR", header),
    createChunk("PLTE", new Uint8Array(12)),
    createChunk("IDAT", createZlibStream(rows)),
    createChunk("IEND", new Uint8Array(0)),
  ]);
}

/** An image depends only on its size, the seed, the salt, its prompt's blocks and its index. */
export class ImageGenerator {
  readonly #base64: Buffer;
  readonly #seeds: number[];

  /** `size` is `WIDTHxHEIGHT`, in pixels. */
  constructor(size: string, seed: number, salt: string) {
    const [width, height] = size.split("x").map(Number);
    this.#seeds = [0, 1, 2].map((index) => hashText(hashNumber(seed, index), salt));
    this.#base64 = Buffer.from(createPng(width, height, this.#seeds[0]).toString("base64"));
  }

  /** The length of an image's base64. */
  get byteLength(): number {
    return this.#base64.length;
  }

  /** The base64 of a prompt's image, valid until the next call. */
  generateImage({ ids, from_trace }: PromptBlocks, imageIndex: number): Buffer {
    const palette = Buffer.alloc(12);
    this.#seeds.forEach((seed, index) => {
      const promptHash = ids.reduce((hash, id) => hashNumber(hash, id), seed + Number(from_trace));
      palette.writeUInt32BE(hashNumber(promptHash, imageIndex), 4 * index);
    });
    const text = createChunk("PLTE", palette).toString("base64");
    this.#base64.write(text, PALETTE_CHUNK_OFFSET / 3 * 4, PALETTE_CHUNK_BYTES / 3 * 4, "latin1");
    return this.#base64;
  }
}
