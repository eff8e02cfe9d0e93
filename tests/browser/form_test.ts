import { gzipSync } from "node:zlib";
import { createSmallTrace, startEngine, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { createQuery, openForm } from "./form_support.ts";

const KEY = "hunter2-key";
const LLAMACPP_URL = Deno.env.get("RUNBIND_TEST_LLAMACPP");

/** Delays the next response for `pattern` until `release` is called. */
async function holdResponse(page, pattern) {
  const [received, gate, done] = [0, 1, 2].map(() => Promise.withResolvers());
  await page.route(pattern, async (route) => {
    const response = await route.fetch();
    received.resolve();
    await gate.promise;
    await route.fulfill({ response }).finally(done.resolve);
  }, { times: 1 });
  return { received: received.promise, release: () => (gate.resolve(), done.promise) };
}

async function countRuns(service) {
  return (await service.get("/v1/runs")).json.runs.length;
}

test("a wrong port, key, path or model is shown at its field, and Back keeps every value", async () => {
  let isKnownModel = () => true;
  await using engine = startEngine(({ url, method, headers }) => {
    if (headers.get("authorization") !== `Bearer ${KEY}`) return new Response("", { status: 401 });
    const isMissing = url.includes("/wrong/") || method === "POST" && !isKnownModel();
    if (isMissing) return new Response("", { status: 404 });
  });
  isKnownModel = () => JSON.parse(engine.requests.at(-1).body).model === "m";
  const closedEngine = startEngine();
  await closedEngine[Symbol.asyncDispose]();
  await using service = await startService();
  await using form = await openForm(
    service,
    createQuery(closedEngine, { "subject.model_id": "x" }),
  );
  for (
    const [values, label, text] of [
      [{ "Input tokens": "8-16" }, "Base URL", "may not be running"],
      [{ "Base URL": `${engine.url}/wrong` }, "API key", "HTTP 401"],
      [{ "API key": KEY }, "Base URL", "HTTP 404"],
      [{ "Base URL": engine.url }, "Model", "lists only m"],
    ]
  ) {
    await form.fillFields(values);
    await form.clickButton("Start run");
    await form.waitForProblem(label, text);
  }
  assert.equal(await countRuns(service), 0);
  await form.clickButton("Use m");
  await form.clickButton("Start run");
  const { manifest } = await form.waitForReport();
  assert.deepEqual(manifest.workload.synthetic.input_tokens, { min: 8, max: 16 });
  await form.page.goBack();
  assert.equal(await form.getField("Input tokens").inputValue(), "8-16");
  assert.equal(await form.getField("API key").inputValue(), KEY);

  for (const name of ["Verify", "New run"]) {
    await form.page.getByRole("navigation").getByRole("link", { name }).click();
    await form.page.getByRole("heading", { name }).waitFor();
  }
  assert.equal(await form.getField("API key").inputValue(), KEY);
  await form.page.getByRole("link", { name: "Reset form" }).click();
  await form.page.waitForURL(/#\/new$/);
  assert.equal(await form.getField("Base URL").inputValue(), "");

  await form.fillFields({ "Base URL": `${engine.url}/wrong`, "API key": KEY });
  await form.clickButton("Copy as curl");
  await form.waitForProblem("Model", '"Check engines" can fill it in');
  await form.clickButton("Check engines");
  await form.waitForProblem("Model", 'Check the path of "Base URL"');
});

test("a reload or a link restores the form without its secrets, and starts nothing", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using form = await openForm(service, createQuery(engine));
  const { page, getField } = form;
  const urls = [];
  page.on("framenavigated", (frame) => urls.push(frame.url()));
  await page.getByText("Settings of this engine").click();
  await form.fillFields({ "API key": KEY, "Headers": `x=${KEY}`, "Requests per second": "1,500" });
  await getField("Extra fields").pressSequentially('{"a": "sk-hunter2hunter2hunter2"}');
  await form.waitForProblem("Requests per second", 'write 1500 for one value, or "1, 500"');
  await form.waitForText("appears to contain a credential");
  await getField("Run name").pressSequentially("typed");
  const storage = page.evaluate(
    "dispatchEvent(new Event('pagehide')), JSON.stringify(sessionStorage)",
  );
  assert.doesNotMatch(urls.join() + await storage, /hunter/);
  await page.reload();
  assert.equal(await getField("Run name").inputValue(), "typed");

  const link = page.url();
  await page.goto("about:blank");
  await page.goto(link);
  assert.equal(await getField("Requests per second").inputValue(), "1,500");
  assert.equal(await getField("API key").inputValue(), "");
  await form.clickButton("Start run");
  await form.waitForProblem("Extra fields", "must be entered again");
  assert.deepEqual([engine.requests, await countRuns(service)], [[], 0]);
});

test("the editor and the fields show one manifest, whose digest is that of the run", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using form = await openForm(service, createQuery(engine));
  const { page, getField, clickButton } = form;
  await page.getByText("Manifest editor").click();
  await form.fillFields({
    "Concurrency": "2",
    "Run name": "first",
    "Labels": "gpu=h100, os=linux",
  });
  const manifest = JSON.parse(await getField("Manifest JSON").inputValue());
  assert.deepEqual(manifest.load, [{ concurrency: 2 }]);
  await getField("Manifest JSON").fill(JSON.stringify({ ...manifest, repeets: 2 }));
  assert.ok(await getField("Repeats").isDisabled());
  form.expectErrorStatus(400);
  await clickButton("Preflight");
  await form.waitForProblem("Manifest JSON", "repeets is not a known field");
  await getField("Manifest JSON").fill(JSON.stringify({ ...manifest, repeats: 2 }));
  assert.equal(await getField("Repeats").inputValue(), "2");

  const preflight = await holdResponse(page, "**/v1/preflight");
  await clickButton("Preflight");
  await preflight.received;
  await getField("Requests").fill("3");
  await preflight.release();
  await page.locator("button[aria-busy]").waitFor({ state: "detached" });
  const notice = page.locator(".notice", { hasText: "Ready to run" });
  assert.equal(await notice.count(), 0);
  await clickButton("Preflight");
  const digests = (await notice.textContent()).match(/[0-9a-f]{64}/g);
  await getField("Run name").press("End");
  await page.keyboard.type("!");
  assert.equal(await notice.count(), 0);
  await page.keyboard.press("Enter");
  const first = await form.waitForReport();
  assert.deepEqual(digests, [first.results[0].binding.workload_sha256]);

  const firstId = page.url().split("/").at(-1);
  await service.post(`/v1/runs/${firstId}/gate`, { baseline: ["gpu=h100"], max_regression: 5 });
  await page.getByRole("link", { name: "Run again" }).click();
  assert.equal(await getField("Labels").inputValue(), "gpu=h100, os=linux");
  assert.equal(await getField("Run name").inputValue(), "first!");
  await clickButton("Start run");
  const second = await form.waitForReport();
  assert.deepEqual(digests, [second.results[0].binding.workload_sha256]);
  assert.notEqual(second.manifest.workload.salt, first.manifest.workload.salt);
  const [{ rerun_of, gate }] = (await service.get("/v1/runs")).json.runs;
  assert.deepEqual([rerun_of, gate?.status], [firstId, "pending"]);
});

