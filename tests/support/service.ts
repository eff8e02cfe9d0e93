import { readLines, readText } from "../../lib/util/lines.ts";
import { createAccessPolicy } from "../../lib/service/access.ts";
import { openService } from "../../lib/service/service.ts";
import { openStoreFromEnvironment } from "../../lib/cli/store_environment.ts";
import { createApp } from "../../routes/app.ts";
import { ROOT } from "./cli.ts";
import { sleep } from "./mock_engine.ts";
import { assert } from "./test.ts";

export async function waitUntil(description: string, condition) {
  for (const deadlineMs = Date.now() + 60_000; Date.now() < deadlineMs;) {
    const value = await condition();
    if (value) return value;
    await sleep(10);
  }
  throw new Error(`timed out after 60 s waiting for ${description}`);
}

/** A request body that is not a string, bytes or a stream is sent as JSON. */
export function createApiClient(url: string, token?: string | null) {
  const sendRequest = async (method: string, path: string, body?, headers = {}) => {
    const isRaw = typeof body !== "object" || body instanceof Uint8Array ||
      body instanceof ReadableStream;
    const response = await fetch(url + path, {
      method,
      headers: { ...token && { authorization: `Bearer ${token}` }, ...headers },
      body: isRaw ? body : JSON.stringify(body),
    });
    const text = await response.text();
    const isJson = /[/+]json/.test(response.headers.get("content-type") ?? "");
    const json = isJson && text ? JSON.parse(text) : undefined;
    return { status: response.status, headers: response.headers, text, json };
  };
  const sendGet = (path: string, headers?) => sendRequest("GET", path, undefined, headers);
  return {
    url,
    call: sendRequest,
    get: sendGet,
    post: (path: string, body?, headers?) => sendRequest("POST", path, body, headers),
    /** Waits for a run to be in one of `states`, and returns it. */
    waitForState: (id: string, ...states: string[]) =>
      waitUntil(`run ${id} to be ${states}`, async () => {
        const run = (await sendGet(`/v1/runs/${id}`)).json;
        if (states.includes(run.state)) return run;
        assert.equal(run.finished_at, null, JSON.stringify(run));
      }),
  };
}

export function assertProblem(response, status: number, code: string) {
  assert.deepEqual([response.status, response.json?.code], [status, code], response.text);
  assert.equal(response.headers.get("content-type"), "application/problem+json");
  assert.equal(response.json.status, status);
}

/**
 * Starts the service in this process on a free loopback port, with an in-memory store unless `env`
 * sets RUNBIND_DATA. `hostname` only selects the access policy; null is that of a fetch handler.
 */
export async function startService({ env = {}, hostname = "127.0.0.1", limits = {} } = {}) {
  const store = openStoreFromEnvironment({ env: { RUNBIND_DATA: ":memory:", ...env }, cwd: ROOT });
  const logs = [];
  const { RUNBIND_TOKEN: token, RUNBIND_ALLOWED_TARGETS: allowedTargets } = env;
  const access = createAccessPolicy({ hostname, token, allowedTargets });
  const recordLog = (level, event, fields) => void logs.push({ level, event, ...fields });
  const service = await openService({ store, access, limits, log: recordLog });
  const app = createApp(service);
  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, app.fetch);
  let closed;
  const closeService = () =>
    closed ??= service.close().then(() => server.shutdown()).then(() => store.close());
  return {
    ...createApiClient(`http://127.0.0.1:${server.addr.port}`, access.token),
    app,
    service,
    store,
    logs,
    close: closeService,
    [Symbol.asyncDispose]: closeService,
  };
}

export const SERVE_COMMAND = [
  Deno.execPath(),
  "run",
  "-A",
  `${ROOT}/main.ts`,
  "serve",
  "--port",
  "0",
];

