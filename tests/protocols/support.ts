import { ResponseHandler } from "../../lib/executor/response_handler.ts";
import { TRANSPORT_NAMES } from "../../lib/schema/manifest.ts";
import { findEpollLimitation } from "../../lib/transports/epoll/self_test.ts";

const hasEpoll = !await findEpollLimitation();
export const AVAILABLE_TRANSPORTS = TRANSPORT_NAMES.filter((name) => name !== "epoll" || hasEpoll);

export const toBytes = (data) => typeof data === "string" ? new TextEncoder().encode(data) : data;

/** Splits `bytes` into non-empty chunks at each of `offsets`, modulo its length. */
export function splitBytes(bytes, offsets) {
  const starts = [...new Set([0, ...offsets.map((offset) => offset % bytes.length)])]
    .sort((a, b) => a - b);
  return starts.map((start, index) => bytes.subarray(start, starts[index + 1]));
}

/** Passes `[timeMs, data]` chunks to a response handler. `retainsText` disables byte templates. */
export function decodeResponse(protocol, chunks, { retainsText = false, tokenLimit = null } = {}) {
  const observer = { getLagMs: () => 0, onEnd() {} };
  const handler = new ResponseHandler(observer, protocol, retainsText, tokenLimit);
  handler.onHead(200);
  for (const [timeMs, data] of chunks) {
    const bytes = toBytes(data);
    handler.onData(bytes, 0, bytes.length, timeMs);
  }
  handler.onEnd(chunks.at(-1)?.[0] ?? 0);
  return handler;
}
