import { MANIFEST_SCHEMA, type ManifestInput } from "../schema/manifest.ts";
import { startThread } from "./thread.ts";

export interface Demo {
  manifest: ManifestInput;
  close(): void;
}

/** Starts two simulated engines on loopback in a worker thread, with a manifest for a short run. */
export async function startDemo(): Promise<Demo> {
  const moduleUrl = import.meta.resolve("./demo_thread.ts");
  const { message: engines, close } = await startThread<ManifestInput["engines"]>(moduleUrl);
  const lengths = { input_tokens: { min: 256, max: 768 }, output_tokens: { min: 24, max: 56 } };
  const manifest: ManifestInput = {
    schema: MANIFEST_SCHEMA,
    subject: { model_id: "simulated" },
    workload: { synthetic: { ...lengths, prefix_tokens: 128 }, requests: 64 },
    load: [{ concurrency: 8 }],
    slo: { ttft_ms: 70, tpot_ms: 10 },
    engines,
  };
  return { manifest, close };
}
