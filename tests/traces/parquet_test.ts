// The fixtures were written by pyarrow, with row groups of two rows, from the rows of `EXPECTED`.
import * as fc from "fast-check";
import { RunbindError } from "../../lib/util/error.ts";
import { inspectTrace } from "../../mod.ts";
import { assert, test } from "../support/test.ts";
import { assertTraceError, readAllRows, sampleToText } from "./support.ts";

const getPath = (name) => new URL(`../fixtures/traces/${name}.parquet`, import.meta.url);
const readBytes = (name) => Deno.readFileSync(getPath(name));

const EXPECTED = [0, 1, 2].map((index) => ({
  time_ms: [0, 1000.25, 2000.5][index],
  output_tokens: 5 + index,
  messages: [{ role: "user", content: `Question ${index}` }],
}));

const listRequests = ({ rows }) =>
  rows.map(({ time_ms, output_tokens, prompt }) => ({ time_ms, output_tokens, ...prompt.fields }));

test("a Parquet log is read with each codec, with microsecond times and no null fields", async () => {
  for (const codec of ["snappy", "gzip", "zstd", "brotli", "lz4"]) {
    assert.deepEqual(listRequests(await readAllRows(readBytes(`log_${codec}`))), EXPECTED, codec);
  }
});

test("a Parquet file is inspected by path, and is sampled to JSON Lines", async () => {
  const { requests, output_tokens, sha256 } = await inspectTrace(getPath("log_zstd"));
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", readBytes("log_zstd")));
  assert.deepEqual([requests, output_tokens, sha256], [3, 18, digest.toHex()]);
  const { text } = await sampleToText(readBytes("log_zstd"), { max_requests: 2 });
  assert.deepEqual(listRequests(await readAllRows(text)), EXPECTED.slice(0, 2));
});

test("64-bit hash ids keep every digit", async () => {
  const { rows, info } = await readAllRows(readBytes("mooncake"));
  assert.equal(info.format, "mooncake");
  assert.deepEqual(rows[0].prompt.hash_ids, [1, "18446744073709551615"]);
});

test("a corrupt Parquet file yields rows or a coded error", async () => {
  const bytes = readBytes("log_snappy");
  await assertTraceError(readAllRows(bytes.subarray(0, -9)), "bad_parquet", /truncated/);
  // Removes a page header's row count, on which hyparquet would not terminate.
  await assertTraceError(readAllRows(bytes.with(106, 178)), "bad_parquet");
  await fc.assert(
    fc.asyncProperty(fc.nat(bytes.length - 1), fc.nat(255), async (index, value) => {
      await readAllRows(bytes.with(index, value))
        .catch((error) => assert.ok(error instanceof RunbindError, error));
    }),
    { seed: 1, numRuns: 200 },
  );
});
