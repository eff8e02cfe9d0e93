// The server shares the test's thread, so a busy loop after its writes is a stall of the client.
import { Buffer } from "node:buffer";
import dns from "node:dns";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { constants, createGzip } from "node:zlib";
import { ResponseHandler } from "../../lib/executor/response_handler.ts";
import { PROTOCOLS } from "../../lib/protocols/registry.ts";
import { loadLibc, readWallClockMs } from "../../lib/transports/epoll/libc.ts";
import { poller } from "../../lib/transports/epoll/poller.ts";
import { findEpollLimitation } from "../../lib/transports/epoll/self_test.ts";
import { WallClock } from "../../lib/transports/epoll/wall_clock.ts";
import { createThreadShard } from "../../lib/runner/thread_shard.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";
import { createRunInput } from "../support/pipeline.ts";
import { collectOutput, createWorkspace, ROOT } from "../support/cli.ts";
import {
  DONE,
  formatFinish,
  formatToken,
  sendCompletion,
  sleep,
  startMockEngine,
} from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";
import { openTransport, sendRequest } from "../support/transport.ts";

const skip = await findEpollLimitation();
const STALL_MS = 20;
/** Covers the rounding of records and of the clock offset. */
const TOLERANCE_MS = 0.01;

function blockThread(durationMs) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

/** Calls `write`, blocks the thread, and returns the times between which the write happened. */
function writeAndStall(write) {
  const startMs = performance.now();
  write();
  const endMs = performance.now();
  blockThread(STALL_MS);
  return { startMs, endMs };
}

function assertWithin(timeMs, { startMs, endMs }) {
  const isWithin = timeMs >= startMs - TOLERANCE_MS && timeMs <= endMs + TOLERANCE_MS;
  assert.ok(isWithin, `${timeMs} is not between ${startMs} and ${endMs}`);
}

/** Sends one chat request, which `respond` answers, and returns its `ResponseHandler`. */
async function receiveResponse(respond) {
  await using engine = await startMockEngine(respond);
  using transport = openTransport("epoll", engine.url);
  const { promise, resolve } = Promise.withResolvers();
  const observer = { getLagMs: () => 0, onEnd: resolve };
  const handler = new ResponseHandler(observer, PROTOCOLS.chat, false, 8);
  transport.sendRequest(transport.encodeRequest(Buffer.from("{}")), handler);
  return await promise;
}

/** The end of a response, in a later read than the earlier writes. */
const endLater = (reply) => sleep(STALL_MS).then(() => reply.end(formatFinish() + DONE));

test("a stall does not change the time of an event that ends its read", { skip }, async () => {
  let write;
  const { response, uncertainty } = await receiveResponse((reply) => {
    writeAndStall(() => reply.send(": comment\n\n"));
    write = writeAndStall(() => reply.send(formatToken()));
    endLater(reply);
  });
  assertWithin(response.output.firstAt, write);
  assert.deepEqual(uncertainty.ranges, []);
});

test("events of one segment are exact", { skip }, async () => {
  let write;
  const { response, uncertainty } = await receiveResponse((reply) => {
    write = writeAndStall(() => reply.end(formatToken().repeat(3) + formatFinish() + DONE));
  });
  assertWithin(response.output.firstAt, write);
  assert.deepEqual(uncertainty.ranges, []);
});

test(
  "events merged in one read have an uncertainty that covers their writes",
  { skip },
  async () => {
    let writes;
    const { response, uncertainty } = await receiveResponse((reply) => {
      writes = [0, 1, 2].map(() => writeAndStall(() => reply.send(formatToken())));
      endLater(reply);
    });
    const { firstAt, gapsMs } = response.output;
    assertWithin(firstAt, writes[2]);
    assert.deepEqual(gapsMs, [0, 0]);
    assert.deepEqual(uncertainty.ranges.map(([startIndex, count]) => [startIndex, count]), [[
      0,
      2,
    ]]);
    assert.ok(firstAt - uncertainty.ttftMs <= writes[0].endMs);
  },
);

const ROLE_EVENT = 'data: {"choices":[{"index":0,"delta":{"role":"assistant"}}]}\n\n';

/** Writes `parts` as separate segments of a body without chunked framing, which one read merges. */
async function receiveMergedParts(parts) {
  let writes;
  const handler = await receiveResponse(({ socket }) => {
    socket.write("HTTP/1.0 200 OK\r\n\r\n");
    writes = parts.map((part) => writeAndStall(() => socket.write(part)));
    sleep(STALL_MS).then(() => socket.end("\n\n" + formatFinish() + DONE));
  });
  return { firstAt: handler.response.output.firstAt, uncertainty: handler.uncertainty, writes };
}

test("a first token is exact if it follows the role event in one read", { skip }, async () => {
  const { firstAt, uncertainty, writes } = await receiveMergedParts([ROLE_EVENT, formatToken()]);
  assertWithin(firstAt, writes[1]);
  assert.deepEqual(uncertainty.ranges, []);
});

