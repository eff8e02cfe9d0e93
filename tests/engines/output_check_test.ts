// Opt-in: the output check on llama-server. docs/output-check.md says how to start it.
import { createWorkspace } from "../support/cli.ts";
import { assert, test } from "../support/test.ts";

const SOUND_URL = Deno.env.get("RUNBIND_TEST_LLAMACPP");
/** A server that shifts a context of 256 tokens, and so discards a prompt's start without error. */
const SMALL_CONTEXT_URL = Deno.env.get("RUNBIND_TEST_SMALL_CONTEXT");

async function runCheck(url, flags, trace) {
  using workspace = createWorkspace();
  const { stdout, stderr, json } = await workspace.run([
    ...["bench", "--url", url, "--out", "out", "--json", "--probe-max-tokens", "32"],
    ...trace ? ["--trace", workspace.write("trace.jsonl", trace)] : [],
    ...flags.split(" "),
  ]);
  assert.ok(json.report, stdout + stderr);
  assert.equal((await workspace.run(["verify", "out"])).code, 0);
  return json.report.results[0];
}

test("a sound engine passes the output check", { skip: !SOUND_URL }, async () => {
  const { output_check } = await runCheck(
    SOUND_URL,
    "--api completions --probes 18 --input-tokens 160 --output-tokens 24 --concurrency 1 --requests 30",
  );
  assert.equal(output_check.state, "passed", output_check.reasons.join("\n"));
});

test("a small context fails the output check", { skip: !SMALL_CONTEXT_URL }, async () => {
  // The prompt fits the context, and the reply does not.
  const row = `${JSON.stringify({ input_length: 218, output_length: 96 })}\n`;
  const { state, requests, output_check } = await runCheck(
    SMALL_CONTEXT_URL,
    "--probes 8 --max-input-tokens 256 --concurrency 1",
    row.repeat(2),
  );
  assert.deepEqual([state, requests.ok, output_check.truncated_at_tokens], ["FAILED", 2, 218]);
});
