import { isCredentialHeader, rejectCredentials } from "../../lib/schema/credentials.ts";
import { createSeededRandom } from "../../lib/util/random.ts";
import { assert, test } from "../support/test.ts";

function isRejected({ path = "", extra }) {
  try {
    rejectCredentials({ engines: { a: { endpoint: `http://gpu-1${path}` } }, workload: { extra } });
    return false;
  } catch (error) {
    assert.equal(error.code, "invalid_manifest");
    assert.doesNotMatch(error.message, /hunter2/);
    return true;
  }
}

test("at least 99% of random 16-byte base64url tokens in a path are rejected", () => {
  const random = createSeededRandom(1);
  const tokens = Array.from({ length: 5000 }, () => {
    const bytes = Uint8Array.from({ length: 16 }, () => random() * 256);
    return bytes.toBase64({ alphabet: "base64url", omitPadding: true });
  });
  const accepted = tokens.filter((token) => !isRejected({ path: `/${token}/v1` }));
  assert.ok(accepted.length <= 50, `${accepted.length} accepted`);
  assert.ok(isRejected({ path: "/Vzh335JYJDK_a-bjGM8FFA/v1" }));
});

test("model names in a path are accepted", () => {
  const names = `mixtral8x7bv01 deepseekr1distillqwen32b qwen3coder480ba35b llama3dot1x8b
    gpt4ominieastus2prod DeepSeek-R1-Distill-Qwen-32B MiniMax-Text01-W4A16G128 SmolLM2-135M-Chat-v1
    InternVL3-78B-AWQ-W4A16 OLMo-2-0325-32B-SFT-v1 OpenAI-vLLM-prod-eastus2
    LLaVA-NeXT-Video-7B-DPO TeamAlpha-ProdCluster-EastUS2`;
  for (const name of names.split(/\s+/)) assert.ok(!isRejected({ path: `/${name}/v1` }), name);
});

test("a credential under a qualified name, in a header list or in JSON text is rejected", () => {
  const createCases = (value) => [
    { api_key_prod: value },
    { clientsecret: value },
    { x_token_v2: value },
    { key: value },
    { extra_headers: [["api-key", value]] },
    { extra_headers: [`api-key: ${value}`] },
    { headers: JSON.stringify({ api_key: value }) },
    { properties: { api_key: value } },
  ];
  for (const extra of createCases("hunter2")) {
    assert.ok(isRejected({ extra }), Object.keys(extra)[0]);
  }
  for (const extra of createCases("{secret:A}")) assert.ok(!isRejected({ extra }));
});

test("JSON Schemas, special tokens and lookup keys are accepted", () => {
  const cases = [
    { schema: { definitions: { Token: { title: "A token" } }, examples: [{ key: "color" }] } },
    { schema: { required: ["token", "id"] } },
    { thinking_token: "<think>", tool_call_token: "[TOOL_CALLS]" },
    { output_key: "answer", metadata: { key: "team" } },
    { stop: ["password: ", "token: x"] },
  ];
  for (const extra of cases) assert.ok(!isRejected({ extra }), JSON.stringify(extra));
});

test("a header is a credential if its name has a credential keyword", () => {
  for (const name of ["x-apikey-prod", "x-clientsecret", "x-key-eu"]) {
    assert.ok(isCredentialHeader(name, "a"), name);
  }
  for (const name of ["x-model", "x-max-tokens", "x-routing-key"]) {
    assert.ok(!isCredentialHeader(name, "mixtral8x7bv01"), name);
  }
});
