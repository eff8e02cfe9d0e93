import { existsSync, linkSync, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { collectOutput, createWorkspace, ROOT, spawnCli } from "../support/cli.ts";
import { formatToken, sendCompletion, startMockEngine } from "../support/mock_engine.ts";
import { createSmallTrace, waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const RUN_FILES = ["report.html", "report.json", "results.jsonl"];
const POSIX = { skip: Deno.build.os === "windows" };

const getBenchArgs = ({ url }) =>
  `bench --url ${url} --model mock --requests 3 --concurrency 1 --warmup 0 --output-tokens 2 --out run`
    .split(" ");
const readRunFiles = (workspace, directory) =>
  RUN_FILES.map((name) => workspace.read(join(directory, name)));
const readReport = (workspace) => JSON.parse(workspace.read("run/report.json")).report;

/** Runs a shell script in which `$RUNBIND` expands to the command with `args`. */
function spawnCliInShell(workspace, script, args, env = {}) {
  const command = `"${Deno.execPath()}" run --quiet --allow-all "${join(ROOT, "main.ts")}"`;
  return new Deno.Command("sh", {
    args: ["-c", script],
    cwd: workspace.directory,
    env: { RUNBIND: `exec ${command} ${args.join(" ")}`, RUNBIND_DATA: "data", ...env },
    stdin: "piped",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
}

async function runCliInShell(...args) {
  const child = spawnCliInShell(...args);
  await child.stdin.close();
  return collectOutput(child);
}

test("each earlier run under --out is kept, and the command prints where", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  await workspace.run(getBenchArgs(engine));
  for (const archive of [join("run", "previous", "1"), join("run", "previous", "2")]) {
    const expected = readRunFiles(workspace, "run");
    const { stderr, json } = await workspace.run([...getBenchArgs(engine), "--json"]);
    assert.ok(stderr.includes(`${archive}\n`), stderr);
    assert.deepEqual(readRunFiles(workspace, archive), expected);
    assert.deepEqual(readReport(workspace), json.report);
  }
  assert.deepEqual((await workspace.run(["verify", "run", "--json"])).json.unchecked_files, [
    "previous",
  ]);
});

test("a write failure leaves the earlier run intact and prints the report", POSIX, async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine();
  await workspace.run(getBenchArgs(engine));
  const expected = readRunFiles(workspace, "run");
  // As a full disk does, the size limit fails a write midway. Only results.jsonl fits.
  const { code, stderr, json } = await runCliInShell(
    workspace,
    `trap '' XFSZ; ulimit -f 32; eval "$RUNBIND"`,
    [...getBenchArgs(engine), "--json"],
    { RUNBIND_DATA: ":memory:" },
  );
  assert.match(stderr, /--out cannot be written.*unwritable_file/);
  assert.deepEqual([code, json.report.results[0].requests.ok], [1, 3]);
  assert.deepEqual(readRunFiles(workspace, "run"), expected);
  assert.deepEqual(readdirSync(workspace.path("run"), { recursive: true }).sort(), [
    "previous",
    ...RUN_FILES,
  ]);
});

test("a failed rename restores the earlier run and names the copy in the store", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    const temporary = readdirSync(workspace.path("run")).find((name) => name.endsWith(".partial"));
    if (post.index === 4) rmSync(workspace.path(`run/${temporary}`));
    sendCompletion(reply, post);
  });
  await workspace.run(getBenchArgs(engine));
  const expected = readRunFiles(workspace, "run");
  const { code, stderr } = await workspace.run(getBenchArgs(engine));
  assert.equal(code, 1);
  assert.ok(existsSync(stderr.match(/in the store, at (.*) \[/)[1]));
  assert.deepEqual(readRunFiles(workspace, "run"), expected);
});

test("a store that rejects the report does not lose the files of --out", async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    const [id] = readdirSync(workspace.path("data/runs"));
    mkdirSync(workspace.path(`data/runs/${id}/report.json`), { recursive: true });
    sendCompletion(reply, post);
  });
  const { code, stderr } = await workspace.run(getBenchArgs(engine));
  assert.match(stderr, /store_unusable/);
  assert.deepEqual([code, readReport(workspace).results[0].requests.ok], [1, 3]);
  assert.equal((await workspace.run(["verify", "run"])).code, 0);
});

