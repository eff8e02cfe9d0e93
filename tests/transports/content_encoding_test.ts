import { Buffer } from "node:buffer";
import { once } from "node:events";
import zlib from "node:zlib";
import { listModels } from "../../lib/engines/server_info.ts";
import { TRANSPORTS } from "../../lib/transports/registry.ts";
import { DONE, formatFinish, formatToken, sleep, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { openTransport, sendRequest } from "../support/transport.ts";

const COMPRESSORS = {
  gzip: zlib.createGzip,
  deflate: zlib.createDeflate,
  br: zlib.createBrotliCompress,
  zstd: zlib.createZstdCompress,
};

function writeEncoded({ socket }, encoding, bytes) {
  const head =
    `HTTP/1.1 200 OK\r\ncontent-encoding: ${encoding}\r\ncontent-length: ${bytes.length}`;
  socket.write(Buffer.concat([Buffer.from(`${head}\r\n\r\n`), bytes]));
}

/** Starts a chunked, compressed response. `send` flushes, as a streaming gateway does. */
function startEncoded({ socket }, encoding) {
  socket.write(
    `HTTP/1.1 200 OK\r\ncontent-encoding: ${encoding}\r\ntransfer-encoding: chunked\r\n\r\n`,
  );
  const compressor = COMPRESSORS[encoding]()
    .on("data", (bytes) => {
      socket.write(`${bytes.length.toString(16)}\r\n`);
      socket.write(Buffer.concat([bytes, Buffer.from("\r\n")]));
    })
    .on("end", () => socket.write("0\r\n\r\n"));
  return {
    send: (text) => new Promise((resolve) => (compressor.write(text), compressor.flush(resolve))),
    end: () => once(compressor.end(), "end"),
  };
}

for (const name of Object.keys(TRANSPORTS)) {
  for (const encoding of Object.keys(COMPRESSORS)) {
    test(`${name}: each ${encoding} event is delivered before the next one is sent`, async () => {
      const events = [formatToken("a"), formatToken("€"), formatToken("b".repeat(100_000)), DONE];
      const writeTimes = [];
      let delivered;
      await using engine = await startMockEngine(async (reply) => {
        const stream = startEncoded(reply, encoding);
        for (const event of events) {
          delivered = Promise.withResolvers();
          writeTimes.push(performance.now());
          await Promise.all([stream.send(event), delivered.promise]);
        }
        await stream.end();
      });
      using transport = openTransport(name, engine.url);
      const eventTimes = [];
      const { text, failure } = await sendRequest(transport, ({ text, chunks }) => {
        if (text.endsWith("\n\n")) delivered.resolve(eventTimes.push(chunks.at(-1).timeMs));
      }).ended;
      assert.deepEqual([text, failure], [events.join(""), undefined]);
      eventTimes.forEach((timeMs, index) =>
        assert.ok(timeMs >= writeTimes[index] && timeMs <= (writeTimes[index + 1] ?? Infinity))
      );
    });
  }

  test(`${name}: a gzip stream that stays open after [DONE] is measured`, async () => {
    await using engine = await startMockEngine(async (reply) => {
      const stream = startEncoded(reply, "gzip");
      await sleep(50);
      await stream.send(formatToken());
      await sleep(50);
      await stream.send(formatToken() + formatFinish() + DONE);
    });
    const { lines: [record] } = await runPipeline(engine.url, { client: { transport: name } });
    assert.deepEqual([record.outcome, record.gaps_ms.length], ["ok", 1]);
    assert.ok(record.ttft_ms >= 48 && record.e2e_ms >= 96);
  });

  test(`${name}: decoding stops when the listener has enough bytes`, async () => {
    const bytes = zlib.gzipSync(Buffer.alloc(32_000_000));
    await using engine = await startMockEngine((reply) => writeEncoded(reply, "gzip", bytes));
    using transport = openTransport(name, engine.url);
    const { text } = await sendRequest(transport, ({ text }) => text.length >= 100_000).ended;
    assert.ok(text.length >= 100_000 && text.length < 200_000);
  });

  test(`${name}: an unsupported or invalid encoding is a stream_error that names it`, async () => {
    await using engine = await startMockEngine((reply, { index }) =>
      writeEncoded(reply, ["compress", "gzip"][index], Buffer.from(formatToken()))
    );
    using transport = openTransport(name, engine.url);
    for (const expected of [/unsupported Content-Encoding .*: compress/, /invalid gzip body/]) {
      const { failure } = await sendRequest(transport).ended;
      assert.equal(failure.outcome, "stream_error");
      assert.match(`${failure.message}: ${failure.engineText}`, expected);
    }
  });
}

test("a control response is decoded, and bounded by its decoded size", async () => {
  const bodies = [JSON.stringify({ data: [{ id: "mock" }] }), " ".repeat(5_000_000)];
  await using engine = await startMockEngine(undefined, {
    gets: { "/v1/models": (reply) => writeEncoded(reply, "gzip", zlib.gzipSync(bodies.shift())) },
  });
  const target = { endpoint: engine.url, headers: {} };
  assert.equal((await listModels(target)).models[0].id, "mock");
  assert.match((await listModels(target)).error, /exceeds 4194304 bytes/);
});
