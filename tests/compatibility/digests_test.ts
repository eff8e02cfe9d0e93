import { collectOutput, spawnCli } from "../support/cli.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { assertSuperset, FIXTURE_DIRECTORY, readFixture } from "./support.ts";

const ENTRIES = readFixture("digests.jsonl").trim().split("\n").map((line) => JSON.parse(line));

/** 0.1.0 salted only a prompt's first message; these traces also have system messages or tools. */
const CHANGED_SALT_PATTERN = /(mooncake_sessions|openai|sharegpt)\S+ --cache salt/;

function assertDigests(summary, { flags, manifest_sha256, bindings }) {
  const expected = bindings.map(({ requests_sha256, ...digests }) =>
    CHANGED_SALT_PATTERN.test(flags) ? digests : { ...digests, requests_sha256 }
  );
  assertSuperset(summary.steps.map(({ binding }) => binding), expected);
  assert.equal(summary.manifest_sha256, manifest_sha256);
}

test("a 0.1.0 manifest gives the digests that it gave in 0.1.0", async (context) => {
  await using service = await startService();
  for (const entry of ENTRIES) {
    await context.test(entry.flags, async () => {
      const tracePath = /--trace (\S+)/.exec(entry.flags)?.[1];
      const body = { manifest: entry.manifest, trace: tracePath && readFixture(tracePath) };
      const { status, text, json } = await service.post("/v1/preflight", body);
      assert.equal(status, 200, text);
      assertDigests(json, entry);
    });
  }
});

test("0.1.0 flags give the digests that they gave in 0.1.0", async () => {
  const pattern = /^(?!.*completions).*(--prefix-tokens|--turns|--extra|bailian|openai.*verbatim)/;
  const entries = ENTRIES.filter(({ flags }) => pattern.test(flags));
  assert.equal(entries.length, 5);
  await Promise.all(entries.map(async (entry) => {
    const args = ["preflight", ...entry.flags.split(" "), "--json"];
    const output = await collectOutput(
      spawnCli(FIXTURE_DIRECTORY, args, { RUNBIND_DATA: ":memory:" }),
    );
    assert.equal(output.code, 0, output.stdout);
    assertDigests(output.json, entry);
  }));
});
