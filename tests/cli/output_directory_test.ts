import { readdirSync } from "node:fs";
import { join } from "node:path";
import { OutputDirectory } from "../../lib/cli/output_directory.ts";
import { generateKeyPem, importSigningKey } from "../../lib/signing/keys.ts";
import { signReport } from "../../lib/signing/sign_report.ts";
import { createDiskFiles } from "../../lib/store/disk_files.ts";
import { sleep, startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { assert, test } from "../support/test.ts";

test("concurrent runs wait for the directory's lock, and each publishes a whole set", async () => {
  await using engine = await startMockEngine();
  using directory = createTemporaryDirectory();
  const { report } = await runPipeline(engine.url);
  const key = await importSigningKey(await generateKeyPem());
  const lock = createDiskFiles(directory.path).tryLock(".runbind.lock");
  const publications = ["first", "second"].map(async (name) => {
    using output = new OutputDirectory(directory.path, []);
    output.writeResults(name);
    await output.publishReport(await signReport({ ...report, notes: [name] }, key));
  });
  const countFiles = () => readdirSync(directory.path).length;
  // The lock file, and three temporary files per run.
  for (let attempt = 0; attempt < 500 && countFiles() < 7; attempt++) await sleep(20);
  await sleep(100);
  assert.ok(!readdirSync(directory.path).includes("report.json"));
  lock.release();
  await Promise.all(publications);

  const names = [".", "previous/1"].map((path) => {
    const readFile = (name) => Deno.readTextFileSync(join(directory.path, path, name));
    assert.deepEqual(JSON.parse(readFile("report.json")).report.notes, [readFile("results.jsonl")]);
    return readFile("results.jsonl");
  });
  assert.deepEqual(names.sort(), ["first", "second"]);
  assert.equal(countFiles(), 4);
});