for (const suffix of [ROLE_EVENT, ": keep-alive\n\n", "event: ping\n"]) {
  test(`a token is uncertain if its read ends with ${suffix.trim()}`, { skip }, async () => {
    const { firstAt, uncertainty, writes } = await receiveMergedParts([formatToken(), suffix]);
    assertWithin(firstAt, writes[1]);
    assert.ok(firstAt - uncertainty.ttftMs <= writes[0].endMs);
  });
}

test("gzip keeps the timestamp and the uncertainty of its input", { skip }, async () => {
  const gzip = createGzip({ flush: constants.Z_SYNC_FLUSH });
  const parts = [];
  for (const text of [formatToken(), formatToken() + formatFinish() + DONE]) {
    await new Promise((resolve) => gzip.write(text, resolve));
    parts.push(gzip.read());
  }
  gzip.destroy();
  let writes;
  const { response, uncertainty } = await receiveResponse(({ socket }) => {
    socket.write("HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n");
    writes = parts.map((part) => writeAndStall(() => socket.write(part)));
  });
  assertWithin(response.output.firstAt, writes[1]);
  assert.ok(response.output.firstAt - uncertainty.ttftMs <= writes[0].endMs);
});

for (const stepMs of [3_600_000, 5, -5, -3_600_000]) {
  test(`a timestamp from before a wall clock step of ${stepMs} ms is discarded`, { skip }, () => {
    let offsetMs = 0;
    const clock = new WallClock(() => readWallClockMs() + offsetMs);
    clock.updateOffset();
    const earliestAt = performance.now();
    const oldTimestampMs = clock.readTimeMs();
    assertWithin(clock.convertTimestamp(oldTimestampMs, earliestAt), {
      startMs: earliestAt,
      endMs: performance.now(),
    });
    offsetMs = stepMs;
    assert.equal(clock.convertTimestamp(clock.readTimeMs(), earliestAt), NaN);
    assert.equal(clock.convertTimestamp(oldTimestampMs, earliestAt), NaN);
    blockThread(1);
    const startMs = performance.now();
    const newTimestampMs = clock.readTimeMs();
    const endMs = performance.now();
    assertWithin(clock.convertTimestamp(newTimestampMs, startMs), { startMs, endMs });
  });
}

test(
  "a read across a wall clock step gets the read time and an uncertainty",
  { skip },
  async () => {
    const { wallClock } = poller;
    // The kernel's timestamps cannot be shifted, so the offset is wrong until the step corrects it.
    let offsetMs = -3_600_000, write;
    poller.wallClock = new WallClock(() => readWallClockMs() + offsetMs);
    try {
      const { response, uncertainty } = await receiveResponse((reply) => {
        write = writeAndStall(() => reply.send(formatToken()));
        offsetMs = 0;
        endLater(reply);
      });
      const { firstAt } = response.output;
      assertWithin(firstAt, { startMs: write.endMs + STALL_MS - 1, endMs: performance.now() });
      assert.ok(firstAt - uncertainty.ttftMs <= write.endMs);
    } finally {
      poller.wallClock = wallClock;
    }
  },
);

test(
  "a body that exceeds the socket buffer arrives intact, with a send uncertainty",
  { skip },
  async () => {
    const body = Buffer.from(
      JSON.stringify(Array.from({ length: 1_000_000 }, (_, index) => index)),
    );
    await using engine = await startMockEngine((reply) => reply.end("x"));
    using transport = openTransport("epoll", engine.url);
    await transport.reserveConnections(1);
    const { promise, resolve } = Promise.withResolvers();
    transport.sendRequest(transport.encodeRequest(body), {
      onSent() {},
      onHead() {},
      onData: (_bytes, _start, _end, _timeMs, source) => resolve(source.sendUncertaintyMs),
      onEnd() {},
    });
    blockThread(STALL_MS);
    assert.ok(await promise >= STALL_MS - 1);
    assert.ok(engine.posts[0].text === body.toString());
  },
);

test("the next address of a host is tried after a refused connection", { skip }, async () => {
  await using engine = await startMockEngine((reply) => reply.end("x"));
  const { lookup } = dns;
  // The engine listens on 127.0.0.1 only.
  dns.lookup = (_host, _options, callback) =>
    callback(null, [{ address: "::1" }, { address: "127.0.0.1" }]);
  try {
    using transport = openTransport("epoll", engine.url.replace("127.0.0.1", "localhost"));
    const { text, failure } = await sendRequest(transport).ended;
    assert.deepEqual([text, failure], ["x", undefined]);
  } finally {
    dns.lookup = lookup;
  }
});

test("a failed lookup falls back to the host's last addresses", { skip }, async () => {
  await using engine = await startMockEngine((reply) => reply.end("x"));
  const { lookup } = dns;
  const sendToHost = async (host) => {
    using transport = openTransport("epoll", engine.url.replace("127.0.0.1", host));
    return await sendRequest(transport).ended;
  };
  try {
    dns.lookup = (_host, _options, callback) => callback(null, [{ address: "127.0.0.1" }]);
    assert.equal((await sendToHost("resolved.test")).text, "x");
    dns.lookup = (_host, _options, callback) => callback(new Error("getaddrinfo ENOTFOUND"));
    assert.equal((await sendToHost("resolved.test")).text, "x");
    assert.match((await sendToHost("unresolved.test")).failure.message, /ENOTFOUND/);
  } finally {
    dns.lookup = lookup;
  }
});

