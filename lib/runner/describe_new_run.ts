import { summarizeRun } from "../analysis/run_summary.ts";
import { type Manifest, MANIFEST_SCHEMA } from "../schema/manifest.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import type { Run } from "../schema/run.ts";
import type { RunInputs, RunOrigin } from "../store/run_inputs.ts";
import { createRun } from "../store/runs.ts";
import type { HeaderMap } from "../transports/transport.ts";
import type { RunInput } from "./read_manifest.ts";

/** Creates the stored form of a run that passed preflight, and the inputs that can repeat it. */
export function describeNewRun(
  source: Run["source"],
  { input, manifest, summary }: { input: RunInput; manifest: Manifest; summary: PreflightSummary },
  { locations, ...origin }: RunOrigin,
  headers: Record<string, HeaderMap> = {},
): { run: Run; inputs: RunInputs } {
  const { subject, engines } = manifest;
  const run = createRun({
    ...origin,
    source,
    model: subject.model_id,
    engines: Object.keys(engines),
    summary: summarizeRun({ ...summary, engines }),
  });
  const { endpoints, slo, client, trace } = input;
  const tracePath = source === "cli" && trace && "path" in trace ? trace.path : undefined;
  const inputs = {
    ...summary.manifest.schema === MANIFEST_SCHEMA
      ? { manifest: JSON.stringify(summary.manifest) }
      : { manifest: input.manifest, declared: { endpoints, slo, client } },
    had_credentials: Object.values(headers).some((map) => Object.keys(map).length > 0),
    locations: { trace: tracePath, ...locations },
  };
  return { run, inputs };
}
