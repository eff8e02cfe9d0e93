// Measures how often the tail explanation names a planted cause, and none for noise.
// Usage: deno run -A tests/perf/tail_rates.ts model|sockets [FIRST_SEED] [RUN_COUNT] [OPTIONS_JSON]
import * as model from "../analysis/tail_model.ts";
import { runTailScenario } from "../support/tail_engine.ts";

const [mode = "model", ...values] = Deno.args;
const [firstSeed = 1_000_000, runCount = 100, options = {}] = values.map((text) =>
  JSON.parse(text)
);

async function computeTail(scenario: string, seed: number) {
  return mode === "sockets"
    ? (await runTailScenario(scenario, seed, options)).result.tail
    : model.computeRecordMetrics(model.simulateTail(scenario, seed, options)).tail;
}

async function printRate(scenario: string): Promise<void> {
  const errorCounts: Record<string, number> = {};
  let correctCount = 0;
  for (let seed = firstSeed; seed < firstSeed + runCount; seed++) {
    const tail = await computeTail(scenario, seed);
    const named = model.listNamedCauses(tail).join() || `none (${(tail.ttft ?? tail.e2e).cause})`;
    if (model.isExplainedCorrectly(scenario, tail)) correctCount++;
    else errorCounts[named] = (errorCounts[named] ?? 0) + 1;
  }
  console.log(`${scenario}: ${correctCount}/${runCount} correct`, JSON.stringify(errorCounts));
}

const scenarios: string[] = options.scenarios ?? [...model.PLANTED_CAUSES, ...model.NOISE_KINDS];
if (mode === "sockets" && scenarios.length > 1) {
  // The runs mostly wait. Each scenario has its own process, so that it blocks no other's client.
  const statuses = await Promise.all(scenarios.map((scenario) => {
    const values = [firstSeed, runCount, { ...options, scenarios: [scenario] }];
    const args = [
      "run",
      "-A",
      import.meta.filename!,
      mode,
      ...values.map((value) => JSON.stringify(value)),
    ];
    return new Deno.Command(Deno.execPath(), { args }).spawn().status;
  }));
  Deno.exitCode = Number(statuses.some(({ success }) => !success));
} else {
  for (const scenario of scenarios) await printRate(scenario);
}
