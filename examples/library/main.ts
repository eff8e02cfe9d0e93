// Usage: deno run --allow-net --allow-read --allow-ffi main.ts ENGINE_URL MODEL
import {
  inspectTrace,
  type Manifest,
  preflightBenchmark,
  runBenchmark,
  verifyReport,
} from "runbind";

const [endpoint, model] = Deno.args;
const rows = Array.from({ length: 8 }, () => ({ input_length: 64, output_length: 8 }));
const trace = new TextEncoder().encode(rows.map((row) => JSON.stringify(row)).join("\n"));
const manifest: Manifest = {
  schema: "runbind.benchmark/v1",
  subject: { model_id: model },
  workload: {},
  load: [{ concurrency: 2 }],
  client: { threads: 2 },
  engines: { local: { endpoint } },
};

console.log(`Trace: ${(await inspectTrace(trace)).input_tokens} input tokens`);
console.log(`Plan: ${(await preflightBenchmark(manifest, { trace })).requests} requests`);

let results = "";
const signed = await runBenchmark(manifest, {
  trace,
  signal: AbortSignal.timeout(60_000),
  onProgress: ({ phase }) => console.error(phase),
  onResults: (lines) => results += lines,
});
const { verdict, results: [step] } = signed.report;
console.log(`${verdict.state}: ${step?.requests.ok} ok, TTFT p50 ${step?.ttft_ms.p50} ms`);

// This process generated the key. For a report from elsewhere, get the key from its signer.
const { verification } = await verifyReport(signed, {
  trustedKeys: [signed.public_key],
  results: new TextEncoder().encode(results),
});
console.log(`Verified: ${verification.checks.join(", ")}`);
