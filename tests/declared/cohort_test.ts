import { evaluateCohort } from "../../lib/declared/cohort.ts";
import { verifyDocument } from "../../lib/reports/verify_document.ts";
import { parseDeclaredText } from "../../lib/declared/manifest.ts";
import { createWorkspace } from "../support/cli.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { readFixture, VECTORS } from "./support.ts";

// The exact output of szl-engine-bench 0.3.3 for szl_manifest.json.
const OUTPUT = readFixture("szl_output.json");
const MANIFEST = readFixture("szl_manifest.json");
const OTHER_DIGEST = "f".repeat(64);

function evaluateModified(modify) {
  const { results } = JSON.parse(OUTPUT);
  modify(results[1], results);
  return evaluateCohort(parseDeclaredText(MANIFEST), results);
}

test("the output of szl-engine-bench is a valid cohort", async () => {
  assert.deepEqual(await evaluateModified(() => {}), { state: "MEASURED", reasons: [] });
});

const ITL_REASON = /sglang: its ITL percentiles/;
const BINDING_REASON = /sglang: its binding differs/;
const RULES = [
  [
    "an engine is missing",
    /because sglang was not measured/,
    (_, results) => results.pop(),
    "BLOCKED",
  ],
  ...["FAILED", "INVALID", "BLOCKED"].map((state) => [
    `an engine is ${state}`,
    /because sglang was not measured/,
    (result) => result.state = state,
    "BLOCKED",
  ]),
  [
    "an engine appears twice",
    /sglang: it has more than one/,
    (result, results) => results.push(result),
  ],
  [
    "an engine was not declared",
    /not declared/,
    (result, results) => results.push({ ...result, engine: "tgi" }),
  ],
  [
    "an engine has no name",
    /not declared/,
    (_, results) => results.push({ engine: { toString: 1 } }),
  ],
  ...Object.keys(VECTORS[0].bindings.vllm).filter((key) => key !== "request_sha256").map((key) => [
    `a binding has another ${key}`,
    BINDING_REASON,
    (result) => result.binding[key] = OTHER_DIGEST,
  ]),
  ["a binding has an extra field", BINDING_REASON, (result) => result.binding.note = ""],
  ["the model differs", /sglang: its model/, (result) => result.model = "other"],
  ["the run count differs", /sglang: its run count/, (result) => result.runs++],
  ["the endpoint differs", /sglang: its endpoint/, (result) => result.endpoint += "v1"],
  ["an ITL is null", ITL_REASON, (result) => result.itl_ms.p50 = null],
  ["an ITL is infinite", ITL_REASON, (result) => result.itl_ms.p99 = Infinity],
  ["an ITL is negative", ITL_REASON, (result) => result.itl_ms.p50 = -1],
  ["the ITLs are out of order", ITL_REASON, (result) => result.itl_ms.p95 = result.itl_ms.p99 + 1],
  ["the ITLs have an extra field", ITL_REASON, (result) => result.itl_ms.max = 1e6],
  ["a sample is missing", /samples are incomplete/, (result) => result.run_samples.pop()],
  ["a sample failed", /samples are incomplete/, (result) => result.run_samples[0].state = "FAILED"],
  [
    "a sample has another request digest",
    /bound request/,
    (result) => result.run_samples[1].request_sha256 = OTHER_DIGEST,
  ],
  ["the engines were sent different bytes", /request bytes differ/, (result) => {
    for (const target of [result.binding, ...result.run_samples]) {
      target.request_sha256 = OTHER_DIGEST;
    }
  }],
];

for (const [name, reason, modify, state = "INVALID"] of RULES) {
  test(`a cohort is ${state} with exactly one reason if ${name}`, async () => {
    const verdict = await evaluateModified(modify);
    assert.deepEqual([verdict.state, verdict.reasons.length], [state, 1], verdict.reasons.join());
    assert.match(verdict.reasons[0], reason);
  });
}

const MANIFEST_AND_RESULTS = `{"manifest":${MANIFEST},"results":${
  JSON.stringify(JSON.parse(OUTPUT).results)
}}`;

test("verify accepts szl-engine-bench output, or results with a manifest, as unsigned", async () => {
  using workspace = createWorkspace();
  await using service = await startService();
  const forms = [
    [OUTPUT, ["cohort", "results"]],
    [MANIFEST_AND_RESULTS, ["bindings", "cohort"]],
    [OUTPUT.replace("{", `{"manifest":${JSON.stringify(MANIFEST)},`), [
      "bindings",
      "cohort",
      "results",
    ]],
  ];
  await Promise.all(forms.map(async ([text, checks], index) => {
    const { code, json } = await workspace.run([
      "verify",
      workspace.write(`${index}.json`, text),
      "--json",
    ]);
    assert.deepEqual([code, json.signed, json.checks], [0, false, checks]);
    assert.match(json.meaning, /unsigned/);
    assert.deepEqual((await service.post("/v1/verify", `{"report":${text}}`)).json, json);
    assert.deepEqual((await service.post("/v1/verify", text)).json, json);
  }));
  const mismatched = await service.post(
    "/v1/verify",
    MANIFEST_AND_RESULTS.replace('"seed": 0', '"seed": 1'),
  );
  assertProblem(mismatched, 422, "cohort_mismatch");
});

test("unsigned results that were changed, or are of another manifest, do not verify", async () => {
  const verifyText = (text, manifest?) => verifyDocument(text, [], undefined, manifest);
  assert.ok((await verifyText(OUTPUT, MANIFEST)).checks.includes("bindings"));
  await assert.rejects(verifyText(OUTPUT, VECTORS[0].manifest_text), { code: "cohort_mismatch" });
  await assert.rejects(verifyText(OUTPUT.replace('"p50": ', '"p50": 1')), {
    code: "results_mismatch",
  });
  await assert.rejects(verifyText(OUTPUT.replace('"ts": "2', '"ts": "3')), {
    code: "results_mismatch",
  });
  await assert.rejects(verifyText(MANIFEST_AND_RESULTS.replace('"runs":2', '"runs":2.0')), {
    code: "cohort_mismatch",
  });
  await assert.rejects(verifyText('{"results":[]}'), { code: "not_a_report" });
});
