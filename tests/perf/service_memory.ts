// The service's peak resident memory at its limits, with a new process for each case. Linux only.
//
//   deno run -A tests/perf/service_memory.ts [PART_OF_A_CASE_NAME]
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { createWorkspace } from "../support/cli.ts";
import { DONE, formatFinish, formatToken, sleep } from "../support/mock_engine.ts";
import { spawnServer } from "../support/service.ts";

const MIB = 2 ** 20;

/** Discards each body, and replies after the number of milliseconds in the first path segment. */
const engine = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
  if (request.method !== "POST") return new Response(null, { status: 404 });
  await request.body.pipeTo(new WritableStream()).catch(() => {});
  await sleep(Number(new URL(request.url).pathname.split("/")[1]));
  return new Response(formatToken() + formatFinish() + DONE);
});

async function submitRun(api, synthetic, load, { latencyMs = 1000, seconds = 10, client } = {}) {
  const manifest = {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "m" },
    workload: {
      synthetic: { output_tokens: 1, ...synthetic },
      duration_seconds: seconds,
      warmup: 0,
    },
    load: [load],
    client,
    engines: { a: { endpoint: `http://127.0.0.1:${engine.addr.port}/${latencyMs}` } },
  };
  const { status, json } = await api.post("/v1/runs", { manifest });
  if (status !== 202) return `${status} ${json.code}`;
  const run = await api.waitForState(json.id, "completed", "interrupted", "failed");
  return `${run.state} ${run.error?.code ?? ""}`;
}

/** Sends 60 MiB on each of 40 connections, and then either stalls or ends the body. */
async function uploadConcurrently(api, { isStalled }) {
  const chunk = `${MIB.toString(16)}\r\n${" ".repeat(MIB)}\r\n`;
  const statuses = await Promise.all(Array.from({ length: 40 }, async () => {
    const socket = connect(Number(new URL(api.url).port), "127.0.0.1").on("error", () => {});
    const status = new Promise((resolve) =>
      socket.once("data", (data) => resolve(String(data).split(" ")[1]))
        .once("close", () => resolve("closed"))
    );
    await once(socket, "connect");
    socket.write(
      "POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n",
    );
    for (let index = 0; index < 60 && socket.writable; index++) {
      await Promise.race([status, new Promise((resolve) => socket.write(chunk, resolve))]);
      if (socket.bytesRead > 0) break;
    }
    if (!isStalled) socket.write("0\r\n\r\n");
    return status.finally(() => socket.destroy());
  }));
  return [...Map.groupBy(statuses, String)].map(([status, { length }]) => `${length} × ${status}`)
    .join(", ");
}

const CASES = {
  "10M tokens, concurrency 10,000": (api) =>
    submitRun(api, { input_tokens: 1e7 }, { concurrency: 10_000 }),
  "10M tokens, concurrency 2": (api) => submitRun(api, { input_tokens: 1e7 }, { concurrency: 2 }),
  "10M tokens, concurrency 2, socket": (api) =>
    submitRun(api, { input_tokens: 1e7 }, { concurrency: 2 }, { client: { transport: "socket" } }),
  "1.25M tokens, concurrency 16": (api) =>
    submitRun(api, { input_tokens: 1.25e6 }, { concurrency: 16 }),
  "20k tokens, concurrency 1,000": (api) =>
    submitRun(api, { input_tokens: 20_000 }, { concurrency: 1000 }),
  "4 turns of 100k tokens, concurrency 50": (api) =>
    submitRun(api, { input_tokens: 1e5, turns: 4 }, { concurrency: 50 }),
  "300k tokens, concurrency 16, store_text": (api) =>
    submitRun(api, { input_tokens: 3e5 }, { concurrency: 16 }, { client: { store_text: true } }),
  "2 turns of 2.5M tokens, concurrency 4": (api) =>
    submitRun(api, { input_tokens: 2.5e6, turns: 2 }, { concurrency: 4 }),
  "100k tokens, 15 a second, hung engine": (api) =>
    submitRun(api, { input_tokens: 1e5 }, { rate: 15 }, { latencyMs: 600_000, seconds: 40 }),
  "40 stalled uploads of 60 MiB": (api) => uploadConcurrently(api, { isStalled: true }),
  "40 complete uploads of 60 MiB": (api) => uploadConcurrently(api, { isStalled: false }),
};

for (const [name, runCase] of Object.entries(CASES)) {
  if (!name.includes(Deno.args[0] ?? "")) continue;
  using workspace = createWorkspace();
  await using api = await spawnServer({ RUNBIND_DATA: workspace.directory });
  const outcome = await runCase(api);
  const [, peakKib] = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${api.pid}/status`, "utf8"));
  console.log(`${name}: ${Math.round(peakKib * 1024 / 1e6)} MB, ${outcome}`);
}
Deno.exit();
