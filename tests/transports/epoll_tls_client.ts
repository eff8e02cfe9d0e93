// Prints the timestamps of HTTPS requests on `epoll`, with a stall after each send and each response.
import { Buffer } from "node:buffer";
import { PolledSocket } from "../../lib/transports/epoll/polled_socket.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { openTransport, sendRequest } from "../support/transport.ts";

const blockThread = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
const tls = { key: Deno.readTextFileSync("key.pem"), cert: Deno.readTextFileSync("cert.pem") };
let readWindow;
await using engine = await startMockEngine((reply) => {
  readWindow = { startMs: performance.now() };
  // The server's own encryption is also deferred.
  reply.socket.write("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nx", () => {
    readWindow.endMs = performance.now();
    blockThread();
  });
}, { tls });
using transport = openTransport("epoll", engine.url.replace("127.0.0.1", "localhost"));
transport.isKeepAliveConfirmed = true;
const { writeMessage } = PolledSocket.prototype;
let firstWriteLength;
PolledSocket.prototype.writeMessage = function (bytes, ...args) {
  firstWriteLength = bytes.length;
  writeMessage.call(this, bytes, ...args);
};
const results = [];
for (const length of [10, 1_000_000, 10]) {
  await transport.reserveConnections(1);
  const body = JSON.stringify({ text: "x".repeat(length) });
  const startMs = performance.now();
  const record = sendRequest(transport, undefined, transport.encodeRequest(Buffer.from(body)));
  const firstSentAtMs = record.sentAtMs;
  blockThread();
  const stallEndMs = performance.now();
  const { sentAtMs, chunks: [{ timeMs }] } = await record.ended;
  // A write that was deferred cannot precede the end of the stall.
  const send = {
    startMs: sentAtMs === firstSentAtMs ? startMs : stallEndMs,
    endMs: readWindow.startMs,
  };
  results.push({
    send,
    read: readWindow,
    sentAtMs,
    timeMs,
    isEncryptedBeforeSend: firstWriteLength > body.length,
    isIntact: engine.posts.at(-1).text === body,
  });
}
console.log(JSON.stringify(results));
