import * as fc from "fast-check";
import { ResponseParser } from "../../lib/transports/response_parser.ts";
import { splitBytes, toBytes } from "../protocols/support.ts";
import { assert, test } from "../support/test.ts";

function parseResponse(chunks) {
  const received = { body: [], status: 0 };
  const parser = new ResponseParser({
    onHead: (status) => received.status = status,
    onData: (bytes, start, end) => void received.body.push(...bytes.subarray(start, end)),
  });
  for (const chunk of chunks) parser.push(toBytes(chunk), chunk.length, 0);
  return { ...received, complete: parser.isComplete, keepAlive: parser.keepAlive };
}

test("a chunked response yields its whole body at any split points", async () => {
  const bodyParts = fc.array(fc.uint8Array({ minLength: 1, maxLength: 300 }), { maxLength: 5 });
  await fc.assert(
    fc.property(
      bodyParts,
      fc.array(fc.nat()),
      fc.constantFrom("", ";a=b"),
      fc.constantFrom("", "X: y\r\n"),
      (parts, offsets, extension, trailer) => {
        const responseBytes = Uint8Array.from([
          "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n",
          ...parts.flatMap((
            part,
          ) => [`${part.length.toString(16).toUpperCase()}${extension}\r\n`, part, "\r\n"]),
          `0\r\n${trailer}\r\n`,
        ].flatMap((chunk) => [...toBytes(chunk)]));
        const body = parts.flatMap((part) => [...part]);
        assert.deepEqual(parseResponse(splitBytes(responseBytes, offsets)), {
          body,
          status: 200,
          complete: true,
          keepAlive: true,
        });
      },
    ),
    { seed: 2, numRuns: 200 },
  );
});

test("keepAlive is true only if the response allows connection reuse", () => {
  const isKeepAlive = (text) => parseResponse([text]).keepAlive;
  assert.equal(isKeepAlive("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\na"), true);
  assert.equal(isKeepAlive("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab"), false);
  assert.equal(
    isKeepAlive("HTTP/1.1 200 OK\r\nConnection: Close\r\nContent-Length: 0\r\n\r\n"),
    false,
  );
  assert.equal(isKeepAlive("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n"), false);
  assert.equal(isKeepAlive("HTTP/1.1 200 OK\r\n\r\n"), false);
});

test("invalid framing throws", () => {
  const head = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
  assert.throws(() => parseResponse([`${head}zz\r\n\r\n`]), /chunk size/);
  assert.throws(() => parseResponse([`${head}1\r\nab\r\n`]), /longer than its size/);
  assert.throws(() => parseResponse(["SSH-2.0\r\n\r\n"]), /not HTTP/);
});
