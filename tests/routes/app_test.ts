import { LIMITS } from "../../lib/service/limits.ts";
import { createInputError } from "../../lib/util/error.ts";
import { EDITOR_SCHEMAS, formatSchemaFile } from "../../routes/editor_schemas.ts";
import { ROOT } from "../support/cli.ts";
import { assertProblem, startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";

test("the OpenAPI document has exactly the API's routes, and no dangling reference", async () => {
  await using api = await startService();
  const { json, text } = await api.get("/openapi.json");
  const documentedRoutes = Object.entries(json.paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`)
  );
  const servedRoutes = api.app.routes
    .filter(({ method, path }) => method !== "ALL" && !/^\/($|assets|openapi)/.test(path))
    .map(({ method, path }) => `${method} ${path.replace(/:(\w+)/, "{$1}")}`);
  assert.deepEqual(documentedRoutes.sort(), servedRoutes.sort());
  for (const [, target] of text.matchAll(/"\$ref":"([^"]*)"/g)) {
    assert.ok(json.components.schemas[target.replace("#/components/schemas/", "")], target);
  }
  const manual = Deno.readTextFileSync(`${ROOT}/docs/api.md`);
  for (const route of documentedRoutes) assert.ok(manual.includes(`\`${route}\``), route);
});

test("docs/api.md lists the value of every limit", () => {
  const manual = Deno.readTextFileSync(`${ROOT}/docs/api.md`).split("## Limits")[1];
  for (const [name, value] of Object.entries(LIMITS)) {
    const isInMib = name.endsWith("_bytes") && value >= 2 ** 20;
    const expected = (isInMib ? value / 2 ** 20 : value).toLocaleString("en-US");
    assert.match(manual, new RegExp(` ${expected} `), name);
  }
});

test("the files in schemas/ match the output of `deno task schemas`", () => {
  for (const name of Object.keys(EDITOR_SCHEMAS)) {
    assert.equal(Deno.readTextFileSync(`${ROOT}/schemas/${name}`), formatSchemaFile(name), name);
  }
});

test("an unknown path, method or query parameter returns a problem document", async () => {
  await using api = await startService();
  assertProblem(await api.get("/v2/runs"), 404, "not_found");
  const response = await api.call("PUT", "/v1/runs");
  assertProblem(response, 405, "method_not_allowed");
  assert.deepEqual(response.headers.get("allow").split(", ").sort(), ["GET", "HEAD", "POST"]);
  for (const query of ["limit=0", "limit=201", "limit=x", "cursor=x", "state=done", "page=2"]) {
    assertProblem(await api.get(`/v1/runs?${query}`), 400, "invalid_query");
  }
});

test("requests are counted by route, and logged without their query", async () => {
  await using api = await startService();
  await api.get("/v1/runs/one?secret=1");
  await api.get("/v1/runs/two");
  const lines = (await api.get("/metrics")).text.split("\n");
  const labels = 'method="GET",route="/v1/runs/:id"';
  assert.ok(lines.includes(`runbind_http_requests_total{${labels},status="404"} 2`));
  assert.ok(lines.includes(`runbind_http_request_seconds_bucket{le="+Inf",${labels}} 2`));
  assert.ok(lines.includes('runbind_runs{state="queued"} 0'));
  assert.deepEqual(
    api.logs.map(({ path, status, code }) => [path, status, code]),
    [["/v1/runs/one", 404, "run_not_found"], ["/v1/runs/two", 404, "run_not_found"]],
  );
});

test("an internal error's message is logged, and is not sent to the client", async () => {
  await using api = await startService();
  api.store.runs.listPage = () => {
    throw new Error("/a/private/path");
  };
  const response = await api.get("/v1/runs");
  assertProblem(response, 500, "internal");
  assert.deepEqual([response.text.includes("private"), api.logs[0].error], [
    false,
    "/a/private/path",
  ]);
});

test("a problem document has its advice as data, and in detail by field path", async () => {
  await using api = await startService();
  const advice = { action: "set", field: "workload.max_input_tokens", value: 8 };
  api.store.runs.listPage = () => {
    throw createInputError("too_long", "row 2 is too long").withAdvice(advice);
  };
  assert.partialDeepStrictEqual((await api.get("/v1/runs")).json, {
    detail: "row 2 is too long; set workload.max_input_tokens to 8",
    advice: [advice],
  });
});

test("a failed run keeps its error's advice, and a waiting client receives it", async () => {
  await using api = await startService();
  const advice = { action: "check", field: "signing_key" };
  api.store.getSigningKey = () =>
    Promise.reject(createInputError("invalid_key", "invalid key").withAdvice(advice));
  const response = await api.post("/v1/demo?wait=true");
  assert.deepEqual(response.json.advice, [advice]);
  const { error } = (await api.get(response.headers.get("location"))).json;
  assert.deepEqual(error, { code: "invalid_key", message: "invalid key", advice: [advice] });
});
