import * as fc from "fast-check";
import { Manifest, parseManifest } from "../../lib/schema/manifest.ts";
import { buildRequest } from "../../lib/web/browser/page/form/build_request.ts";
import { buildFormQuery, parseFormQuery } from "../../lib/web/browser/page/form/form_url.ts";
import { removeEngine } from "../../lib/web/browser/page/form/form_values.ts";
import { importManifest } from "../../lib/web/browser/page/form/import_manifest.ts";
import { FIELDS } from "../../lib/web/browser/ui/field_table.ts";
import { assert, test } from "../support/test.ts";

const BASE = {
  schema: "runbind.benchmark/v1",
  subject: { model_id: "m" },
  workload: { synthetic: { input_tokens: { min: 256, max: 768 }, output_tokens: 8 } },
  engines: { a: { endpoint: "http://127.0.0.1:8000" } },
};

/** Yields the path and schema of each leaf, with no engine name or load index. */
function* listLeaves(schema, path = []) {
  if (schema.wrapped) return yield* listLeaves(schema.wrapped, path);
  const isCollection = ["engines", "load"].includes(path.join(".")) && !schema.entries;
  if (isCollection) return yield* listLeaves(schema.value ?? schema.item, path);
  if (!schema.entries) return yield [path.join("."), schema];
  for (const [key, child] of Object.entries(schema.entries)) {
    yield* listLeaves(child, [...path, key]);
  }
}

function toJson(value) {
  return JSON.parse(JSON.stringify(value));
}

/** Imports `manifest`, passes the values through a URL, and builds the request. */
function roundTrip(manifest) {
  const query = buildFormQuery(importManifest({}, JSON.stringify(manifest)));
  return buildRequest(parseFormQuery(new URLSearchParams(String(query))));
}

test("every field of the manifest's schema has a form field, with every choice", () => {
  const fields = new Map(FIELDS.map((field) => [field.path, field]));
  // Stages are entered as a ramp, or in the JSON field of the whole load.
  fields.set("load.stages", fields.get("load"));
  const leaves = [...listLeaves(Manifest)].filter(([path]) => path !== "schema");
  assert.ok(leaves.some(([path]) => path === "engines.price_per_million_tokens.input"));
  assert.deepEqual(leaves.map(([path]) => path).filter((path) => !fields.has(path)), []);
  for (const [path, { options }] of leaves.filter(([, { type }]) => type === "picklist")) {
    // A blank field selects the automatic or default choice.
    const missing = options.filter((option) => !(option in fields.get(path).choices));
    assert.deepEqual(missing.filter((option) => !["auto", "default"].includes(option)), [], path);
  }
  for (const { path, target } of FIELDS.filter(({ target }) => !target)) {
    assert.ok(leaves.some(([leaf]) => `${leaf}.`.startsWith(`${path}.`)), `${path} ${target}`);
  }
  assert.equal(new Set(FIELDS.map(({ label }) => label)).size, FIELDS.length);
});

test("a manifest passes through the fields and the URL unchanged", () => {
  const manifest = {
    ...BASE,
    subject: { model_id: "org/m", adapter_sha256: null, weights_sha256: "ab12".repeat(16) },
    workload: {
      trace_sha256: "0f3c".repeat(16),
      columns: "time=ts",
      sample: { max_requests: 5 },
      stream: false,
      extra: { temperature: null, stop: ["\n"], user: "{secret:USER}" },
      model_mix: { "base": 3, "a,b": 1 },
      steady_state: {},
    },
    slo: { e2e_ms: 0.5 },
    search: { share: 0.9 },
    client: { store_text: false },
    engines: {
      "v0.9": {
        endpoint: "https://gpu/v1?api-version=2024-10-21",
        power_gpus: [0, 1],
        power_metrics: ["http://gpu-1:9400", "http://gpu-2:9400/a,b"],
      },
      "constructor": { endpoint: "http://[::1]:1/{secret:KEY}/v1?key={secret:KEY}", gpus: 2 },
    },
  };
  const { body, problems } = roundTrip(manifest);
  assert.deepEqual([toJson(body.manifest), problems], [manifest, []]);
});

