import { parseHeaderFlags, resolveHeaders } from "../../lib/cli/engine_headers.ts";
import { readManifest } from "../../lib/runner/read_manifest.ts";
import { assert, test } from "../support/test.ts";

const RANDOM_TOKEN = "Zq8Lm3Vx7Rt1Bn5Kd9Wp2";

function createManifest({ path = "", extra, model_id = "m", salt, engines } = {}) {
  return {
    schema: "runbind.benchmark/v1",
    subject: { model_id },
    workload: { api: "chat", synthetic: { input_tokens: 8, output_tokens: 2 }, extra, salt },
    engines: engines ?? { a: { endpoint: `http://gpu-1:8000${path}` } },
  };
}

const readTestManifest = (options) =>
  readManifest({ manifest: JSON.stringify(createManifest(options)) });

async function assertRejected(options, expectedPath) {
  await assert.rejects(readTestManifest(options), (error) => {
    assert.deepEqual([error.code, error.problems[0].path], ["invalid_manifest", expectedPath]);
    assert.doesNotMatch(JSON.stringify([error.message, error.problems]), /Zq8|hunter2/);
    return true;
  }, JSON.stringify(options));
}

test("a credential in workload.extra is rejected at any depth", async () => {
  for (
    const [extra, path] of [
      [{ api_key: "hunter2" }, ".api_key"],
      [{ metadata: { clientSecret: "hunter2" } }, ".metadata.clientSecret"],
      [{ routes: [{ "X-Auth-Token": "hunter2" }] }, ".routes.0.X-Auth-Token"],
      [{ aws_secret_access_key: "hunter2" }, ".aws_secret_access_key"],
      [{ credentials: { id: "hunter2" } }, ".credentials.id"],
      [{ api_keys: ["hunter2"] }, ".api_keys.0"],
      [{ password: 12345678 }, ".password"],
      [{ headers: [{ name: "Authorization", value: "hunter2" }] }, ".headers.0.value"],
      [{ user: `sk-${RANDOM_TOKEN}` }, ".user"],
      [{ note: `Bearer ${RANDOM_TOKEN}` }, ".note"],
      [{ callback: "https://me:hunter2@example.com" }, ".callback"],
      [{ callback: "https://example.com/?a=1&access_token=hunter2" }, ".callback"],
      [{ [`hf_${RANDOM_TOKEN}`]: true }, ""],
    ]
  ) await assertRejected({ extra }, `workload.extra${path}`);
});

test("a credential in an endpoint or a label is rejected", async () => {
  for (
    const path of [
      `/${RANDOM_TOKEN}/v1`,
      `/gateway/sk-${RANDOM_TOKEN}`,
      "/3f2a9c0d5e7b41a6/v1",
      "/123e4567-e89b-12d3-a456-426614174000/v1",
      "/token/hunter2/v1",
      "/tok_hunter2/v1",
      "/v1;key=hunter2",
      "/api%5Fkey=hunter2",
      `/${RANDOM_TOKEN}/../v1`,
      "/v1?key=hunter2",
    ]
  ) await assertRejected({ path }, "engines.a.endpoint");
  const engines = { a: { endpoint: "http://me:hunter2@gpu-1" } };
  await assertRejected({ engines }, "engines.a.endpoint");
  await assertRejected({ model_id: `hf_${RANDOM_TOKEN}` }, "subject.model_id");
  await assertRejected({ salt: `sk-${RANDOM_TOKEN}` }, "workload.salt");
});

test("ordinary fields, paths and placeholders are accepted", async () => {
  await readTestManifest({
    salt: "3f2a9c0d5e7b41a6",
    model_id: "org/task-specific-llama-3-8b-instruct",
    engines: { auth: { endpoint: "http://gpu-1" } },
    extra: {
      min_tokens: 4,
      stop_token_ids: [2, 128009],
      eos_token: "</s>",
      skip_special_tokens: false,
      prompt_cache_key: "team-a",
      cache_salt: RANDOM_TOKEN,
      stop: ["Basic understanding", "password:"],
      tags: [{ key: "team", value: "a" }],
      guided_json: { properties: { password: { type: "string", description: "a password" } } },
      auth: { type: "bearer", token: "Bearer {secret:GATEWAY}" },
    },
  });
  for (
    const path of [
      "/team-a/v1",
      "/serving/Meta-Llama-3.1-8B-Instruct-FP8/v1",
      "/Qwen2.5-72B-Instruct-GPTQ-Int4",
      "/models/Mixtral8x7BInstruct/llama3instruct70b",
      "/v1/projects/123456789012/endpoints/1234567890123456789",
      "/token-factory/v1",
      "/token/{secret:GATEWAY}/v1",
    ]
  ) await readTestManifest({ path });
});

const TWO_HOSTS = {
  a: { endpoint: "http://gpu-1:8000" },
  "b:1": { endpoint: "http://gpu-2:8000" },
};
const resolveTestHeaders = (flags, env = {}, options = {}) =>
  resolveHeaders(createManifest({ engines: TWO_HOSTS, ...options }), parseHeaderFlags(flags), env);

test("a credential that would be sent to two hosts is rejected, and the error explains scoping", () => {
  const extra = { api_key: "{secret:BODY}" };
  const collision = { "x-1": TWO_HOSTS.a, "x.1": TWO_HOSTS["b:1"] };
  for (
    const [flags, env, options, advice] of [
      [["api-key: hunter2"], {}, {}, /--header 'a=api-key: VALUE', --header 'b:1=api-key: VALUE'/],
      [[`x-gateway: ${RANDOM_TOKEN}`], {}, {}, /a=x-gateway/],
      [[], { RUNBIND_API_KEY: "hunter2" }, {}, /RUNBIND_API_KEY_A, RUNBIND_API_KEY_B_1/],
      [[], { RUNBIND_SECRET_BODY: "hunter2" }, { extra }, /RUNBIND_SECRET_BODY_A/],
      [[], { RUNBIND_API_KEY_X_1: "hunter2" }, { engines: collision }, /names that differ/],
    ]
  ) {
    assert.throws(() => resolveTestHeaders(flags, env, options), (error) => {
      assert.equal(error.code, "unscoped_credential");
      assert.match(error.message, advice);
      assert.doesNotMatch(error.message, /Zq8|hunter2/);
      return true;
    });
  }
});

test("a scoped header is sent only to its engine, and an unscoped one to all", () => {
  assert.deepEqual(
    resolveTestHeaders(
      ["a=api-key: one", "b:1=X-Team: blue", "x-team: red", "x-url=http://c/?d=e"],
      {
        RUNBIND_API_KEY: "two",
        RUNBIND_API_KEY_A: "",
      },
    ),
    {
      a: { "api-key": "one", "x-team": "red", "x-url": "http://c/?d=e" },
      "b:1": { authorization: "Bearer two", "x-team": "blue", "x-url": "http://c/?d=e" },
    },
  );
});

test("engines on one host share an unscoped credential", () => {
  const engines = { a: TWO_HOSTS.a, b: { endpoint: "http://gpu-1:8001" } };
  const expected = { authorization: "Bearer one", "api-key": "two" };
  assert.deepEqual(resolveTestHeaders(["api-key: two"], { RUNBIND_API_KEY: "one" }, { engines }), {
    a: expected,
    b: expected,
  });
});
