import { cp } from "node:fs/promises";
import { join } from "node:path";
import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { createFleetPoolFactory } from "../../lib/fleet/pool_factory.ts";
import { readLines, readText } from "../../lib/util/lines.ts";
import { ROOT } from "../support/cli.ts";
import { sendCompletion, sleep } from "../support/mock_engine.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { waitUntil } from "../support/service.ts";
import { assert } from "../support/test.ts";

/** Starts a process and records its output. `waitForOutput` returns the first match of a pattern. */
function spawnProcess(program, args, env = {}) {
  const child = new Deno.Command(program, { args, env, stdout: "piped", stderr: "piped" }).spawn();
  const lines = [];
  let isRunning = true;
  const collectLines = async (stream) => {
    for await (const batch of readLines(readText(stream, "output"), "output")) lines.push(...batch);
  };
  const exited = Promise.all([child.status, collectLines(child.stdout), collectLines(child.stderr)])
    .then(([status]) => (isRunning = false, status));
  const getOutput = () => lines.join("\n");
  const stopProcess = (signal = "SIGKILL") => (isRunning && child.kill(signal), exited);
  return {
    getOutput,
    stop: stopProcess,
    waitForOutput: (pattern) =>
      waitUntil(
        String(pattern),
        () => pattern.exec(getOutput()) ?? assert.ok(isRunning, getOutput()),
      ),
    [Symbol.asyncDispose]: () => stopProcess(),
  };
}

/** A real nats-server on a free loopback port. `config` is text in the server's configuration format. */
export async function startNats({ config = "", jetStream = true } = {}) {
  const directory = createTemporaryDirectory();
  const [file, data] = ["nats.conf", "data"].map((name) => join(directory.path, name));
  Deno.writeTextFileSync(file, config);
  let server, port = "-1";
  const startServer = async () => {
    const storage = jetStream ? ["-js", "-sd", data] : [];
    server = spawnProcess("nats-server", ["-c", file, "-a", "127.0.0.1", "-p", port, ...storage]);
    [, port] = await server.waitForOutput(
      /client connections on 127\.0\.0\.1:(\d+)[^]*Server is ready/,
    );
  };
  await startServer();
  return {
    url: `nats://127.0.0.1:${port}`,
    port,
    data,
    start: startServer,
    kill: () => server.stop(),
    async [Symbol.asyncDispose]() {
      await server.stop();
      directory[Symbol.dispose]();
    },
  };
}

/** A NATS client for inspecting the product's streams and messages. */
export async function connectNatsClient({ url }) {
  const nats = await connect({ servers: url });
  const manager = await jetstreamManager(nats);
  return {
    nats,
    manager,
    listStreams: () => manager.streams.names().next(),
    [Symbol.asyncDispose]: () => nats.close(),
  };
}

/** Starts `runbind worker` and waits until it is ready. `deno` holds flags for the runtime. */
export async function startWorker(url, name, { env, args = [], deno = [], root = ROOT } = {}) {
  const command = [join(root, "main.ts"), "worker", "--nats", url, "--name", name, ...args];
  const worker = spawnProcess(Deno.execPath(), ["run", "--quiet", "-A", ...deno, ...command], env);
  await worker.waitForOutput(/"ready"/);
  return worker;
}

/** Starts NATS and one worker per entry of `startWorker` options, named w0, w1 and so on. */
export async function startFleet(...entries) {
  await using stack = new AsyncDisposableStack();
  const nats = stack.use(await startNats());
  const workers = await Promise.all(
    entries.map(async (entry, index) => stack.use(await startWorker(nats.url, `w${index}`, entry))),
  );
  const resources = stack.move();
  return {
    nats,
    workers,
    /** For `executeRun`. */
    options: { fleet: createFleetPoolFactory({ url: nats.url, workers: entries.length }) },
    /** For `bench` and `serve`. */
    flags: ["--nats", nats.url, "--workers", String(entries.length)],
    [Symbol.asyncDispose]: () => resources.disposeAsync(),
  };
}

/** An engine handler that limits the request rate of a closed loop. */
export const sendDelayedCompletion = (reply, post) =>
  sleep(40).then(() => sendCompletion(reply, post));

/** Worker options that add a header identifying the sender of each request. */
export const createSenderOptions = (name) => ({ args: ["--header", `x-sender: ${name}`] });
export const getRequestsBySender = (engine, name) =>
  engine.posts.filter(({ headers }) => headers["x-sender"] === name);

/** Copies the source, to simulate another release. Returns a function that edits its files. */
export async function copySourceTree(directory) {
  for (const name of ["main.ts", "deno.json", "deno.lock", "generated", "lib", "routes"]) {
    await cp(join(ROOT, name), join(directory, name), { recursive: true });
  }
  return (name, transform) =>
    Deno.writeTextFileSync(
      join(directory, name),
      transform(Deno.readTextFileSync(join(directory, name))),
    );
}
