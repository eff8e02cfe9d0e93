import { executeRun } from "../../lib/runner/execute_run.ts";
import { prepareRun } from "../../lib/runner/prepare_run.ts";

/** Defaults to one short request at concurrency 1 with no warm-up; `fields` override the manifest. */
export function createRunInput(url, { workload, trace, tokenizer, ...fields } = {}) {
  const rows = Array.isArray(trace) ? trace.map((row) => JSON.stringify(row)).join("\n") : trace;
  const manifest = {
    schema: "runbind.benchmark/v1",
    subject: { model_id: "mock" },
    workload: {
      ...(!trace && { synthetic: { input_tokens: 8, output_tokens: 2 }, requests: 1 }),
      warmup: 0,
      ...workload,
    },
    load: [{ concurrency: 1 }],
    engines: { a: { endpoint: url } },
    ...fields,
  };
  return {
    manifest: JSON.stringify(manifest),
    trace: trace && { bytes: new TextEncoder().encode(rows) },
    tokenizer,
  };
}

/** Prepares and executes a run without signing it. `lines` are the request records in plan order. */
export async function runPipeline(url, fields, options = {}) {
  let text = "";
  const prepared = await prepareRun(createRunInput(url, fields));
  const report = await executeRun(prepared, { ...options, writeResults: (chunk) => text += chunk });
  const lines = text.split("\n").filter(Boolean).map((line) => JSON.parse(line))
    .sort((a, b) => a.step - b.step || a.repeat - b.repeat || a.index - b.index);
  return { report, result: report.results[0], lines, text, prepared };
}
