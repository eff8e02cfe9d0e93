import { Buffer } from "node:buffer";
import { createBytePattern, matchesBytePattern } from "../protocols/byte_pattern.ts";
import type { BytePattern } from "../protocols/byte_pattern.ts";
import { parseHeaderMetadata, type ResponseMetadata } from "../protocols/response_metadata.ts";
import type { Exchange } from "./exchange.ts";
import { parseRetryAfterMs } from "./retry_after.ts";

/** The limit on consecutive bytes outside the body: heads, a chunk-size line, or trailers. */
const MAX_FRAMING_BYTES = 65_536;
const CR = 13, LF = 10;

// Parser states.
const HEAD = 0, CHUNK_SIZE = 1, CHUNK_EXTENSION = 2, CHUNK_DATA = 3, CHUNK_END = 4, TRAILERS = 5;
const SIZED_BODY = 6, UNTIL_CLOSE = 7, COMPLETE = 8;

/** By byte: its value as a hexadecimal digit, or -1. */
const HEX_VALUES = Int8Array.from({ length: 256 }, (_, byte) => {
  const digit = parseInt(String.fromCharCode(byte), 16);
  return Number.isNaN(digit) ? -1 : digit;
});

interface BodyHeaders {
  keepAlive: boolean;
  /** The content coding, or "" if there is none. */
  encoding: string;
  /** The parser state that follows the head. */
  state: number;
  length: number;
}

interface ResponseHead extends BodyHeaders {
  pattern: BytePattern;
  status: number;
  retryAfterMs: number;
  metadata: ResponseMetadata;
}

/** `getField` returns the values of all header lines with that name, joined by commas. */
export function parseBodyHeaders(
  status: number,
  getField: (name: string) => string,
  isHttp10 = false,
): BodyHeaders {
  const getTokens = (name: string): string[] =>
    getField(name).toLowerCase().match(/[^,\s]+/g) ?? [];
  const transferCodings = getTokens("transfer-encoding");
  const isChunked = transferCodings.at(-1) === "chunked";
  const [length = "", ...duplicates] = status === 204 || status === 304
    ? ["0"]
    : getTokens("content-length");
  if (!/^\d*$/.test(length) || duplicates.some((duplicate) => duplicate !== length)) {
    throw new Error("the response has an invalid Content-Length");
  }
  const unchunkedState = length === "" ? UNTIL_CLOSE : Number(length) ? SIZED_BODY : COMPLETE;
  const state = isChunked ? CHUNK_SIZE : unchunkedState;
  const options = getTokens("connection");
  const keepAlive = state !== UNTIL_CLOSE && !options.includes("close") &&
    (!isHttp10 || options.includes("keep-alive"));
  const encoding = [...getTokens("content-encoding"), ...transferCodings]
    .filter((coding) => coding !== "identity" && coding !== "chunked").join(", ");
  return { keepAlive, encoding, state, length: isChunked ? 0 : Number(length) };
}

function parseHead(bytes: Uint8Array): ResponseHead {
  const original = Buffer.from(bytes).toString("latin1"), text = original.toLowerCase();
  const [, minorVersion, code] = /^http\/1\.([01]) (\d{3})/.exec(text) ?? [];
  if (!code) throw new Error("the response is not HTTP/1");
  const getField = (name: string): string =>
    text.split(`\n${name}:`).slice(1).map((rest) => rest.split("\n", 1)[0]).join();
  // Lowercasing Latin-1 keeps every offset.
  const getOriginalField = (name: string): string => {
    const start = text.indexOf(`\n${name}:`) + 1;
    return start ? original.slice(start + name.length + 1, text.indexOf("\n", start)).trim() : "";
  };
  const status = Number(code);
  const pattern = createBytePattern(bytes, 0, bytes.length)!;
  const retryAfterMs = parseRetryAfterMs(status, getField);
  return {
    pattern,
    status,
    retryAfterMs,
    metadata: parseHeaderMetadata(getOriginalField),
    ...parseBodyHeaders(status, getField, minorVersion === "0"),
  };
}

/** An engine's response heads differ only in the Date field, which changes once per second. */
let cachedHead: ResponseHead | undefined;

