import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { HTTPParser } from "http-parser-js";
import { ResponseParser } from "../../lib/transports/response_parser.ts";
import { assert, test } from "../support/test.ts";

const bodyChunk = fc.record({
  data: fc.string({ unit: fc.constantFrom(..."\r\n0aF;: \0\xff"), minLength: 1, maxLength: 40 }),
  extension: fc.constantFrom("", ";a", ';name="1f"'),
  sizeWidth: fc.nat(4),
  isUpperCase: fc.boolean(),
});

/** A valid response (RFC 9112) as latin1 text, with any of the three kinds of body framing. */
const response = fc.record({
  interim: fc.constantFrom("", "HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n"),
  version: fc.constantFrom("1.1", "1.0"),
  status: fc.constantFrom(200, 307, 404, 429, 503),
  fields: fc.shuffledSubarray([
    "Connection: close",
    "connection:Keep-Alive",
    "X-Content-Length: 7",
    "x-note: transfer-encoding: chunked",
    "Date: Thu, 01 Jan 2026 00:00:00 GMT",
  ]),
  framing: fc.constantFrom("chunked", "sized", "close"),
  chunks: fc.array(bodyChunk, { maxLength: 6 }),
  trailers: fc.constantFrom("", "x-a: 1\r\n", "x-a: 1\r\nx-b:\r\n"),
}).filter(({ version, framing, fields }) =>
  // HTTP/1.0 has no chunked coding, and the reference lets its keep-alive override close.
  version === "1.1" || (framing !== "chunked" && !fields.includes("Connection: close"))
).map(({ interim, version, status, fields, framing, chunks, trailers }) => {
  const head = interim + [`HTTP/${version} ${status} Reason`, ...fields, ""].join("\r\n");
  const body = chunks.map(({ data }) => data).join("");
  if (framing === "close") return `${head}\r\n${body}`;
  if (framing === "sized") return `${head}Content-Length: ${body.length}\r\n\r\n${body}`;
  const frames = chunks.map(({ data, extension, sizeWidth, isUpperCase }) => {
    const size = data.length.toString(16).padStart(sizeWidth, "0");
    return `${isUpperCase ? size.toUpperCase() : size}${extension}\r\n${data}\r\n`;
  });
  return `${head}Transfer-Encoding: chunked\r\n\r\n${frames.join("")}0\r\n${trailers}\r\n`;
});

function parseWithReference(bytes) {
  const result = { status: 0, body: "", keepAlive: false, isComplete: false };
  const parser = new HTTPParser(HTTPParser.RESPONSE);
  parser[HTTPParser.kOnHeadersComplete] = ({ statusCode: status, shouldKeepAlive: keepAlive }) => {
    if (status >= 200) Object.assign(result, { status, keepAlive });
  };
  parser[HTTPParser.kOnBody] = (chunk, start, length) =>
    result.body += chunk.toString("latin1", start, start + length);
  parser[HTTPParser.kOnMessageComplete] = () => result.isComplete = result.status > 0;
  assert.equal(parser.execute(bytes), bytes.length);
  return result;
}

/** Feeds `bytes` through one reused buffer, as a socket does, cycling through `readSizes`. */
function parseInReads(bytes, readSizes) {
  const result = { status: 0, body: "" };
  const parser = new ResponseParser({
    onHead: (status) => result.status = status,
    onData: (chunk, start, end) => result.body += chunk.toString("latin1", start, end),
  });
  const buffer = Buffer.alloc(1024, "\n");
  for (let offset = 0, index = 0; offset < bytes.length; index++) {
    const byteCount = bytes.copy(buffer, 0, offset, offset + readSizes[index % readSizes.length]);
    parser.push(buffer, byteCount, 0);
    offset += byteCount;
  }
  return { ...result, keepAlive: parser.keepAlive, isComplete: parser.isComplete };
}

test("the parser agrees with http-parser-js on every response and prefix, in any reads", async () => {
  const readSizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  await fc.assert(
    fc.property(response, readSizes, fc.nat(1000), (text, sizes, cutIndex) => {
      const bytes = Buffer.from(text, "latin1");
      for (const input of [bytes, bytes.subarray(0, cutIndex % bytes.length)]) {
        const expected = parseWithReference(input);
        assert.deepEqual(parseInReads(input, sizes), expected);
        // A single read of the same head takes the cached path.
        assert.deepEqual(parseInReads(input, [1024]), expected);
      }
    }),
    { seed: 9112, numRuns: 2000 },
  );
});

test("both parsers reject invalid framing", () => {
  for (
    const text of [
      "SSH-2.0\r\n\r\n",
      "HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n",
      "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n",
      "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\nx\r\n",
      "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\nab\r\n",
    ]
  ) {
    const bytes = Buffer.from(text);
    assert.ok(new HTTPParser(HTTPParser.RESPONSE).execute(bytes) instanceof Error, text);
    assert.throws(() => parseInReads(bytes, [1024]), /the response (is not|has)/);
  }
});
