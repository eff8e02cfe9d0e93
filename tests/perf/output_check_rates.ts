// Measures how often the output check fails a simulated engine, through the whole pipeline on
// loopback sockets. Usage: output_check_rates.ts [--runs 100] [--first-seed 0] [--stream] [CASE…]
import "../../lib/util/polyfills.ts";
import { parseArgs } from "node:util";
import pLimit from "p-limit";
import { createLocalShard } from "../../lib/executor/shard.ts";
import { handleRpcRequest } from "../../lib/util/rpc.ts";
import { runChecked, startEngine } from "../output_check/support.ts";

/** Each fault affects 25% of the replies while the engine has other requests. */
const CASES = {
  "sound": {},
  "swap": { fault: ["swap"] },
  "truncate": { fault: ["truncate"] },
  "loop": { fault: ["loop"] },
  "tool-call": { fault: ["tool-call"] },
  "characters": { fault: ["characters"] },
  "sound-80": { wrong_answer_rate: 0.2 },
  "tool-call-80": { wrong_answer_rate: 0.2, fault: ["tool-call"] },
};
const PARALLEL_RUN_COUNT = 8;
/** A request takes 250 ms with one timer, so that a busy client still keeps the engine loaded. */
const TIMING = { itl_ms: 0, prefill_ms_per_token: 0.5 };

/** Serves a shard on this thread, since starting one costs more than the run. No timing is used. */
function spawnLocalShard(port) {
  port.onmessage = ({ data: { plan, headers } }) => {
    const shard = createLocalShard(plan, headers);
    port.onmessage = async ({ data }) =>
      handleRpcRequest(await shard, data, (response) => port.postMessage(response));
  };
  return () => port.close();
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    "runs": { type: "string", default: "100" },
    "first-seed": { type: "string", default: "0" },
    "stream": { type: "boolean", default: false },
  },
});

/** One run with the default check, load, lengths and step size. */
async function runCase(name, seed) {
  await using engine = startEngine({ ...CASES[name], ...TIMING, fault_seed: seed });
  const synthetic = { input_tokens: 512, output_tokens: 128 };
  const { check } = await runChecked(engine.url, {
    check_output: {},
    load: [{ concurrency: 8 }],
    client: { server_metrics: false, transport: "socket" },
    workload: { synthetic, requests: undefined, salt: `seed ${seed}`, stream: values.stream },
  }, { spawn: spawnLocalShard });
  console.error(`${name}, seed ${seed}: ${check.state}, ${check.added_load.requests} probes`);
  return { state: check.state, probeCount: check.added_load.requests };
}

for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
  const seeds = Array.from({ length: +values.runs }, (_, index) => +values["first-seed"] + index);
  const runs = await pLimit(PARALLEL_RUN_COUNT).map(seeds, (seed) => runCase(name, seed));
  const counts = [...Map.groupBy(runs, ({ state }) => state)]
    .map(([state, group]) => `${group.length} ${state}`);
  const probeCounts = runs.map(({ probeCount }) => probeCount);
  const range = `${Math.min(...probeCounts)} to ${Math.max(...probeCounts)}`;
  console.log(`${name}: ${counts.join(", ")} (${range} probes under load)`);
}
