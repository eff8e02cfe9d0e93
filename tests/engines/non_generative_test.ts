// Opt-in: embeddings, rerank and transcription on real servers. See docs/engines.md.
import { createWav } from "../support/audio.ts";
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

const [EMBEDDINGS, RERANK, TRANSCRIPTION, WHISPER = "openai/whisper-tiny"] = [
  "EMBEDDINGS",
  "RERANK",
  "TRANSCRIPTION",
  "WHISPER",
].map((name) => Deno.env.get(`RUNBIND_TEST_${name}`));

/** Runs two requests, and returns the result once `verify` has recomputed it. */
async function runBench(url, flags, audio?) {
  using workspace = createWorkspace();
  if (audio) workspace.write("tone.wav", audio);
  const { stdout, stderr, json } = await workspace.run(
    `bench --url ${url} --requests 2 --concurrency 1 --out out --json ${flags}`.split(" "),
  );
  assert.ok(json?.report, stdout + stderr);
  const { verdict, results: [result] } = json.report;
  // An engine on the same CPU can stall the client, which says nothing about its responses.
  const isClientStalled = /client is overloaded/.test(verdict.reasons[0]);
  assert.ok(verdict.state === "MEASURED" || isClientStalled, verdict.reasons[0]);
  assert.equal(result.requests.ok, 2);
  assert.equal((await workspace.run(["verify", "out"])).code, 0);
  return result;
}

for (const format of ["float", "base64"]) {
  test(`embeddings as ${format} count the planned tokens`, { skip: !EMBEDDINGS }, async () => {
    const extra = JSON.stringify({ encoding_format: format });
    const flags = `--api embeddings --batch-size 4 --input-tokens 32 --extra ${extra}`;
    // [CLS] and [SEP] surround each input.
    assert.equal((await runBench(EMBEDDINGS, flags)).tokens.input, 2 * 4 * (32 + 2));
  });
}

for (const [api, tokenCount] of [["rerank", 2 * 3 * (16 + 32 + 3)], ["rerank-tei", null]]) {
  test(`${api} scores each document`, { skip: !RERANK }, async () => {
    const result = await runBench(RERANK, `--api ${api} --batch-size 3 --input-tokens 32`);
    assert.equal(result.tokens.input, tokenCount);
  });
}

test("transcription accepts salted WAV audio", { skip: !TRANSCRIPTION }, async () => {
  const flags = `--audio tone.wav --model ${WHISPER}`;
  const { real_time_factor, e2e_ms } = await runBench(TRANSCRIPTION, flags, createWav(2));
  assert.ok(Math.abs(real_time_factor.mean - e2e_ms.mean / 2000) < 1e-4);
});
