import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import type { RunInput } from "../runner/prepare_run.ts";
import { readManifest } from "../runner/read_manifest.ts";
import { checkTargets } from "./access.ts";
import type { RunBody } from "./body_parsers.ts";
import { checkLoad } from "./limits.ts";
import type { ServiceDependencies } from "./dependencies.ts";

/** Called when a run is submitted, and again if it is replanned at its start. */
export async function validateRunRequest(
  service: ServiceDependencies,
  body: RunBody,
) {
  const {
    api_keys = {},
    headers = {},
    secrets = {},
    trace,
    name: _name,
    labels: _labels,
    ...rest
  } = body;
  const input: RunInput = rest;
  if (trace !== undefined) input.trace = { bytes: encodeUtf8(trace) };
  const { manifest } = await readManifest(input);
  checkTargets(manifest, service.access);
  checkLoad(manifest, service.limits);
  // The message omits the unknown name, since it may be a misplaced API key.
  for (const [path, byEngine] of Object.entries({ api_keys, headers, secrets })) {
    if (Object.keys(byEngine).every((name) => Object.hasOwn(manifest.engines, name))) continue;
    const problem = { path, message: "names an engine that the manifest does not have" };
    throw createInputError("invalid_request", `${problem.path} ${problem.message}`, [problem]);
  }
  const trace_sha256 = input.trace ? undefined : manifest.workload.trace_sha256;
  if (trace_sha256) input.trace = service.store.traces.getSource(trace_sha256);
  return { input, manifest, trace_sha256 };
}