const ALIASES = {
  "the same path": (workspace) => workspace.write("run/results.jsonl", createSmallTrace()),
  "a symbolic link to the output": (workspace) => {
    symlinkSync(
      workspace.write("run/report.json", createSmallTrace()),
      workspace.path("trace.jsonl"),
    );
    return "trace.jsonl";
  },
  "a symbolic link from the output": (workspace) => {
    symlinkSync("../trace.jsonl", workspace.path("run/report.html"));
    return workspace.write("trace.jsonl", createSmallTrace());
  },
  "a hard link": (workspace) => {
    linkSync(
      workspace.path(workspace.write("trace.jsonl", createSmallTrace())),
      workspace.path("run/results.jsonl"),
    );
    return "trace.jsonl";
  },
};
for (const [name, createTrace] of Object.entries(ALIASES)) {
  test(`bench rejects a trace that is an output through ${name}`, POSIX, async () => {
    using workspace = createWorkspace();
    await using engine = await startMockEngine();
    mkdirSync(workspace.path("run"));
    const trace = createTrace(workspace);
    const { code, json } = await workspace.run([
      ...getBenchArgs(engine),
      "--trace",
      trace,
      "--json",
    ]);
    assert.deepEqual([code, json.error.code, engine.posts.length], [2, "bad_output", 0]);
    assert.equal(workspace.read(trace), createSmallTrace());
  });
}

test("export and keygen overwrite no input and write through no link", POSIX, async () => {
  using workspace = createWorkspace();
  const example = join(ROOT, "examples/comparison");
  const expected = Deno.readTextFileSync(join(example, "report.json"));
  const args = [
    "export",
    workspace.write("report.json", expected),
    "--key",
    `${example}/public.pem`,
  ];
  const path = (await workspace.run([...args, "--out", "."])).stdout.trim();
  assert.equal((await workspace.run(args)).stdout, Deno.readTextFileSync(path));

  rmSync(path);
  symlinkSync("report.json", path);
  assert.match((await workspace.run([...args, "--out", "."])).stderr, /bad_output/);
  assert.match((await workspace.run(["keygen", "--out", path])).stderr, /unwritable_file/);
  assert.equal((await workspace.run([...args.with(1, example), "--out", "."])).code, 0);
  assert.equal(workspace.read("report.json"), expected);
});

for (const redirection of ["2>&1 | true", ">/dev/full 2>&1"]) {
  test(
    `bench saves its report under ${redirection}`,
    { skip: Deno.build.os !== "linux" },
    async () => {
      using workspace = createWorkspace();
      await using engine = await startMockEngine();
      await runCliInShell(workspace, `eval "$RUNBIND" ${redirection}`, getBenchArgs(engine));
      assert.equal(readReport(workspace).results[0].requests.ok, 3);
    },
  );
}

test("SIGTERM gives a partial report for an engine that publishes /metrics", POSIX, async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    if (post.index < 2) sendCompletion(reply, post);
    else child.kill("SIGTERM");
  }, { gets: { "/metrics": "vllm:num_requests_waiting 3\n" } });
  const child = spawnCli(workspace.directory, getBenchArgs(engine));
  await collectOutput(child);
  const { verdict, results: [{ requests, server }] } = readReport(workspace);
  assert.match(verdict.reasons.join(), /SIGTERM/);
  assert.equal(requests.ok, 2);
  assert.notEqual(server, null);
});

test("without a terminal, as under nohup, SIGHUP does not stop the run", POSIX, async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    if (post.index === 0) child.kill("SIGHUP");
    sendCompletion(reply, post);
  });
  const child = spawnCli(workspace.directory, getBenchArgs(engine));
  await collectOutput(child);
  assert.equal(readReport(workspace).results[0].requests.ok, 3);
});

test("a terminal hang-up gives a signed partial report", {
  skip: Deno.build.os !== "linux" || !existsSync("/usr/bin/script"),
}, async () => {
  using workspace = createWorkspace();
  await using engine = await startMockEngine((reply, post) => {
    if (post.index < 2) return sendCompletion(reply, post);
    reply.send(formatToken());
    // This closes the master side of the pseudoterminal, as sshd does when its client is lost.
    terminal.kill("SIGKILL");
  });
  const terminal = spawnCliInShell(
    workspace,
    'exec script -qc "$RUNBIND" /dev/null',
    getBenchArgs(engine),
  );
  await collectOutput(terminal);
  await terminal.stdin.close();
  await waitUntil("report.json", () => existsSync(workspace.path("run/report.json")));
  const { verdict, results } = readReport(workspace);
  assert.deepEqual([verdict.state, results[0].requests.ok], ["INVALID", 2]);
  assert.match(verdict.reasons.join(), /SIGHUP/);
  assert.equal((await workspace.run(["verify", "run"])).code, 0);
});
