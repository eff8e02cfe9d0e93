// Unique markers in prompts, keys, headers and URLs, against an engine that echoes everything.
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { createSeededRandom } from "../../lib/util/random.ts";
import { createWorkspace } from "../support/cli.ts";
import {
  DONE,
  formatDelta,
  formatEvent,
  formatFinish,
  formatToken,
  sendCompletion,
  startMockEngine,
} from "../support/mock_engine.ts";
import { spawnServer } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const random = createSeededRandom(13);
const createMarker = () =>
  Array.from({ length: 24 }, () => "bcdfghjkmnpqrstvwxz23456789"[Math.floor(random() * 27)]).join(
    "",
  );
const MARKERS = Object.fromEntries(
  ["prompt", "system", "tool", "key", "header", "password", "path", "body"]
    .map((name) => [name, createMarker()]),
);

const ENCODERS = [
  (text) => text,
  (text) => text.toUpperCase(),
  (text) => text.replace(/\w{24}/g, (marker) => marker.slice(0, -4)),
  (text) => Buffer.from(text).toString("base64"),
  (text) => Buffer.from(text).toString("hex"),
];
const RESPONDERS = [
  (reply, echo) => reply.respond(400, { error: { message: echo } }),
  (reply, echo) => reply.respond(502, `<html>${echo}</html>`),
  (reply, echo) => reply.respond(200, { message: echo }),
  (reply, echo) => reply.end(formatToken() + formatEvent({ error: echo })),
  (reply, echo) => reply.end(`event: error\ndata: ${echo}\n\n`),
  (reply, echo) => reply.end(formatEvent(`not JSON ${echo}`)),
  (reply, echo) => reply.end(formatToken() + formatFinish(echo) + DONE),
  (reply, echo) => reply.end(formatDelta({ content: echo }) + formatFinish("stop") + DONE),
  (reply, echo) => reply.respond(200, "x", `content-encoding: ${echo.replace(/\W/g, "")}\r\n`),
];

function echoRequest(reply, { path, headers, text, index }) {
  const decoded = atob(/^Basic (.*)/.exec(headers["proxy-authorization"])?.[1] ?? "");
  const echo = ENCODERS[index % ENCODERS.length](JSON.stringify([text, path, decoded, headers]));
  RESPONDERS[index % RESPONDERS.length](reply, echo);
}

const TRACE = Array.from({ length: ENCODERS.length * RESPONDERS.length }, (_, index) => ({
  messages: [
    { role: "system", content: MARKERS.system },
    { role: "user", content: `${MARKERS.prompt} ${index}` },
  ],
  tools: [{ type: "function", function: { name: "f", description: MARKERS.tool } }],
}));

/** Matches any 12 characters of a marker, in either case, or of its hex or base64 at any alignment. */
function findMarkers(text) {
  const lowerCase = text.toLowerCase();
  return Object.keys(MARKERS).filter((name) =>
    [0, 1, 2, 12].map((offset) => Buffer.from(MARKERS[name].slice(offset, offset + 12))).some((
      part,
    ) =>
      lowerCase.includes(part.toString()) || text.includes(part.toString("hex")) ||
      text.includes(part.toString("base64"))
    )
  );
}

function listFiles(directory) {
  return [...Deno.readDirSync(directory)].flatMap(({ name, isDirectory }) =>
    isDirectory ? listFiles(join(directory, name)) : [join(directory, name)]
  );
}

function assertNoMarkers(directory, traceText, logs) {
  const texts = listFiles(directory).map((path) => [path, Deno.readTextFileSync(path)])
    .filter(([, text]) => text !== traceText);
  assert.ok(texts.some(([path]) => path.endsWith("results.jsonl")));
  for (const [name, text] of [...texts, ...Object.entries(logs)]) {
    assert.deepEqual(findMarkers(text), [], name);
  }
}

