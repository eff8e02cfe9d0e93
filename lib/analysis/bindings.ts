import { computeSha256, hashCanonicalJson } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import { type Load, MANIFEST_SCHEMA, trimEndpoint } from "../schema/manifest.ts";
import type { Binding } from "../schema/report.ts";

export function hashEndpoint(endpoint: string): Promise<string> {
  return computeSha256(trimEndpoint(endpoint));
}

/**
 * The digests that bind a result, except `requests_sha256`. `manifest` is the hashed document, of
 * either schema. A native `workload_sha256` includes `load` and excludes the salt, so two results
 * are comparable exactly if it is equal.
 */
export async function computeManifestBinding(
  manifest: JsonObject,
  endpoint: string,
  load: Load,
): Promise<Omit<Binding, "requests_sha256">> {
  const workload = manifest.schema === MANIFEST_SCHEMA
    ? { workload: { ...manifest.workload as JsonObject, salt: undefined }, load }
    : manifest.workload;
  return {
    manifest_sha256: await hashCanonicalJson(manifest),
    subject_sha256: await hashCanonicalJson(manifest.subject),
    workload_sha256: await hashCanonicalJson(workload),
    endpoint_sha256: await hashEndpoint(endpoint),
  };
}