/** An incremental HTTP/1 response parser. It passes body ranges to `sink` without allocating. */
export class ResponseParser {
  keepAlive = false;
  #state = HEAD;
  /** Of the current chunk or sized body. In `TRAILERS`, 1 if the current line is not empty. */
  #remainingBytes = 0;
  #hasSizeDigit = false;
  #framingBytes = 0;
  #partialHead: Buffer | undefined;

  constructor(readonly sink: Pick<Exchange, "onHead" | "onData">) {}

  get hasStarted(): boolean {
    return this.#state !== HEAD || this.#partialHead !== undefined;
  }

  get isComplete(): boolean {
    return this.#state === COMPLETE;
  }

  get isCloseDelimited(): boolean {
    return this.#state === UNTIL_CLOSE;
  }

  /** Parses the first `byteCount` bytes of `bytes`. Throws if they are not valid HTTP. */
  push(bytes: Uint8Array, byteCount: number, timeMs: number): void {
    for (let offset = 0; offset < byteCount;) {
      const state = this.#state;
      if (state === HEAD) {
        offset = this.#readHead(bytes, offset, byteCount);
      } else if (state === CHUNK_DATA || state === SIZED_BODY || state === UNTIL_CLOSE) {
        const isSized = state !== UNTIL_CLOSE;
        const end = isSized ? Math.min(byteCount, offset + this.#remainingBytes) : byteCount;
        this.#framingBytes = 0;
        this.sink.onData(bytes, offset, end, timeMs);
        if (isSized && (this.#remainingBytes -= end - offset) === 0) {
          this.#state = state === CHUNK_DATA ? CHUNK_END : COMPLETE;
        }
        offset = end;
      } else {
        this.#countFramingBytes(1);
        this.#readFramingByte(bytes[offset++]);
      }
    }
  }

  #countFramingBytes(byteCount: number): void {
    if ((this.#framingBytes += byteCount) <= MAX_FRAMING_BYTES) return;
    throw new Error(`the response's headers or chunk framing exceed ${MAX_FRAMING_BYTES} bytes`);
  }

  #readFramingByte(byte: number): void {
    const state = this.#state;
    if (state === CHUNK_SIZE && HEX_VALUES[byte] >= 0) {
      this.#remainingBytes = this.#remainingBytes * 16 + HEX_VALUES[byte];
      this.#hasSizeDigit = true;
    } else if (state === CHUNK_SIZE || state === CHUNK_EXTENSION) {
      if (!this.#hasSizeDigit) throw new Error("the response has an invalid chunk size");
      if (byte !== LF) this.#state = CHUNK_EXTENSION;
      else this.#state = this.#remainingBytes > 0 ? CHUNK_DATA : TRAILERS;
    } else if (state === COMPLETE) {
      this.keepAlive = false;
    } else if (byte === CR) {
      return;
    } else if (state === CHUNK_END) {
      if (byte !== LF) throw new Error("the response has a chunk longer than its size");
      this.#state = CHUNK_SIZE;
      this.#hasSizeDigit = false;
    } else {
      if (byte === LF && this.#remainingBytes === 0) this.#state = COMPLETE;
      this.#remainingBytes = byte === LF ? 0 : 1;
    }
  }

  /** Returns the offset after the head, or `end` if the head is incomplete. */
  #readHead(bytes: Uint8Array, start: number, end: number): number {
    const partialHead = this.#partialHead;
    if (partialHead || !cachedHead || !matchesBytePattern(bytes, start, end, cachedHead.pattern)) {
      const received = Buffer.concat([partialHead ?? Buffer.alloc(0), bytes.subarray(start, end)]);
      const terminatorIndex = received.indexOf("\r\n\r\n");
      if (terminatorIndex < 0) {
        this.#countFramingBytes(end - start);
        this.#partialHead = received;
        return end;
      }
      this.#partialHead = undefined;
      cachedHead = parseHead(new Uint8Array(received.subarray(0, terminatorIndex + 4)));
    }
    const byteCount = cachedHead.pattern[0] - (partialHead?.length ?? 0);
    this.#countFramingBytes(byteCount);
    if (cachedHead.status >= 200) {
      this.keepAlive = cachedHead.keepAlive;
      this.#state = cachedHead.state;
      this.#remainingBytes = cachedHead.length;
      const { status, encoding, retryAfterMs, metadata } = cachedHead;
      this.sink.onHead(status, encoding, retryAfterMs, metadata);
    }
    return start + byteCount;
  }
}
