import { createWorkspace } from "../support/cli.ts";
import { sendCompletion, sleep, startMockEngine } from "../support/mock_engine.ts";
import { assert, test } from "../support/test.ts";

/** Responds with 429 above concurrency 5, so that its capacity does not depend on timing. */
function startFiveSlotEngine() {
  let inFlightCount = 0;
  return startMockEngine(async (reply, post) => {
    if (inFlightCount === 5) return reply.respond(429, { error: "full" });
    inFlightCount++;
    await sleep(250);
    inFlightCount--;
    sendCompletion(reply, post);
  });
}

test("--search produces a signed capacity, with every step in the report", async () => {
  using workspace = createWorkspace();
  await using engine = await startFiveSlotEngine();
  const flags = "--search --slo e2e=60000 --concurrency 2 --requests 8 --warmup 0 " +
    "--input-tokens 8 --output-tokens 2 --out out --json";
  const { json: { report } } = await workspace.run([
    "bench",
    "--url",
    `a=${engine.url}`,
    ...flags.split(" "),
  ]);
  const { code, stdout } = await workspace.run(["verify", "out"]);
  assert.equal(code, 0);
  assert.match(stdout, /^SLO: E2E ≤ 60,000 ms for 99% of requests/m);
  const answerPattern =
    /^a met the SLO up to .*\n {2}Throughput at capacity: [\d.,]+ req\/s, [\d.,]+ output tok/m;
  assert.equal(answerPattern.test(stdout), report.capacity[0].load !== null, stdout);
  assert.doesNotMatch(stdout, /(Capacity|at capacity)[^]*(Capacity|at capacity)/);
  const sent = report.results.reduce((sum, { requests }) => sum + requests.sent, 0);
  assert.equal(sent, engine.posts.length);

  const [{ engine: name, load, bracket, limited_by }] = report.capacity;
  assert.equal(name, "a");
  // On a busy machine the client may be the limit, which `limited_by` must then report.
  if (report.results.some(({ state }) => state === "INVALID")) {
    return assert.ok(limited_by === "client" || load.concurrency <= 5);
  }
  assert.deepEqual([load, bracket.high], [{ concurrency: 5 }, { concurrency: 6 }]);
  assert.equal(report.verdict.state, "MEASURED");
  assert.deepEqual(report.results.map(({ load }) => load.concurrency), [2, 8, 4, 6, 5, 5]);
});

test("--min-goodput fails a run that misses its SLO", async () => {
  using workspace = createWorkspace();
  await using engine = await startFiveSlotEngine();
  const flags = "--slo e2e=100 --min-goodput 0.5 --concurrency 2 --requests 2 --warmup 0 --json";
  const { code, json } = await workspace.run(["bench", "--url", engine.url, ...flags.split(" ")]);
  assert.deepEqual([code, json.report.results[0].goodput.share], [1, 0]);
});