test("the poller shortens its slices while it waits for another thread", { skip }, async () => {
  const { sliceMs } = poller, clock = poller.createClock();
  const { promise, resolve } = Promise.withResolvers();
  const measureMinSliceMs = async (sliceCount) => {
    let minMs = Infinity;
    for (let index = 0; index < sliceCount; index++) {
      const startMs = performance.now();
      await setImmediate();
      // The first iteration may precede the poller's first slice.
      if (index > 0) minMs = Math.min(minMs, performance.now() - startMs);
    }
    return minMs;
  };
  loadLibc();
  poller.sliceMs = STALL_MS;
  clock.setTimer(performance.now() + 60_000, () => {});
  try {
    const result = poller.waitForThread(promise);
    assert.ok(await measureMinSliceMs(20) < STALL_MS);
    resolve("value");
    assert.equal(await result, "value");
    assert.ok(await measureMinSliceMs(3) >= STALL_MS);
  } finally {
    poller.sliceMs = sliceMs;
    clock.setTimer(Infinity, () => {});
  }
});

test("a thread that fails closes its connections", { skip }, async () => {
  const [received, closed] = [Promise.withResolvers(), Promise.withResolvers()];
  await using engine = await startMockEngine(({ socket }) => {
    socket.on("close", closed.resolve);
    received.resolve();
  });
  const { runPlan } = await prepareRun(
    createRunInput(engine.url, { client: { transport: "epoll" } }),
  );
  const shard = createThreadShard(runPlan, {});
  const warmUp = shard.warmUp("a", 1).catch(() => {});
  await received.promise;
  // `run` fails without `prepare`, which stops the thread without a call of `close`.
  await assert.rejects(shard.run(0, () => {}));
  await Promise.all([warmUp, closed.promise]);
});

function runDeno(workspace, args, env = {}) {
  return collectOutput(
    new Deno.Command(Deno.execPath(), {
      args: ["run", "--quiet", "--config", join(ROOT, "deno.json"), ...args],
      env: { RUNBIND_DATA: ":memory:", ...env },
      cwd: workspace.directory,
      stdin: "null",
      stdout: "piped",
      stderr: "piped",
    }).spawn(),
  );
}

test(
  "TLS has the time of the real write, and the kernel's receive timestamps",
  { skip },
  async () => {
    using workspace = createWorkspace();
    const args =
      "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost";
    await new Deno.Command("openssl", { args: args.split(" "), cwd: workspace.directory }).output();
    // DENO_CERT is read when a process starts.
    const script = join(import.meta.dirname, "epoll_tls_client.ts");
    const { stdout, stderr } = await runDeno(workspace, ["-A", script], { DENO_CERT: "cert.pem" });
    assert.equal(stderr, "");
    for (const { send, read, sentAtMs, timeMs, ...checks } of JSON.parse(stdout)) {
      assertWithin(sentAtMs, send);
      assertWithin(timeMs, read);
      assert.deepEqual(checks, { isEncryptedBeforeSend: true, isIntact: true });
    }
  },
);

test("permissions decide the transport and limit its connections", { skip }, async (t) => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(sendCompletion);
  const runBench = async (permissions, url, ...flags) =>
    (await runDeno(workspace, [
      ...["--allow-read", "--allow-write", "--allow-env", ...permissions, join(ROOT, "main.ts")],
      ...["bench", "--url", url, "--model", "mock", "--rate", "100", "--requests", "2", "--json"],
      ...flags,
    ])).json;

  await t.test("auto selects socket without FFI", async () => {
    const { report } = await runBench(["--allow-net"], engine.url);
    const [{ requests, client }] = report.results;
    assert.deepEqual(
      [report.transport, report.timestamp_source, requests.ok, client.error_bound],
      ["socket", "event_loop", 2, undefined],
    );
  });

  await t.test("an explicit epoll without FFI is an error", async () => {
    const { error } = await runBench(["--allow-net"], engine.url, "--transport", "epoll");
    assert.equal(error.code, "transport_unavailable");
    assert.match(error.message, /FFI permission/);
  });

  const url = new URL(engine.url.replace("127.0.0.1", "localhost"));
  await t.test("a permission for one host and port suffices", async () => {
    const { report } = await runBench(
      ["--allow-ffi", `--allow-net=127.0.0.1,${url.host}`],
      url.href,
    );
    assert.deepEqual(
      [report.transport, report.timestamp_source, report.results[0].requests.ok],
      ["epoll", "kernel", 2],
    );
  });

  await t.test("FFI does not bypass the network permission", async () => {
    const postCount = engine.posts.length;
    const { report } = await runBench(["--allow-ffi", "--allow-net=127.0.0.1"], url.href);
    assert.deepEqual([report.transport, report.verdict.state], ["epoll", "BLOCKED"]);
    assert.match(report.verdict.reasons[0], /Requires net access/);
    assert.equal(engine.posts.length, postCount);
  });
});