test("a trace that exceeds the engine's context runs after one click", async () => {
  await using engine = startEngine(({ url }) =>
    url.endsWith("/models")
      ? Response.json({ data: [{ id: "m", max_model_len: 32_768 }] })
      : undefined
  );
  await using service = await startService();
  await using form = await openForm(service, { "engines.0.endpoint": engine.url });
  const longRow = { timestamp: 50, input_length: 40_000, output_length: 2 };
  await form.uploadTrace("long.jsonl", createSmallTrace() + JSON.stringify(longRow));
  await form.waitForText("Input tokens40,032");
  await form.clickButton("Start run");
  await form.waitForProblem("Maximum input tokens", "context length of 32768");
  assert.equal(await form.getField("Model").inputValue(), "m");
  await form.clickButton("Apply");
  await form.clickButton("Start run");
  assert.deepEqual(Object.values((await form.waitForReport()).workload.left_out), [1]);
});

test("the latest choice of a trace wins, and a stored trace keeps its name and options", async () => {
  await using service = await startService();
  const stored =
    (await service.post("/v1/traces?name=s.jsonl&time_unit=s", createSmallTrace(3))).json;
  await using form = await openForm(service, { source: "trace" });
  const { page, getField } = form;
  for (
    const chooseLater of [
      () => form.uploadTrace("fast.jsonl.gz", gzipSync(createSmallTrace(3, 2))),
      () => getField("Stored trace").selectOption(stored.sha256),
    ]
  ) {
    const slowUpload = await holdResponse(page, /name=slow/);
    await form.uploadTrace("slow.jsonl", createSmallTrace(9));
    await slowUpload.received;
    await chooseLater();
    await form.waitForText("Input tokens24");
    await slowUpload.release();
    assert.doesNotMatch(
      await page.locator("option:checked", { hasText: "mooncake," }).textContent(),
      /slow/,
    );
  }
  await page.reload();
  await form.waitForText("Duration20");
  assert.equal(await getField("Timestamp unit").inputValue(), "s");
  await getField("Timestamp unit").selectOption("ms");
  await form.clickButton("Update statistics");
  await page.getByText("other read options").waitFor({ state: "detached" });
  const { read_options } = (await service.get(`/v1/traces/${stored.sha256}`)).json;
  assert.deepEqual(read_options, { time_unit: "ms" });
  assert.match(await getField("Stored trace").textContent(), /fast\.jsonl\.gz .*s\.jsonl /);
  page.once("dialog", (dialog) => dialog.accept());
  await form.clickButton("Delete trace");
  await page.getByRole("option", { name: /^s\.jsonl/ }).waitFor({ state: "detached" });
  assert.equal((await service.get(`/v1/traces/${stored.sha256}`)).status, 404);
});

