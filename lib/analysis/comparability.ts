import type { Manifest } from "../schema/manifest.ts";
import type { StepResult, Verdict } from "../schema/report.ts";
import type { SampleAccumulator } from "./sample_accumulator.ts";

/** Whether the manifest has several engines and pins any identity digest or revision. */
export function hasPinnedIdentities({ subject, engines }: Manifest): boolean {
  const fieldNames = [subject, ...Object.values(engines)].flatMap(Object.keys);
  return Object.keys(engines).length > 1 &&
    fieldNames.some((key) => /_(sha256|revision)$/.test(key));
}

/** Whether the body digests are equal at every plan index that both accumulators contain. */
export function hasEqualDigests(first: SampleAccumulator, second: SampleAccumulator): boolean {
  for (const [index, digest] of first.iterateDigests()) {
    if (second.getDigest(index)?.some((byte, offset) => byte !== digest[offset])) return false;
  }
  return true;
}

/** One verdict per difference between the runs, other than the engine, that biases a comparison. */
export function validateComparability(
  { engines, search }: Manifest,
  results: StepResult[],
  hasEqualBodies: boolean,
): Verdict[] {
  const verdicts: Verdict[] = [];
  const addVerdict = (state: Verdict["state"], reason: string): void =>
    void verdicts.push({ state, reasons: [`not an engine-only comparison: ${reason}`] });
  const hardware = new Set(Object.values(engines).map(({ hardware_sha256 }) => hardware_sha256));
  if (hardware.size > 1) {
    const reason = hardware.has(undefined)
      ? "only some engines declare their hardware"
      : "the hardware differs";
    addVerdict("INVALID", reason);
  }
  // A search uses different loads per engine, and its steps above capacity are expected to fail.
  if (search) return verdicts;
  if (!hasEqualBodies) {
    const causes =
      "they have different models or settings, or share an origin and so have different salts";
    addVerdict("INVALID", `the request bytes differ between the engines (${causes})`);
  }
  for (const name in engines) {
    const states = results.filter(({ engine }) => engine === name).map(({ state }) => state);
    if (states.length > 0 && states.every((state) => state === "MEASURED")) continue;
    addVerdict("BLOCKED", `the cohort is incomplete, because ${name} was not measured`);
  }
  return verdicts;
}
