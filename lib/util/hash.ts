import { createHash, type Hash } from "node:crypto";
import { crc32 } from "node:zlib";
import { toCanonicalJson } from "./json.ts";

export type Bytes = Uint8Array<ArrayBuffer>;

export const DIGEST_BYTES = 32;

const encoder = new TextEncoder();

export function encodeUtf8(text: string): Bytes {
  return encoder.encode(text);
}

/** SHA-256 in lower-case hex; text is hashed as UTF-8. */
export async function computeSha256(data: Bytes | string): Promise<string> {
  const bytes = typeof data === "string" ? encodeUtf8(data) : data;
  return new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)).toHex();
}

/** SHA-256 of a value's canonical JSON. */
export function hashCanonicalJson(value: unknown): Promise<string> {
  return computeSha256(toCanonicalJson(value));
}

/** For incremental or synchronous hashing, neither of which Web Crypto supports. */
export function createSha256(): Hash {
  return createHash("sha256");
}

/** CRC-32, continued from `previous`. It detects accidental changes, at an eighth of SHA-256's cost. */
export function computeChecksum(bytes: Uint8Array, previous = 0): number {
  return bytes.length > 0 ? crc32(bytes, previous) : previous;
}

export async function hashStream(chunks: AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createSha256();
  for await (const chunk of chunks) hash.update(chunk);
  return hash.digest("hex");
}

/** Equals `hashCanonicalJson` of the digests as a hex array. Each buffer holds binary digests. */
export function hashDigestList(buffers: Iterable<Uint8Array>): string {
  const hash = createSha256();
  let text = "[";
  let separator = "";
  for (const buffer of buffers) {
    for (let offset = 0; offset < buffer.length; offset += DIGEST_BYTES) {
      text += `${separator}"${buffer.subarray(offset, offset + DIGEST_BYTES).toHex()}"`;
      separator = ",";
      if (text.length < 65536) continue;
      hash.update(text);
      text = "";
    }
  }
  return hash.update(`${text}]`).digest("hex");
}
