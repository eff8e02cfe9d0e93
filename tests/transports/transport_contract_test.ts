// The contract of `Transport`, run over every registered transport. The proxy counts the requests
// that arrived during its setup, so no assertion depends on an upper bound of time.
import { Buffer } from "node:buffer";
import { TRANSPORTS } from "../../lib/transports/registry.ts";
import { startDelayingProxy } from "../support/delaying_proxy.ts";
import {
  DONE,
  formatToken,
  sendCompletion,
  sleep,
  startMockEngine,
} from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { openTransport, sendRequest } from "../support/transport.ts";

const SETUP_MS = 100;
const TIMER_TOLERANCE_MS = 3;

for (const name of Object.keys(TRANSPORTS)) {
  test(`${name}: a request is sent with its headers and a copy of its body`, async () => {
    await using engine = await startMockEngine((reply) => reply.respond(201, "created"));
    using transport = openTransport(name, engine.url, { "x-pool": "blue" });
    const body = Buffer.from('{"a":"é"}');
    const request = transport.encodeRequest(body);
    body.fill(0);
    const { status, text, failure } = await sendRequest(transport, undefined, request).ended;
    assert.deepEqual([status, text, failure], [201, "created", undefined]);
    assert.deepEqual(
      engine.posts.map((
        { path, text, headers },
      ) => [path, text, headers["x-pool"], headers["accept-encoding"]]),
      [["/v1/chat/completions", '{"a":"é"}', "blue", "identity"]],
    );
  });

  test(`${name}: a chunk's timestamp lies between its write and its delivery`, async () => {
    let writeMs, deliveryMs;
    await using engine = await startMockEngine((reply) => {
      writeMs = performance.now();
      reply.end("x");
    });
    using transport = openTransport(name, engine.url);
    const { sentAtMs, chunks: [{ timeMs }] } = await sendRequest(transport, () => {
      deliveryMs = performance.now();
    }).ended;
    const timesMs = [sentAtMs, writeMs, timeMs, deliveryMs];
    assert.deepEqual(timesMs, timesMs.toSorted((a, b) => a - b));
    assert.ok(["event_loop", "kernel"].includes(transport.timestampSource));
  });

  for (
    const [description, respond, expectedOutcome] of [
      ["a redirect", (reply) => reply.respond(307, "", "location: /other\r\n"), undefined],
      ["a close before the head", ({ socket }) => socket.end(), "connect_error"],
      ["a close in the body", (reply) => (reply.send("x"), reply.socket.end()), "truncated"],
    ]
  ) {
    test(`${name}: ${description} on a reused connection does not resend the request`, async () => {
      await using engine = await startMockEngine((reply, post) =>
        post.index === 0 ? sendCompletion(reply, post) : sleep(100).then(() => respond(reply))
      );
      using transport = openTransport(name, engine.url);
      transport.isKeepAliveConfirmed = true;
      await sendRequest(transport).ended;
      const { failure, endCount } = await sendRequest(transport).ended;
      assert.deepEqual([failure?.outcome, endCount, engine.posts.length], [expectedOutcome, 1, 2]);
    });
  }

  test(`${name}: a refused connection is a connect_error without a send timestamp`, async () => {
    const engine = await startMockEngine();
    await engine.close();
    using transport = openTransport(name, engine.url);
    const { failure, sentAtMs = null } = await sendRequest(transport).ended;
    assert.deepEqual([failure.outcome, sentAtMs], ["connect_error", null]);
  });

  test(`${name}: close ends open connections without calling the listener`, async () => {
    const serverClosed = Promise.withResolvers();
    await using engine = await startMockEngine((reply) => {
      reply.socket.on("close", serverClosed.resolve);
      reply.send(formatToken());
    });
    using transport = openTransport(name, engine.url);
    const record = sendRequest(transport, () => void setTimeout(() => transport.close()));
    await serverClosed.promise;
    assert.equal(record.endCount, 0);
  });

  test(`${name}: no request of a sweep waits for connection setup after it is sent`, async () => {
    await using engine = await startMockEngine();
    await using proxy = await startDelayingProxy(engine.url, SETUP_MS);
    const { lines } = await runPipeline(proxy.url, {
      client: { transport: name },
      workload: { requests: 64, warmup: 1 },
      load: [{ concurrency: 1 }, { concurrency: 32 }],
    });
    assert.equal(lines.filter(({ outcome }) => outcome === "ok").length, 128);
    assert.equal(engine.posts.length, 129);
    // Only the warm-up request, which is not measured.
    assert.ok(proxy.counts.earlyPostCount <= 1, `${proxy.counts.earlyPostCount} early requests`);
  });

  test(`${name}: cancelling closes the connection, and its replacement is set up first`, async () => {
    let serverClosed;
    await using engine = await startMockEngine((reply, post) => {
      if (post.index > 0) return sendCompletion(reply, post);
      serverClosed = new Promise((resolve) => reply.socket.on("close", resolve));
      reply.send(formatToken());
    });
    await using proxy = await startDelayingProxy(engine.url, SETUP_MS);
    using transport = openTransport(name, proxy.url);
    await transport.reserveConnections(1);
    const { promise: cancelled, resolve } = Promise.withResolvers();
    const first = sendRequest(transport, (record) => resolve(record.cancel()));
    await cancelled;
    const second = await sendRequest(transport).ended;
    await serverClosed;
    assert.deepEqual([first.endCount, second.failure, engine.posts.length], [0, undefined, 2]);
    assert.deepEqual([second.includesHandshake, proxy.counts.earlyPostCount], [false, 0]);
    assert.ok(second.waitedMs >= SETUP_MS - TIMER_TOLERANCE_MS);
  });

  test(`${name}: a response that stays open after its last event is closed`, async () => {
    let serverClosed;
    await using engine = await startMockEngine((reply) => {
      serverClosed = new Promise((resolve) => reply.socket.on("close", resolve));
      reply.send(formatToken() + DONE);
    });
    using transport = openTransport(name, engine.url);
    const { failure } = await sendRequest(transport, () => true).ended;
    await serverClosed;
    assert.equal(failure, undefined);
  });

  test(`${name}: cancelling an ended request does not affect the connection's next request`, async () => {
    const sockets = new Set();
    await using engine = await startMockEngine((reply, post) => {
      sockets.add(reply.socket);
      sleep(10).then(() => sendCompletion(reply, post));
    });
    using transport = openTransport(name, engine.url);
    transport.isKeepAliveConfirmed = true;
    const first = await sendRequest(transport).ended;
    const second = sendRequest(transport);
    first.cancel();
    assert.deepEqual([(await second.ended).failure, sockets.size], [undefined, 1]);
  });

  test(`${name}: consecutive requests open no additional connection`, async () => {
    await using engine = await startMockEngine();
    await using proxy = await startDelayingProxy(engine.url, 0);
    using transport = openTransport(name, proxy.url);
    transport.isKeepAliveConfirmed = true;
    await Promise.all(Array.from({ length: 4 }, async () => {
      for (let index = 0; index < 50; index++) await sendRequest(transport).ended;
    }));
    assert.deepEqual([engine.posts.length, proxy.counts.connectionCount], [200, 4]);
  });

  test(`${name}: requests are flagged if an HTTP/1.0 server makes setup unavoidable`, async () => {
    const sendHttp10Response = ({ socket }) =>
      void socket.end("HTTP/1.0 200 OK\r\ncontent-length: 1\r\n\r\nx");
    await using engine = await startMockEngine(sendHttp10Response, {
      gets: { "/v1/models": sendHttp10Response },
    });
    await using proxy = await startDelayingProxy(engine.url, 3 * SETUP_MS);
    using transport = openTransport(name, proxy.url);
    await transport.reserveConnections(0);
    const flags = [];
    for (let index = 0; index < 2; index++) {
      flags.push((await sendRequest(transport).ended).includesHandshake);
    }
    assert.deepEqual([flags, proxy.counts.earlyPostCount], [[true, true], 2]);
  });

  test(`${name}: "close" on a second Connection line ends reuse`, async () => {
    const sockets = new Set();
    await using engine = await startMockEngine((reply) => {
      sockets.add(reply.socket);
      reply.respond(200, "x", "Connection: x-first\r\nConnection: Close\r\nConnection: x-last\r\n");
    });
    using transport = openTransport(name, engine.url);
    transport.isKeepAliveConfirmed = true;
    for (let index = 0; index < 3; index++) await sendRequest(transport).ended;
    assert.equal(sockets.size, 3);
  });

  const chunkedHead = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
  for (
    const [part, start, filler] of [
      ["header line", "HTTP/1.1 200 OK\r\nx: ", "x"],
      ["chunk extension", `${chunkedHead}1;`, "x"],
      ["chunk size", chunkedHead, "f"],
      ["trailer", `${chunkedHead}0\r\nx: `, "x"],
    ]
  ) {
    test(`${name}: a ${part} of 2 MB fails the request`, async () => {
      await using engine = await startMockEngine(({ socket }) =>
        socket.write(start + filler.repeat(2_000_000))
      );
      using transport = openTransport(name, engine.url);
      assert.ok((await sendRequest(transport).ended).failure);
    });
  }
}

test("fetch: a probe that is never answered does not block requests, which are flagged", async () => {
  let probeCount = 0;
  const gets = { "/v1/models": () => ++probeCount <= 2 ? { data: [] } : undefined };
  await using engine = await startMockEngine(sendCompletion, { gets });
  using transport = openTransport("fetch", engine.url);
  await transport.reserveConnections(0);
  const { failure, includesHandshake } = await sendRequest(transport).ended;
  assert.deepEqual([failure, includesHandshake, engine.posts.length], [undefined, true, 1]);
});
