import { combineVerdicts, getLabeledVerdict } from "../analysis/verdict.ts";
import type { RawData } from "../plan/run_plan.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { Report, StepResult } from "../schema/report.ts";
import type { RequestRecord } from "../schema/request_record.ts";
import { computeSha256 } from "../util/hash.ts";
import { type JsonObject, toCanonicalJson } from "../util/json.ts";
import {
  createCohortSpec,
  createDeclaredBinding,
  createDeclaredResult,
  evaluateDeclaredStep,
  validateCohort,
} from "./cohort.ts";
import type { DeclaredManifest } from "./manifest.ts";

/** The report fields that depend on the evaluation of a run's steps. */
export type Evaluation = Pick<Report, "results" | "verdict" | "manifest_text" | "szl_results">;

/**
 * The overrides of a run whose manifest was translated from another schema. Such a run sends only
 * `data.body`, to each endpoint as given: no warm-up, probe or server-info request.
 */
export interface RunExtension {
  /** The original manifest, which the digests cover. */
  document: JsonObject;
  data: RawData;
  /** The preflight binding of each engine. */
  bindings: Record<string, JsonObject>;
  /** Replaces the native evaluation. `recordsText` is the content of results.jsonl. */
  evaluateResults(results: StepResult[], recordsText: string): Promise<Evaluation>;
}

export async function createRunExtension(
  document: DeclaredManifest,
  data: RawData,
  engines: Manifest["engines"],
): Promise<RunExtension> {
  const [spec, digest] = [await createCohortSpec(document), await computeSha256(data.body)];
  const bindings = Object.fromEntries(
    Object.keys(engines).map((engine) => [engine, createDeclaredBinding(spec, engine, digest)]),
  );

  async function evaluateResults(steps: StepResult[], recordsText: string): Promise<Evaluation> {
    const records: RequestRecord[] = recordsText.split("\n").filter(Boolean)
      .map((line) => JSON.parse(line));
    const getRecords = (name: string) => records.filter(({ engine }) => engine === name);
    const results = steps.map((step) => evaluateDeclaredStep(step, getRecords(step.engine)));
    const szl_results = results.map((result) => {
      const name = result.engine;
      const { endpoint } = engines[name];
      return createDeclaredResult(spec, endpoint, bindings[name], result, getRecords(name));
    });
    const verdicts = results.map(getLabeledVerdict);
    const verdict = combineVerdicts([...verdicts, await validateCohort(spec, szl_results)]);
    return { results, verdict, szl_results, manifest_text: toCanonicalJson(document) };
  }
  return { document, data, bindings, evaluateResults };
}
