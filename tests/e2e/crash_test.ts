import { createHash } from "node:crypto";
import { createSeededRandom } from "../../lib/util/random.ts";
import { encodeUtf8 } from "../../lib/util/hash.ts";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { openStore } from "../../lib/store/store.ts";
import { createWorkspace } from "../support/cli.ts";
import { sleep } from "../support/mock_engine.ts";
import {
  assertProblem,
  createSmallTrace,
  SERVE_COMMAND,
  spawnServer,
  startEngine,
  waitUntil,
} from "../support/service.ts";
import { assert, test } from "../support/test.ts";

const KILL_COUNT = 50;
const PARALLELISM = 2;

const hashText = (text) => createHash("sha256").update(text).digest("hex");

/** Uploads traces and submits runs until the service exits, recording what it acknowledged. */
async function generateLoad(api, engine, acknowledged, seed) {
  const uploadTraces = async () => {
    for (let count = 0;; count++) {
      const response = await api.post("/v1/traces", createSmallTrace(200, seed * 1000 + count));
      assert.equal(response.status, 201, response.text);
      acknowledged.traces.add(response.json.sha256);
      await sleep(150);
    }
  };
  const submitRuns = async () => {
    for (;;) {
      const activeRuns = (await api.get("/v1/runs")).json.runs.filter((run) => !run.finished_at);
      for (const { id } of activeRuns) {
        acknowledged.runs.set(id, (await api.get(`/v1/runs/${id}/results`)).text);
      }
      if (activeRuns.length < 2) {
        const response = await api.post("/v1/runs", {
          manifest: engine.createManifest({ requests: 30 }),
        });
        assert.equal(response.status, 202, response.text);
        acknowledged.runs.set(response.json.id, "");
      }
      await sleep(20);
    }
  };
  for (const { reason } of await Promise.allSettled([uploadTraces(), submitRuns()])) {
    if (reason instanceof assert.AssertionError) throw reason;
  }
}

async function killRepeatedly(seed) {
  using workspace = createWorkspace();
  await using engine = startEngine();
  const env = { RUNBIND_DATA: workspace.directory };
  const random = createSeededRandom(seed);
  const acknowledged = { traces: new Set(), runs: new Map() };
  for (let killIndex = 0; killIndex < KILL_COUNT / PARALLELISM; killIndex++) {
    await using api = await spawnServer(env);
    if (killIndex === 0) {
      // Guarantees stored data before the first kill, even on a slow machine.
      acknowledged.traces.add((await api.post("/v1/traces", createSmallTrace(200))).json.sha256);
      const { id } = (await api.post("/v1/runs", { manifest: engine.createManifest() })).json;
      acknowledged.runs.set((await api.waitForState(id, "completed")).id, "");
    }
    const loadTask = generateLoad(api, engine, acknowledged, killIndex);
    // Kill times follow the service's state, so that a slow machine covers the same phases:
    // start-up, the middle of a run, and the end of a run.
    const [phaseSample, delay] = [random(), random()];
    const sentCount = engine.getPostRequests().length;
    if (phaseSample < 0.5) await sleep(delay * 300);
    else if (phaseSample < 0.75) {
      engine.hold(1 + Math.floor(delay * 28));
      await waitUntil("the middle of a run", engine.isHolding);
      await sleep(delay * 400);
    } else {
      await waitUntil("the end of a run", () => engine.getPostRequests().length >= sentCount + 30);
      await sleep(delay * 80);
    }
    await api.stop("SIGKILL");
    engine.release();
    await loadTask;
  }

  await using api = await spawnServer(env);
  const trustedKeys = await openStore({ directory: env.RUNBIND_DATA }).getTrustedKeys();
  const { traces } = (await api.get("/v1/traces?limit=200")).json;
  for (const trace of [...acknowledged.traces, ...traces.map((trace) => trace.sha256)]) {
    assert.equal((await api.get(`/v1/traces/${trace}`)).json.requests, 200);
    assert.equal(hashText(Deno.readTextFileSync(`${workspace.directory}/traces/${trace}`)), trace);
  }
  const states = [];
  for (const [id, earlierResults] of acknowledged.runs) {
    const run = await api.waitForState(id, "completed", "interrupted");
    const results = (await api.get(`/v1/runs/${id}/results`)).text;
    assert.ok(results.startsWith(earlierResults), `${id} lost results`);
    assert.match(results, /^(\{.*\}\n)*$/);
    states.push(run.state);
    if (run.state === "interrupted") assert.ok(run.started_at, `${id} was only queued`);
    else {
      const report = (await api.get(`/v1/runs/${id}/report`)).text;
      await verifyDocument(report, trustedKeys, { bytes: encodeUtf8(results) });
    }
  }
  assert.ok(states.includes("interrupted"));
}

test(`acknowledged data is intact after ${KILL_COUNT} SIGKILLs`, async () => {
  await Promise.all(Array.from({ length: PARALLELISM }, (_, seed) => killRepeatedly(seed)));
});

test("a killed run keeps the results that it had written", async () => {
  using workspace = createWorkspace();
  await using engine = startEngine();
  const env = { RUNBIND_DATA: workspace.directory };
  await using first = await spawnServer(env);
  engine.hold(3);
  const { id } = (await first.post("/v1/runs", { manifest: engine.createManifest() })).json;
  const countResults = async (api) =>
    (await api.get(`/v1/runs/${id}/results`)).text.split("\n").length - 1;
  await waitUntil("three results", async () => await countResults(first) === 3);
  await first.stop("SIGKILL");
  await using second = await spawnServer(env);
  assert.equal((await second.waitForState(id, "interrupted")).error.code, "process_ended");
  assert.equal(await countResults(second), 3);
});

/** Wraps `command` in a Linux mount namespace with a 1 MB tmpfs at `directory`. */
function wrapInSmallDisk(directory, command) {
  const script = 'mount -t tmpfs -o size=1m small "$0" && exec "$@"';
  return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory, ...command];
}

function canMount() {
  using workspace = createWorkspace();
  const [program, ...args] = wrapInSmallDisk(workspace.directory, ["true"]);
  try {
    return new Deno.Command(program, { args }).outputSync().success;
  } catch {
    return false;
  }
}

test(
  "a full disk returns disk_full, loses no data, and is recoverable",
  { skip: !canMount() },
  async () => {
    using workspace = createWorkspace();
    await using engine = startEngine();
    await using api = await spawnServer(
      { RUNBIND_DATA: workspace.directory },
      wrapInSmallDisk(workspace.directory, SERVE_COMMAND),
    );
    const traceDigest = (await api.post("/v1/traces", createSmallTrace(10_000))).json.sha256;
    assertProblem(await api.post("/v1/traces", createSmallTrace(5000)), 507, "disk_full");

    const manifest = engine.createManifest({ requests: 1000 });
    const failed = await api.post("/v1/runs", { manifest });
    const run = await api.waitForState(failed.json.id, "failed");
    assert.equal(run.error.code, "disk_full");
    assert.match((await api.get(`/v1/runs/${run.id}/results`)).text, /^(\{.*\}\n)*$/);
    assert.equal((await api.get(`/v1/traces/${traceDigest}`)).json.requests, 10_000);

    assert.equal((await api.call("DELETE", `/v1/traces/${traceDigest}`)).status, 204);
    const next = await api.post("/v1/runs?wait=true", { manifest: engine.createManifest() });
    assert.equal(next.json.report.results[0].requests.ok, 4);
  },
);