const ENVIRONMENT = {
  RUNBIND_API_KEY: MARKERS.key,
  RUNBIND_SECRET_PATH: MARKERS.path,
  RUNBIND_SECRET_BODY: MARKERS.body,
};
const getBenchArguments = (url) => [
  ...["bench", "--url", `${url}/{secret:PATH}/v1`, "--model", "mock", "--out", "run"],
  ...["--extra", '{"api_key":"{secret:BODY}"}', "--header", `x-tenant: ${MARKERS.header}`],
  ...["--header", `proxy-authorization: Basic ${btoa(`user:${MARKERS.password}`)}`],
];

for (const transport of ["fetch", "socket", "epoll"]) {
  for (const warmup of [0, 1]) {
    test(`${transport}, warm-up ${warmup}: bench writes no marker to a file or a log`, async () => {
      using workspace = createWorkspace();
      await using engine = await startMockEngine(echoRequest);
      const { code, stdout, stderr } = await workspace.run([
        ...getBenchArguments(engine.url),
        ...[
          "--trace",
          workspace.write("trace.jsonl", TRACE),
          "--transport",
          transport,
          "--warmup",
          warmup,
        ],
      ], ENVIRONMENT);
      assert.equal(code, 1, stderr);
      const [{ text, path, headers }] = engine.posts;
      assert.ok(findMarkers(JSON.stringify([text, path, headers])).length >= 5);
      assert.match(stderr, /--show-engine-messages/);
      assertNoMarkers(workspace.directory, workspace.read("trace.jsonl"), { stdout, stderr });
    });
  }
}

test("with synthetic prompts, engine messages are recorded without credentials", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(echoRequest);
  const { stdout, stderr } = await workspace.run([
    ...getBenchArguments(engine.url),
    ...["--input-tokens", 2, "--requests", TRACE.length, "--warmup", 0, "--show-engine-messages"],
  ], ENVIRONMENT);
  assert.match(workspace.read("run/results.jsonl"), /\[redacted\]/);
  assertNoMarkers(workspace.directory, undefined, { stdout, stderr });
});

test("--show-engine-messages prints the full message, and only on stderr", async () => {
  using workspace = createWorkspace();
  const message = `prompt is too long: ${"x".repeat(1000)} ${MARKERS.prompt}`;
  await using engine = await startMockEngine((reply, request) =>
    request.text.includes(MARKERS.prompt)
      ? reply.respond(400, { error: { message } })
      : sendCompletion(reply, request)
  );
  const trace = workspace.write("trace.jsonl", TRACE);
  const { stdout, stderr } = await workspace.run([
    "bench",
    "--url",
    engine.url,
    "--trace",
    trace,
    "--show-engine-messages",
  ]);
  assert.ok(stderr.includes(message));
  assert.match(stdout, /HTTP 400: context length exceeded/);
  assertNoMarkers(workspace.directory, workspace.read(trace), { stdout });
});

test("the service writes no marker to its store or its log", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine(echoRequest);
  await using service = await spawnServer({ RUNBIND_DATA: workspace.path("data") });
  const traceText = TRACE.map((row) => `${JSON.stringify(row)}\n`).join("");
  const { json: trace } = await service.post("/v1/traces", traceText);
  const submitted = await service.post("/v1/runs", {
    manifest: {
      schema: "runbind.benchmark/v1",
      subject: { model_id: "mock" },
      workload: { trace_sha256: trace.sha256, warmup: 0, extra: { api_key: "{secret:BODY}" } },
      engines: { a: { endpoint: `${engine.url}/{secret:PATH}/v1` } },
    },
    api_keys: { a: MARKERS.key },
    secrets: { a: { PATH: MARKERS.path, BODY: MARKERS.body } },
  });
  assert.equal(submitted.status, 202, submitted.text);
  await service.waitForState(submitted.json.id, "completed");
  const { text: report } = await service.get(`/v1/runs/${submitted.json.id}/report`);
  await service.stop("SIGTERM");
  assert.equal(engine.posts.length, TRACE.length);
  assertNoMarkers(workspace.directory, traceText, { report, log: service.lines.join("\n") });
});
