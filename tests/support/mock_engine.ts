import { Buffer } from "node:buffer";
import { once } from "node:events";
import { createServer } from "node:net";
import { createServer as createTlsServer } from "node:tls";

export { setTimeout as sleep } from "node:timers/promises";

export const formatEvent = (data) =>
  `data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;
export const formatDelta = (fields, finish_reason = null) =>
  formatEvent({ choices: [{ index: 0, delta: fields, finish_reason }] });
export const formatToken = (content = " x") => formatDelta({ content });
export const formatFinish = (reason = "length") => formatDelta({}, reason);
export const formatUsage = (completion_tokens, prompt_tokens = 8) =>
  formatEvent({ choices: [], usage: { prompt_tokens, completion_tokens } });
export const DONE = formatEvent("[DONE]");

const RESPONSE_HEAD =
  "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

/** A handler's response writer. `send` writes one HTTP chunk, preceded by the head on the first call. */
function createReply(socket) {
  let isHeadSent = false;
  const encodeChunk = (data) => {
    const bytes = Buffer.from(data);
    const head = isHeadSent ? "" : RESPONSE_HEAD;
    isHeadSent = true;
    return Buffer.concat([
      Buffer.from(`${head}${bytes.length.toString(16)}\r\n`),
      bytes,
      Buffer.from("\r\n"),
    ]);
  };
  return {
    socket,
    send: (data) => socket.write(encodeChunk(data)),
    end: (data) =>
      socket.write(Buffer.concat([...data ? [encodeChunk(data)] : [], Buffer.from("0\r\n\r\n")])),

    respond(status, body, headers = "") {
      const text = typeof body === "string" ? body : JSON.stringify(body);
      socket.write(
        `HTTP/1.1 ${status} X\r\n${headers}content-length: ${
          Buffer.byteLength(text)
        }\r\n\r\n${text}`,
      );
    },
  };
}

/** The prompt tokens of a request body, at one token per word. */
export const countWords = (text) => text.split(" ").length;

/** Responds immediately with the requested number of tokens. */
export function sendCompletion(reply, { body, text }) {
  const count = body.max_tokens ?? body.max_completion_tokens ?? 2;
  reply.end(
    formatToken().repeat(count) + formatFinish() + formatUsage(count, countWords(text)) + DONE,
  );
}

/**
 * Starts an engine on a raw loopback socket, so that a test controls every response byte. `posts`
 * records each POST with a body, and `controlRequests` the rest. `gets` maps paths to response bodies.
 */
export async function startMockEngine(handler = sendCompletion, { gets = {}, tls } = {}) {
  const bodyByPath = { "/v1/models": { data: [{ id: "mock" }] }, ...gets };
  const [posts, controlRequests, sockets] = [[], [], new Set()];
  const handleConnection = (socket) => {
    let pending = Buffer.alloc(0);
    sockets.add(
      socket.setNoDelay(true).on("error", () => {}).on("close", () => sockets.delete(socket)),
    );
    socket.on("data", (bytes) => {
      pending = Buffer.concat([pending, bytes]);
      const headLength = pending.indexOf("\r\n\r\n");
      if (headLength < 0) return;
      const [requestLine, ...fields] = pending.subarray(0, headLength).toString().split("\r\n");
      const headers = Object.fromEntries(
        fields.map((field) => /^(.*?): ?(.*)$/.exec(field)).map((
          [, name, value],
        ) => [name.toLowerCase(), value]),
      );
      const end = headLength + 4 + Number(headers["content-length"] ?? 0);
      if (pending.length < end) return;
      const [method, path] = requestLine.split(" ");
      const text = pending.subarray(headLength + 4, end).toString();
      pending = pending.subarray(end);
      const reply = createReply(socket);
      if (method === "POST" && text) {
        posts.push({ path, headers, text, body: JSON.parse(text), index: posts.length });
        return handler(reply, posts.at(-1));
      }
      controlRequests.push({ method, path, headers });
      const body = typeof bodyByPath[path] === "function"
        ? bodyByPath[path](reply)
        : bodyByPath[path] ?? null;
      if (body !== undefined) reply.respond(body === null ? 404 : 200, body ?? "");
    });
  };
  const server = tls ? createTlsServer(tls, handleConnection) : createServer(handleConnection);
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const closeServer = () => {
    for (const socket of sockets) socket.destroy();
    return new Promise((resolve) => server.close(resolve));
  };
  return {
    url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`,
    posts,
    controlRequests,

    close: closeServer,
    [Symbol.asyncDispose]: closeServer,
  };
}
