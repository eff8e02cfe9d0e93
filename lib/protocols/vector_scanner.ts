// Nearly all of an embeddings response is numbers, whose values a benchmark does not need.
import { encodeUtf8 } from "../util/hash.ts";
import type { BodyDecoder } from "./body_decoder.ts";
import type { ResponseDecoder } from "./protocol.ts";

const [SPACE, QUOTE, COMMA, COLON, OPEN_BRACKET, BACKSLASH, CLOSE_BRACKET, LOWER_E] = encodeUtf8(
  ' ",:[\\]e',
);
const EMBEDDING_KEY = encodeUtf8('"embedding":');
/** Set in every letter, bracket and non-ASCII byte, and in no digit, sign, point or comma. */
const NON_NUMERIC_BITS = 0xc0c0c0c0 | 0;

/**
 * Replaces each value of an `embedding` key with `[dimension]`, and passes the remaining JSON to
 * `decoder`. A vector with `null`, `NaN`, `Infinity` or a nested list fails the response.
 */
export class VectorScanner implements ResponseDecoder {
  readonly eventCount = 1;
  #state: "structure" | "vectorStart" | "floats" | "base64" = "structure";
  /** The length of the prefix of `KEY` that the latest structural bytes match. */
  #matchLength = 0;
  /** The elements of the current vector so far, or its base64 characters. */
  #count = 0;
  #lastDimension = -1;
  #replacement = new Uint8Array(0);

  constructor(readonly decoder: BodyDecoder) {}

  push(bytes: Uint8Array, start: number, end: number): void {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let offset = start; offset < end && !this.decoder.sink.hasEnded;) {
      if (this.#state === "floats") offset = this.#scanFloats(bytes, view, offset, end);
      else if (this.#state === "structure") offset = this.#scanStructure(bytes, offset, end);
      else if (this.#state === "base64") offset = this.#scanBase64(bytes, offset, end);
      else if (bytes[offset] <= SPACE) offset++;
      else {
        this.#count = Number(bytes[offset] !== CLOSE_BRACKET);
        this.#state = "floats";
      }
    }
  }

  flush(timeMs: number): void {
    if (this.#state !== "structure") this.decoder.sink.onError("the response ends in an embedding");
    this.decoder.flush(timeMs);
  }

  /** Each scan method returns the offset of the first byte that it did not consume. */
  #scanStructure(bytes: Uint8Array, start: number, end: number): number {
    let matchLength = this.#matchLength, offset = start;
    for (; offset < end; offset++) {
      const byte = bytes[offset];
      if (matchLength === EMBEDDING_KEY.length && (byte === OPEN_BRACKET || byte === QUOTE)) break;
      if (byte === EMBEDDING_KEY[matchLength]) matchLength++;
      else if (
        byte > SPACE || (matchLength < EMBEDDING_KEY.length && EMBEDDING_KEY[matchLength] !== COLON)
      ) {
        matchLength = Number(byte === QUOTE);
      }
    }
    this.decoder.push(bytes, start, offset);
    this.#matchLength = offset < end ? 0 : matchLength;
    if (offset === end) return end;
    this.#state = bytes[offset] === QUOTE ? "base64" : "vectorStart";
    this.#count = 0;
    return offset + 1;
  }

  #scanFloats(bytes: Uint8Array, view: DataView, offset: number, end: number): number {
    let count = this.#count;
    while (offset < end) {
      // Counts the commas of eight bytes at a time: a sum's top bit stays clear only for a comma.
      for (; offset + 8 <= end; offset += 8) {
        const low = view.getInt32(offset, true), high = view.getInt32(offset + 4, true);
        if (((low | high) & NON_NUMERIC_BITS) !== 0) break;
        const flags = ((~((low ^ 0x2c2c2c2c) + 0x7f7f7f7f) >>> 7) & 0x01010101) +
          ((~((high ^ 0x2c2c2c2c) + 0x7f7f7f7f) >>> 7) & 0x01010101);
        count += Math.imul(flags, 0x01010101) >>> 24;
      }
      for (const stop = Math.min(end, offset + 8); offset < stop; offset++) {
        const byte = bytes[offset];
        if (byte === COMMA) count++;
        else if (byte === CLOSE_BRACKET) return this.#endVector(count, offset);
        else if (byte >= 0x40 && (byte | 0x20) !== LOWER_E) {
          this.decoder.sink.onError("an embedding holds a value that is not a finite number");
          return end;
        }
      }
    }
    this.#count = count;
    return end;
  }

  #scanBase64(bytes: Uint8Array, offset: number, end: number): number {
    let count = this.#count;
    for (; offset < end; offset++) {
      const byte = bytes[offset];
      // A float32 takes 16/3 characters.
      if (byte === QUOTE) return this.#endVector(Math.floor(count * 3 / 16), offset);
      // Some encoders escape a slash.
      if (byte !== BACKSLASH) count++;
    }
    this.#count = count;
    return end;
  }

  #endVector(dimension: number, lastOffset: number): number {
    if (dimension !== this.#lastDimension) this.#replacement = encodeUtf8(`[${dimension}]`);
    this.#lastDimension = dimension;
    this.decoder.push(this.#replacement, 0, this.#replacement.length);
    this.#state = "structure";
    return lastOffset + 1;
  }
}
