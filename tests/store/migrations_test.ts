import { cpSync, readFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { openDatabase } from "../../lib/store/database.ts";
import { MIGRATIONS } from "../../lib/store/migrations.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { waitUntil } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const FIXTURE_DIRECTORY = `${ROOT}/tests/fixtures/release_0.1.0/store`;
const LATEST_VERSION = MIGRATIONS.length;

function copyFixtureStore() {
  const workspace = createWorkspace();
  cpSync(FIXTURE_DIRECTORY, workspace.path("data"), { recursive: true });
  const [directory, indexPath] = ["data", "data/index.sqlite"].map(workspace.path);
  return { directory, indexPath, [Symbol.dispose]: workspace[Symbol.dispose] };
}

/** Appends one migration for each SQL script to the released ones. */
function extendMigrations(...scripts) {
  return [
    ...MIGRATIONS,
    ...scripts.map((sql, index) => (
      { version: LATEST_VERSION + index + 1, apply: (connection) => connection.exec(sql) }
    )),
  ];
}

/** Opens the store, which migrates it, and returns its state. */
function readState(directory, migrations = MIGRATIONS) {
  const { query, close } = openDatabase(directory, migrations);
  try {
    return {
      version: query("PRAGMA user_version")[0].user_version,
      integrity: query("PRAGMA integrity_check")[0].integrity_check,
      columns: query("PRAGMA table_info(runs)").map(({ name }) => name),
      runs: query("SELECT document FROM runs").map(({ document }) => document),
    };
  } finally {
    close();
  }
}

function spawnMigration(directory) {
  const child = new Deno.Command(Deno.execPath(), {
    args: ["run", "-A", `${import.meta.dirname}/migration_process.ts`, directory],
    stdin: "piped",
    stdout: "piped",
  }).spawn();
  let output = "";
  const outputEnd = child.stdout.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (output += text) }));
  const waitForExit = async () => {
    await child.stdin.close().catch(() => {});
    await outputEnd;
    return { code: (await child.status).code, output };
  };
  const waitForOutput = (text) => waitUntil(text, () => output.includes(text));
  return { child, waitForOutput, finish: waitForExit, [Symbol.asyncDispose]: waitForExit };
}

test("migration versions are consecutive from 1", () => {
  MIGRATIONS.forEach(({ version }, index) => assert.equal(version, index + 1));
});

test("a migrated 0.1.0 store has the columns of a new store, and all its runs", () => {
  using store = copyFixtureStore();
  using original = new DatabaseSync(store.indexPath);
  const { runCount } = original.prepare("SELECT count(*) AS runCount FROM runs").get();
  const { runs, ...migrated } = readState(store.directory);
  assert.deepEqual({ ...migrated, runs: [] }, readState(null));
  assert.equal(runs.length, runCount);
});

test("pending migrations are applied in order, and only once", () => {
  using store = copyFixtureStore();
  const before = readState(store.directory);
  const migrations = extendMigrations(
    "ALTER TABLE runs ADD COLUMN old_name TEXT",
    "ALTER TABLE runs RENAME COLUMN old_name TO new_name",
  );
  const columns = [...before.columns, "new_name"];
  const expected = { ...before, version: LATEST_VERSION + 2, columns };
  assert.deepEqual(readState(store.directory, migrations), expected);
  assert.deepEqual(readState(store.directory, migrations), expected);
});

test("a migration that throws is rolled back, and the previous one stays committed", () => {
  using store = copyFixtureStore();
  const before = readState(store.directory);
  const migrations = extendMigrations(
    "ALTER TABLE runs ADD COLUMN added TEXT",
    "DELETE FROM runs; DROP TABLE no_such_table",
  );
  assert.throws(() => readState(store.directory, migrations), { code: "store_unusable" });
  assert.deepEqual(readState(store.directory, migrations.slice(0, -1)), {
    ...before,
    version: LATEST_VERSION + 1,
    columns: [...before.columns, "added"],
  });
});

test("a store with a newer format is rejected, and is not modified", () => {
  using store = copyFixtureStore();
  using connection = new DatabaseSync(store.indexPath);
  connection.exec("PRAGMA user_version = 99");
  const bytesBefore = readFileSync(store.indexPath);
  const message = new RegExp(`format 99, .* up to ${LATEST_VERSION} `);
  assert.throws(() => readState(store.directory), { code: "store_format", message });
  assert.ok(readFileSync(store.indexPath).equals(bytesBefore));
});

test("SIGKILL during a migration leaves the previous format, and a retry succeeds", async () => {
  using store = copyFixtureStore();
  const before = readState(store.directory);
  const sizeBefore = Deno.statSync(store.indexPath).size;
  await using killed = spawnMigration(store.directory);
  await killed.waitForOutput("migrating");
  assert.ok(Deno.statSync(store.indexPath).size > sizeBefore, "uncommitted pages are on disk");
  killed.child.kill("SIGKILL");
  await killed.child.status;
  assert.deepEqual(readState(store.directory), before);

  assert.equal((await spawnMigration(store.directory).finish()).code, 0);
  assert.deepEqual(readState(store.directory, extendMigrations("")), {
    ...before,
    version: LATEST_VERSION + 1,
    columns: [...before.columns, "padding"],
  });
});

test("two processes that wait for the write lock apply a migration once", async () => {
  using store = copyFixtureStore();
  readState(store.directory);
  // This lock allows reads, so both processes see the migration as pending before either applies it.
  using connection = new DatabaseSync(store.indexPath);
  connection.exec("BEGIN IMMEDIATE");
  await using first = spawnMigration(store.directory);
  await using second = spawnMigration(store.directory);
  await Promise.all([first.waitForOutput("opening"), second.waitForOutput("opening")]);
  await new Promise((resolve) => setTimeout(resolve, 200));
  connection.exec("ROLLBACK");
  const results = await Promise.all([first.finish(), second.finish()]);
  assert.deepEqual(results.map(({ code }) => code), [0, 0]);
  assert.equal(results.filter(({ output }) => output.includes("migrating")).length, 1);
});
