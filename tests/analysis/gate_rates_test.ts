// Error rates of the whole gate at a limit of 5%, over seeded runs of 500 requests.
import { assert, test } from "../support/test.ts";
import { countGateStatuses, scaleTail } from "./latency_model.ts";

const TRIAL_COUNT = 200;
const LIMIT_PERCENT = 5;

const SCENARIOS = [
  { model: "trace", tailFraction: 0.05, drift: 0.03 },
  { model: "logNormal", tailFraction: 0.05 },
  { model: "heavyTail", tailFraction: 0.1 },
  { model: "queue", tailFraction: 0.05 },
  { model: "queue", tailFraction: 0.05, repeatCount: 3, requestCount: 167 },
  // 500 requests do not resolve a doubled tail in these, but it must seldom pass.
  { model: "heavyTail", tailFraction: 0.05, isResolvable: false },
  { model: "stalls", tailFraction: 0.05, isResolvable: false },
];

for (const { isResolvable = true, ...scenario } of SCENARIOS) {
  test(`the gate's error rates: ${JSON.stringify(scenario)}`, (context) => {
    const [unchanged, doubled] = countGateStatuses(TRIAL_COUNT, LIMIT_PERCENT, scenario, [
      {},
      { transformTtfts: scaleTail(scenario.tailFraction, 2) },
    ]);
    const message = JSON.stringify({ unchanged, doubled });
    context.diagnostic(message);
    assert.ok(unchanged.regressed <= 0.05 * TRIAL_COUNT, message);
    assert.ok(unchanged.passed >= (isResolvable ? 0.75 : 0.5) * TRIAL_COUNT, message);
    if (isResolvable) assert.ok(doubled.regressed >= 0.9 * TRIAL_COUNT, message);
    else assert.ok(doubled.passed <= 0.25 * TRIAL_COUNT, message);
  });
}
