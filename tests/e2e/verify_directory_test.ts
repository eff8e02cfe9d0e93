import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { signReport } from "../../lib/signing/sign_report.ts";
import { renderReportHtml } from "../../lib/web/report_html.ts";
import { createWorkspace, ROOT } from "../support/cli.ts";
import { startMockEngine } from "../support/mock_engine.ts";
import { runPipeline } from "../support/pipeline.ts";
import { assert, test } from "../support/test.ts";
import { SIGNING_KEY } from "../web/synthetic_report.ts";

const engine = await startMockEngine();
const { report, text } = await runPipeline(engine.url).finally(engine.close);
const signed = await signReport(report, SIGNING_KEY);
const html = await renderReportHtml(signed);
const FILES = { "report.json": signed, "report.html": html, "results.jsonl": text };
const VERIFY = ["verify", "run", `--key=${SIGNING_KEY.publicKey.x}`];

function createRunDirectory(files = {}) {
  const workspace = createWorkspace();
  mkdirSync(workspace.path("run"));
  for (const [name, content] of Object.entries({ ...FILES, ...files })) {
    if (content !== null) workspace.write(`run/${name}`, content);
  }
  return workspace;
}

test("verify checks the three files of a directory and lists every other entry", async () => {
  using workspace = createRunDirectory({ "index.html": "<p>1 ms" });
  assert.partialDeepStrictEqual((await workspace.run([...VERIFY, "--json"])).json, {
    checks: ["key", "signature", "report", "bindings", "results", "metrics", "viewer"],
    unchecked_files: ["index.html"],
  });
  assert.match((await workspace.run(VERIFY)).stdout, /✓ report\.html[^]*not checked: index\.html/);
});

const editedScript = html.replace('<script type="module">', "$&void 0;");
const otherRun = await signReport({ ...report, notes: ["another run"] }, SIGNING_KEY);
const TAMPER_CASES = [
  ["page_mismatch", "an unrelated page", { "report.html": "<p>1 ms" }],
  ["page_mismatch", "extra markup", { "report.html": `${html}<p>1 ms` }],
  ["page_mismatch", "JSON as report.html", { "report.html": signed }],
  ["page_mismatch", "another run's page", { "report.html": await renderReportHtml(otherRun) }],
  ["page_mismatch", "a page beside unsigned results", {
    "report.json": Deno.readTextFileSync(join(ROOT, "tests/fixtures/szl_output.json")),
  }],
  ["unknown_viewer", "an edited script", { "report.html": editedScript }],
  ["unsigned_content", "an addition to the page's data", {
    "report.html": await renderReportHtml({ ...signed, note: "" }),
  }],
  ["results_mismatch", "edited results", { "results.jsonl": `${text}\n` }],
];
for (const [code, name, files] of TAMPER_CASES) {
  test(`verify of a directory fails with ${code} for ${name}`, async () => {
    using workspace = createRunDirectory(files);
    const output = await workspace.run([...VERIFY, "--json"]);
    assert.deepEqual([output.code, output.json.error.code], [1, code]);
  });
}

test("--results does not exempt the directory's own results.jsonl", async () => {
  using workspace = createRunDirectory({ "results.jsonl": "" });
  const output = await workspace.run([
    ...VERIFY,
    "--results",
    workspace.write("other.jsonl", text),
  ]);
  assert.match(output.stderr, /results_mismatch/);
});

test("a dangling link as report.html is an error, not an absent file", async () => {
  using workspace = createRunDirectory({ "report.html": null });
  symlinkSync("missing.html", workspace.path("run/report.html"));
  assert.match((await workspace.run(VERIFY)).stderr, /unreadable_file/);
});

test("verify prints no metric and no check mark for an edited script", async () => {
  using workspace = createRunDirectory({ "report.html": editedScript });
  const { code, stdout, stderr } = await workspace.run(VERIFY.with(1, "run/report.html"));
  assert.deepEqual([code, stdout], [1, ""]);
  assert.match(stderr, /unknown_viewer/);
});