test("the schema's defaults do not appear in the fields", () => {
  const values = importManifest({}, JSON.stringify(parseManifest(BASE)));
  assert.deepEqual(toJson(buildRequest(values).body.manifest), BASE);
});

test("any list of loads passes through the fields unchanged", async () => {
  const value = fc.constantFrom(1, 4, 500);
  const ramp = fc.record({
    duration_seconds: fc.constant(5),
    rate: fc.record({ from: value, to: value }),
  });
  const load = fc.oneof(
    fc.record({ rate: value, concurrency: value }, { requiredKeys: ["rate"] }),
    fc.record({ concurrency: value }),
    fc.record({ stages: fc.array(ramp, { minLength: 1, maxLength: 2 }) }),
  );
  const workload = { ...BASE.workload, duration_seconds: 5 };
  await fc.assert(
    fc.property(fc.array(load, { minLength: 1, maxLength: 3 }), (load) => {
      const manifest = toJson({ ...BASE, workload, load });
      assert.deepEqual(toJson(roundTrip(manifest).body.manifest), manifest);
    }),
    { seed: 1 },
  );
});

test("text that the fields cannot represent is sent unchanged", async () => {
  const keys = fc.constantFrom("load", "workload", "engines", "subject", "search", "unknown");
  await fc.assert(
    fc.property(keys, fc.jsonValue({ maxDepth: 3 }), (key, value) => {
      const text = JSON.stringify({ ...BASE, [key]: value });
      const { manifest } = buildRequest(importManifest({}, text)).body;
      assert.deepEqual(
        typeof manifest === "string" ? JSON.parse(manifest) : toJson(manifest),
        JSON.parse(text),
      );
    }),
    { seed: 1, numRuns: 200 },
  );
});

test("a credential is omitted from the query, and blocks the restored form until it is resolved", () => {
  const texts = {
    "engines.0.endpoint": [
      "http://user:hunter2@gpu",
      "http://user:hunter2",
      "user:hunter2@gpu:8000",
      "gpu/v1?code=hunter2",
      "http://gpu/key/hunter2/v1",
      "http://gpu#hunter2",
      "sk-hunter2hunter2hunter2",
    ],
    "engines.0.power_metrics": [
      "http://gpu/metrics?t=hunter2",
      "http://a, http://gpu/metrics?t=hunter2",
      "http://a,http://u:hunter2",
      '["http://gpu/metrics?t=hunter2"]',
    ],
    "workload.extra": [
      '{"api_key": "hunter2"}',
      '{"api_key": "hunter2',
      "{password: 'hunter2'}",
      JSON.stringify('{"api_key": "hunter2'),
    ],
    "labels": ["token=hunter2"],
    "manifest": ['{"engines": {"a": {"endpoint": "http://gpu?k=hunter2"', '{"secret": "hunter2"}'],
  };
  for (const [key, values] of Object.entries(texts)) {
    for (const text of values) {
      const query = buildFormQuery({ [key]: text });
      assert.doesNotMatch(String(query), /hunter2/, text);
      assert.deepEqual(buildRequest(parseFormQuery(query)).problems.map(({ key }) => key), [key]);
    }
  }
  for (const key of ["engines.0.api_keys", "engines.0.headers", "engines.0.secrets"]) {
    assert.doesNotMatch(String(buildFormQuery({ [key]: "hunter2" })), /hunter2/);
    assert.deepEqual(parseFormQuery(new URLSearchParams({ [key]: "hunter2" })), {});
  }
});

test("an API key stays with its engine when engines are removed or reordered", () => {
  const values = { "engine_count": "2", "engines.0.api_keys": "A", "engines.1.api_keys": "B" };
  assert.deepEqual(buildRequest(removeEngine(values, 0)).body.api_keys, { b: "B" });
  const importEngines = (engines) =>
    buildRequest(importManifest(values, JSON.stringify({ ...BASE, engines }))).body.api_keys;
  assert.deepEqual(importEngines({ b: {}, a: {} }), { a: "A", b: "B" });
  assert.deepEqual(importEngines({ b: {}, c: {} }), { b: "B" });
  assert.deepEqual(importEngines({ a: {}, renamed: {} }), { a: "A", renamed: "B" });
});
