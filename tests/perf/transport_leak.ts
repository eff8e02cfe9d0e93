// Sends requests through one transport, and prints its descriptor count and memory after each tenth.
//
//   deno run -A --v8-flags=--expose-gc tests/perf/transport_leak.ts [TRANSPORT] [REQUEST_COUNT]
//
// Every 200th request is cancelled, which replaces its connection. Needs Linux.
import { Buffer } from "node:buffer";
import { TRANSPORTS } from "../../lib/transports/registry.ts";
import { startThread } from "../../lib/simulator/thread.ts";

const [name = "epoll", requestCount = 1_000_000] = Deno.args;
const CONCURRENCY = 64;
const BODY = Buffer.from('{"max_tokens":1}');
const SERVER_SOURCE = `
  import { startCalibrationServer } from "${
  import.meta.resolve("../../lib/executor/calibration_server.ts")
}";
  const { url } = await startCalibrationServer({ ttft_ms: 0.001, itl_ms: 0 }, { usesEpoll: true });
  postMessage(url);
`;

const server = await startThread(`data:text/javascript,${encodeURIComponent(SERVER_SOURCE)}`);
const transport = TRANSPORTS[name](`${server.message}/v1/chat/completions`, {});
transport.isKeepAliveConfirmed = true;
let sentCount = 0, failureCount = 0;

function sendRequest() {
  const isCancelled = ++sentCount % 200 === 0;
  return new Promise((resolve) => {
    const cancel = transport.sendRequest(transport.encodeRequest(BODY), {
      onSent() {},
      onHead: () => isCancelled && resolve(cancel()),
      onData: () => false,
      onEnd: (_timeMs, failure) => resolve(failure && failureCount++),
    });
  });
}

function printUsage(stage) {
  globalThis.gc();
  const { heapUsed, external, rss } = Deno.memoryUsage();
  const [heapMb, externalMb, rssMb] = [heapUsed, external, rss].map((bytes) =>
    (bytes / 1e6).toFixed(1)
  );
  const descriptorCount = [...Deno.readDirSync("/proc/self/fd")].length;
  console.log(
    JSON.stringify({ stage, sentCount, failureCount, descriptorCount, heapMb, externalMb, rssMb }),
  );
}

printUsage("start");
for (let tenth = 1; tenth <= 10; tenth++) {
  await Promise.all(Array.from({ length: CONCURRENCY }, async () => {
    while (sentCount < tenth * requestCount / 10) await sendRequest();
  }));
  // A step also calls this regularly, and it removes the closed connections from the pool.
  await transport.reserveConnections(0);
  printUsage("running");
}
transport.close();
await new Promise((resolve) => setTimeout(resolve, 500));
printUsage("closed");
Deno.exit();
