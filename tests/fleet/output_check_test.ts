import { verifyResults } from "../../lib/reports/verify_report.ts";
import { runChecked, startEngine } from "../output_check/support.ts";
import { assert, test } from "../support/test.ts";
import { startFleet } from "./support.ts";

test("workers send the probes, and find their codes in the workload's replies", async () => {
  await using fleet = await startFleet({}, {});
  await using engine = startEngine({ fault: ["swap"], fault_rate: 1, itl_ms: 1 });
  const { report, result, check, probes, text } = await runChecked(engine.url, {
    check_output: { probes: 4 },
    client: { workers: 2 },
  }, fleet.options);
  assert.equal(check.binding.idle.sent_sha256, check.binding.idle.planned_sha256);
  assert.deepEqual([check.kinds.json.idle.passed, result.requests.ok], [8, 128]);
  assert.ok(probes.some(({ probe }) => probe === "workload"));
  assert.equal(result.state, "FAILED");
  await verifyResults(report, { bytes: new TextEncoder().encode(text) });
});
