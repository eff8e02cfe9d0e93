import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * A TCP proxy to `targetUrl` that accepts immediately and forwards nothing for `setupMs`, as a tunnel
 * does. `earlyPostCount` counts the POST requests that arrived during that setup.
 */
export async function startDelayingProxy(targetUrl, setupMs) {
  const sockets = new Set();
  const counts = { connectionCount: 0, earlyPostCount: 0 };
  const server = createServer((client) => {
    counts.connectionCount++;
    const upstream = connect(Number(new URL(targetUrl).port), "127.0.0.1");
    const earlyChunks = [];
    const bufferChunk = (bytes) => {
      earlyChunks.push(bytes);
      if (bytes.toString().startsWith("POST ")) counts.earlyPostCount++;
    };
    const timer = setTimeout(() => {
      for (const bytes of earlyChunks) upstream.write(bytes);
      client.off("data", bufferChunk).pipe(upstream).pipe(client);
    }, setupMs);
    for (const socket of [client, upstream]) sockets.add(socket.setNoDelay().on("error", () => {}));
    client.on("data", bufferChunk).on("close", () => (clearTimeout(timer), upstream.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    counts,
    [Symbol.asyncDispose]() {
      for (const socket of sockets) socket.destroy();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}
