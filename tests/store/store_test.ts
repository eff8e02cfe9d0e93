import { existsSync } from "node:fs";
import { openStoreFromEnvironment } from "../../lib/cli/store_environment.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { finalizeOrphanedRuns } from "../../lib/store/terminal_state.ts";
import { waitForLock, writeFileAtomic } from "../../lib/store/files.ts";
import { createMemoryFiles } from "../../lib/store/memory_files.ts";
import { createRun } from "../../lib/store/runs.ts";
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

function openTestStore(directory, env = {}) {
  const store = openStoreFromEnvironment({ env: { RUNBIND_DATA: directory, ...env }, cwd: "/" });
  return { ...store, [Symbol.dispose]: store.close };
}

function addRun(store, source, state) {
  const run = { ...createRun({ source, model: "m", engines: ["a"] }), state };
  store.runs.add(run);
  return run.id;
}

test("the environment selects the store's directory, and reading keys does not create it", async () => {
  using workspace = createWorkspace();
  const openStore = (env, cwd) => openStoreFromEnvironment({ env, cwd });
  const store = openStore({ XDG_DATA_HOME: workspace.directory }, "/");
  assert.equal(store.directory, workspace.path("runbind"));
  assert.deepEqual(await store.getTrustedKeys(), []);
  assert.equal(existsSync(store.directory), false);
  assert.equal(
    openStore({ RUNBIND_DATA: "data" }, workspace.directory).directory,
    workspace.path("data"),
  );
  assert.equal(openStore({ RUNBIND_DATA: ":memory:" }, workspace.directory).directory, null);
  assert.throws(() => openStore({}, "/"), { code: "no_store" });
});

test("concurrently opened stores generate one key, with mode 0600", async () => {
  using workspace = createWorkspace();
  const keys = await Promise.all(
    [1, 2, 3, 4].map(() => openTestStore(workspace.directory).getSigningKey()),
  );
  assert.equal(new Set(keys.map(({ publicKey }) => publicKey.x)).size, 1);
  assert.equal(Deno.statSync(workspace.path("keys/signing.pem")).mode & 0o777, 0o600);
});

test("a key from the environment is used, never stored, and stays trusted", async () => {
  using workspace = createWorkspace();
  const pem = await generateKeyPem();
  const { publicKey } = await importSigningKey(pem);
  Deno.writeTextFileSync(workspace.path("configured.pem"), pem);
  for (const RUNBIND_SIGNING_KEY of [pem, workspace.path("configured.pem")]) {
    const key = await openTestStore(workspace.directory, { RUNBIND_SIGNING_KEY }).getSigningKey();
    assert.deepEqual(key.publicKey, publicKey);
  }
  assert.equal(existsSync(workspace.path("keys/signing.pem")), false);
  const storedKey = await openTestStore(workspace.directory).getSigningKey();
  assert.deepEqual(await openTestStore(workspace.directory).getTrustedKeys(), [
    storedKey.publicKey,
    publicKey,
  ]);
  await assert.rejects(
    openTestStore(workspace.directory, { RUNBIND_SIGNING_KEY: "hunter2" }).getSigningKey(),
    ({ code, message }) => code === "invalid_key" && !message.includes("hunter2"),
  );
});

test("pagination returns each run once, newest first, while runs are added", () => {
  using store = openTestStore(":memory:");
  const ids = Array.from({ length: 25 }, () => addRun(store, "api", "completed"));
  const listedIds = [];
  for (let cursor = undefined; cursor !== null;) {
    const page = store.runs.listPage({ limit: 5, cursor });
    listedIds.push(...page.runs.map(({ id }) => id));
    cursor = page.next;
    addRun(store, "api", "completed");
  }
  assert.deepEqual(listedIds, ids.reverse());
});

test("only an exited owner's runs are interrupted, and they keep their complete lines", async () => {
  using workspace = createWorkspace();
  using owner = openTestStore(workspace.directory);
  using other = openTestStore(workspace.directory);
  const ids = [["api", "running"], ["cli", "queued"], ["api", "queued"]]
    .map(([source, state]) => addRun(owner, source, state));
  const results = `runs/${ids[0]}/results.jsonl`;
  await writeFileAtomic(owner.files, results, '{"index":0}\n{"ind');
  const temporaryName = owner.owners.createTemporaryName();
  await writeFileAtomic(owner.files, temporaryName, "partial upload");
  const getStates = () => ids.map((id) => other.runs.get(id).state);

  await finalizeOrphanedRuns(other);
  assert.deepEqual(getStates(), ["running", "queued", "queued"]);
  assert.ok(other.files.getSource(temporaryName));
  owner.close();
  await finalizeOrphanedRuns(other);
  assert.deepEqual(getStates(), ["interrupted", "interrupted", "queued"]);
  assert.equal(Deno.readTextFileSync(`${workspace.directory}/${results}`), '{"index":0}\n');
  assert.equal(other.files.getSource(temporaryName), null);
});

test("a report that was written just before its process exited completes the run", async () => {
  using workspace = createWorkspace();
  using store = openTestStore(workspace.directory);
  const id = addRun(store, "api", "running");
  const verdict = { state: "MEASURED" };
  const report = { verdict, model: "m", engines: { a: {} } };
  await writeFileAtomic(
    store.files,
    `runs/${id}/report.json`,
    JSON.stringify({ report }),
  );
  store.close();
  await finalizeOrphanedRuns(store);
  assert.partialDeepStrictEqual(store.runs.get(id), { state: "completed", verdict: "MEASURED" });
});

test("waitForLock returns when the lock is released or its signal aborts", async () => {
  using workspace = createWorkspace();
  const { files } = openTestStore(workspace.directory);
  const lock = files.tryLock("lock");
  const controller = new AbortController();
  const options = { signal: controller.signal, onWaiting: () => controller.abort() };
  assert.equal(await waitForLock(files, "lock", options), null);
  const next = await waitForLock(files, "lock", { onWaiting: lock.release });
  assert.equal(files.tryLock("lock"), null);
  next.release();
});

test("an in-memory store is bounded, and deleting a file frees its bytes", async () => {
  const files = createMemoryFiles(10);
  await writeFileAtomic(files, "runs/a/file", "x".repeat(8));
  await assert.rejects(writeFileAtomic(files, "runs/b/file", "x".repeat(3)), {
    code: "disk_full",
  });
  assert.deepEqual(files.list("runs"), ["a"]);
  await files.remove("runs/a");
  await writeFileAtomic(files, "runs/b/file", "x".repeat(10));
});
