/**
 * A byte sequence packed into doubles, which compare several times faster than single bytes. Equal
 * doubles have equal bytes, except for ±0, whose NULs do not occur in text. Bytes that encode a
 * NaN never match, which only disables the fast path.
 */
export type BytePattern = [byteLength: number, ...words: number[]];

/** The last word may overlap the previous one. Fewer than eight bytes are stored unpacked. */
export function createBytePattern(bytes: Uint8Array, start: number, end: number): BytePattern {
  if (end - start < 8) return [end - start, ...bytes.subarray(start, end)];
  const view = getDataView(bytes);
  const pattern: BytePattern = [end - start];
  for (let offset = start; offset < end; offset += 8) {
    pattern.push(view.getFloat64(Math.min(offset, end - 8), true));
  }
  return pattern;
}

/** Whether `bytes[start..end)` starts with `pattern`. */
export function matchesBytePattern(
  bytes: Uint8Array,
  start: number,
  end: number,
  pattern: BytePattern,
): boolean {
  const lastOffset = start + pattern[0] - 8;
  if (lastOffset + 8 > end) return false;
  if (lastOffset < start) {
    for (let index = 1; index < pattern.length; index++) {
      if (bytes[start + index - 1] !== pattern[index]) return false;
    }
    return true;
  }
  const view = getDataView(bytes);
  for (let index = 1, offset = start; index < pattern.length; index++, offset += 8) {
    const word = view.getFloat64(offset < lastOffset ? offset : lastOffset, true);
    if (word !== pattern[index]) return false;
  }
  return true;
}

let cachedBytes: Uint8Array | undefined;
let cachedView: DataView;

/** All plain TCP sockets read into one buffer, so one cached view saves an allocation per read. */
function getDataView(bytes: Uint8Array): DataView {
  if (bytes === cachedBytes) return cachedView;
  cachedBytes = bytes;
  return cachedView = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}
