import { delimiter } from "node:path";
import { existsSync } from "node:fs";
import { exportPublicKeyPem } from "../../lib/signing/keys.ts";
import { createApiExample } from "../../lib/web/browser/page/api_example.ts";
import { createSmallTrace, startEngine, startService } from "../support/service.ts";
import { addMeasuredRun, createMeasurement } from "../support/stored_runs.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { assert, test } from "../support/test.ts";

const TOKEN = "a-token-for-tests";
const EXAMPLE_ENGINE_URL = "http://127.0.0.1:8000";
const HAS_CURL = Deno.env.get("PATH").split(delimiter).some((path) => existsSync(`${path}/curl`));

test("the curl command of every route succeeds", { skip: !HAS_CURL }, async () => {
  await using engine = startEngine();
  await using service = await startService({ env: { RUNBIND_TOKEN: TOKEN } });
  using directory = createTemporaryDirectory();
  // The examples that repeat a stored run must reach an engine of this test.
  const measurement = await createMeasurement({}, engine.url);
  const fields = { labels: { suite: "nightly" } };
  const env = {
    RUNBIND_TOKEN: TOKEN,
    BASELINE_ID: await addMeasuredRun(service.store, measurement, fields),
    RUN_ID: await addMeasuredRun(service.store, measurement, fields),
    TRACE_SHA256: (await service.post("/v1/traces", createSmallTrace())).json.sha256,
    no_proxy: "127.0.0.1",
  };
  const reportText = (await service.get(`/v1/runs/${env.RUN_ID}/report`)).text;
  Deno.writeTextFileSync(`${directory.path}/report.json`, reportText);

  const { paths } = (await service.get("/openapi.json")).json;
  const operations = Object.entries(paths)
    .flatMap(([path, methods]) => Object.entries(methods).map((entry) => [path, ...entry]))
    .sort((a, b) => Number(a[1] === "delete") - Number(b[1] === "delete"));
  for (const [path, method, operation] of operations) {
    const { command, tokenHeader } = createApiExample(service.url, method, path, operation);
    for (const { example } of Object.values(operation.requestBody?.content ?? {})) {
      assert.notEqual(example, undefined, `${method} ${path} has no example body`);
    }
    assert.equal(tokenHeader === undefined, path === "/healthz", path);
    const script = command.replaceAll(EXAMPLE_ENGINE_URL, engine.url);
    for (const [origin] of script.matchAll(/https?:\/\/[^/"']+/g)) {
      assert.ok([service.url, engine.url].includes(origin), `${path} refers to ${origin}`);
    }
    const args = ["-c", `${script} -sS -w '\\n%{http_code}'`];
    const output = await new Deno.Command("sh", { args, env, cwd: directory.path }).output();
    const text = new TextDecoder().decode(output.stdout);
    assert.match(text, /\n20\d$/, `${script}\n${text}`);
    if (text.endsWith("\n202")) {
      await service.post(`/v1/runs/${JSON.parse(text.slice(0, -4)).id}/cancel`);
    }
  }

  const files = {
    "<report.json>": reportText,
    "<results.jsonl>": measurement.resultsText,
    "<signer.pub>": exportPublicKeyPem((await service.store.getSigningKey()).publicKey),
  };
  const { body } = createApiExample(service.url, "post", "/v1/verify", paths["/v1/verify"].post);
  const { json } = await service.post(
    "/v1/verify",
    JSON.parse(body, (_, value) => files[value] ?? value),
  );
  assert.ok(json.checks.includes("metrics"));
});
