import { Buffer } from "node:buffer";
import { TRANSPORTS } from "../../lib/transports/registry.ts";
import { poller } from "../../lib/transports/epoll/poller.ts";

// Mock servers share the test's thread, and Deno reads their sockets only every 61 slices.
poller.sliceMs = 0.02;

/** A transport to the chat endpoint of `baseUrl`: `using transport = openTransport(name, url)`. */
export function openTransport(name, baseUrl, headers = {}) {
  const transport = TRANSPORTS[name](`${baseUrl}/v1/chat/completions`, headers);
  return Object.assign(transport, { [Symbol.dispose]: () => transport.close() });
}

/** Sends one request and records its listener's calls. `onData` returns true when it needs no more. */
export function sendRequest(
  transport,
  onData = () => false,
  request = transport.encodeRequest(Buffer.from("{}")),
) {
  const { promise: ended, resolve } = Promise.withResolvers();
  const record = { chunks: [], text: "", endCount: 0, ended };
  record.cancel = transport.sendRequest(request, {
    onSent: (sentAtMs, waitedMs, includesHandshake) =>
      Object.assign(record, { sentAtMs, waitedMs, includesHandshake }),
    onHead: (status) => record.status = status,
    onData(bytes, start, end, timeMs) {
      const text = Buffer.from(bytes.subarray(start, end)).toString();
      record.chunks.push({ text, timeMs });
      record.text += text;
      return onData(record);
    },
    onEnd(_timeMs, failure) {
      record.endCount++;
      resolve(Object.assign(record, { failure }));
    },
  });
  return record;
}