test("a lost response or a double click starts one run, and cancels none", async () => {
  await using engine = startEngine();
  await using service = await startService();
  await using form = await openForm(service, createQuery(engine));
  const { page } = form;
  // A proxy's error replaces the response of the request and of its automatic retry.
  await page.route("**/v1/runs", async (route) => {
    await route.fetch();
    form.expectErrorStatus(502);
    await route.fulfill({ status: 502 });
  }, { times: 2 });
  await page.getByRole("button", { name: "Start run" }).dblclick();
  await form.waitForText("HTTP 502");
  await page.reload();
  await form.clickButton("Start run");
  await form.waitForReport();
  assert.equal(await countRuns(service), 1);

  await page.goto(`${service.url}/#/new`);
  await form.clickButton("Run the demo");
  const cancelButton = page.getByRole("button", { name: "Cancel run" });
  await cancelButton.hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  assert.equal(await cancelButton.getAttribute("aria-busy"), null);
  const [demo] = (await service.get("/v1/runs")).json.runs;
  await service.waitForState(demo.id, "running");
  assert.equal(await countRuns(service), 2);
});

test("the form checks and benchmarks llama.cpp", { skip: !LLAMACPP_URL }, async () => {
  await using service = await startService();
  await using form = await openForm(service);
  await form.fillFields({
    "Model": "unlisted",
    "Base URL": `${LLAMACPP_URL}/wrong`,
    "Requests": "4",
    "Input tokens": "1000000",
    "Output tokens": "8",
    "Concurrency": "2",
  });
  await form.clickButton("Check engines");
  await form.waitForProblem("Base URL", "HTTP 404");
  await form.fillFields({ "Base URL": LLAMACPP_URL });
  await form.clickButton("Check engines");
  await form.waitForProblem("Input tokens", "context length");
  await form.fillFields({ "Input tokens": "32-64" });
  await form.clickButton("Check engines");
  await form.waitForText("It does not list unlisted.");
  await form.page.getByRole("button", { name: /^Use (?!the fields)/ }).click();
  await form.clickButton("Start run");
  assert.equal((await form.waitForReport()).results[0].requests.ok, 4);
  await form.waitForText("Signature matches key");
});