/** Starts a server as a child process, and waits for it to print its address. */
export async function spawnServer(env = {}, [program, ...args] = SERVE_COMMAND, cwd = ROOT) {
  const child = new Deno.Command(program, {
    args,
    cwd,
    env: { NO_COLOR: "1", ...env },
    stdout: "piped",
    stderr: "piped",
  }).spawn();
  const lines: string[] = [];
  let isRunning = true;
  const collectLines = async (stream) => {
    for await (const batch of readLines(readText(stream, "output"), "output")) lines.push(...batch);
  };
  const exited = Promise.all([child.status, collectLines(child.stdout), collectLines(child.stderr)])
    .then(([status]) => (isRunning = false, status));
  const findInOutput = (pattern: RegExp) => lines.join("\n").match(pattern)?.[1];
  const url = await waitUntil("the server's address", () => {
    assert.ok(isRunning, lines.join("\n"));
    return findInOutput(/(http:\/\/127\.0\.0\.1:\d+)/);
  });
  const stopProcess = (signal: Deno.Signal) => {
    if (isRunning) child.kill(signal);
    return exited;
  };
  return {
    ...createApiClient(url, env.RUNBIND_TOKEN),
    pid: child.pid,
    lines,
    find: findInOutput,
    stop: stopProcess,
    [Symbol.asyncDispose]: () => stopProcess("SIGKILL"),
  };
}

/**
 * Starts a mock engine that records every request. After `hold(n)` it serves n more completions,
 * and blocks the rest until `release()`. A response from `intercept` replaces the default one.
 */
export function startEngine(intercept = (_request: Request): Response | undefined => undefined) {
  const requests = [];
  let gate = Promise.withResolvers<void>();
  let remainingPassCount = Infinity;
  const formatEvent = (data) => `data: ${JSON.stringify(data)}\n\n`;
  const tokenEvent = formatEvent({ choices: [{ text: "a", delta: { content: "a" } }] });
  const reply = tokenEvent + tokenEvent + formatEvent({
    choices: [{ text: "", delta: {}, finish_reason: "length" }],
    usage: { prompt_tokens: 8, completion_tokens: 2 },
  }) + "data: [DONE]\n\n";

  const server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { method, headers } = request;
    const body = await request.text().catch(() => "");
    requests.push({ method, authorization: headers.get("authorization"), body });
    const response = intercept(request);
    if (response) return response;
    if (request.url.endsWith("/v1/models")) return Response.json({ data: [{ id: "m" }] });
    if (method !== "POST") return new Response(null, { status: 404 });
    if (remainingPassCount-- <= 0) await gate.promise;
    return new Response(reply, { headers: { "content-type": "text/event-stream" } });
  });
  const url = `http://127.0.0.1:${server.addr.port}`;
  const releaseRequests = () => {
    remainingPassCount = Infinity;
    gate.resolve();
    gate = Promise.withResolvers();
  };
  return {
    url,
    requests,
    getPostRequests: () => requests.filter(({ method }) => method === "POST"),
    hold: (passCount = 0) => void (remainingPassCount = passCount),
    isHolding: () => remainingPassCount < 0,
    release: releaseRequests,
    createManifest: (workload = {}, rest = {}) => ({
      schema: "runbind.benchmark/v1",
      subject: { model_id: "m" },
      workload: {
        synthetic: { input_tokens: 8, output_tokens: 2 },
        requests: 4,
        warmup: 0,
        ...workload,
      },
      load: [{ concurrency: 1 }],
      engines: { a: { endpoint: url } },
      ...rest,
    }),
    [Symbol.asyncDispose]: () => (releaseRequests(), server.shutdown()),
  };
}

/** A Mooncake trace of one-turn sessions, 10 ms apart. `seed` varies its digest. */
export function createSmallTrace(rowCount = 4, seed = 0) {
  return Array.from({ length: rowCount }, (_, index) => {
    const row = { timestamp: index * 10, input_length: 8, output_length: 2, hash_ids: [seed] };
    return `${JSON.stringify(row)}\n`;
  }).join("");
}

/** Returns the concatenated text of every file under `directory`. */
export function readDirectoryText(directory: string): string {
  return [...Deno.readDirSync(directory)].map(({ name, isDirectory }) =>
    isDirectory
      ? readDirectoryText(`${directory}/${name}`)
      : Deno.readTextFileSync(`${directory}/${name}`)
  ).join("\n");
}
