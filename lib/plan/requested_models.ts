import { NameList } from "../util/name_list.ts";
import { listMixModels } from "./model_mix.ts";
import { createRequestSource, type RunPlan } from "./run_plan.ts";

/** The limit of a model name in a manifest. */
const MAX_MODEL_LENGTH = 512;

/**
 * The models that the plan's first `requestCount` requests name, or undefined if neither a mix nor
 * a row's `payload` or `extra` replaces an engine's model.
 */
export function findRequestedModels(plan: RunPlan, requestCount: number): string[] | undefined {
  if (plan.manifest.workload.model_mix) return listMixModels(plan.manifest.workload);
  if (plan.data.kind !== "trace" || hasModelOverride(plan.manifest)) return undefined;
  const source = createRequestSource(plan.data);
  const engineModels = [...new Set(Object.values(plan.targets).map(({ model }) => model))];
  const models = new NameList(MAX_MODEL_LENGTH);
  let isReplaced = false;
  for (let index = 0; index < Math.min(requestCount, source.requestCount); index++) {
    const { prompt, extra } = source.getRequest(index);
    const rowModel = extra?.model ?? (prompt.kind === "payload" ? prompt.body.model : undefined);
    for (const engineModel of engineModels) {
      const model = rowModel ?? engineModel;
      models.add(typeof model === "string" ? model : JSON.stringify(model));
      isReplaced ||= model !== engineModel;
    }
  }
  return isReplaced ? models.toArray() : undefined;
}

/**
 * Whether the manifest's models replace those that a trace's rows name. One engine's own model
 * makes this true for all engines, so that no row can give two of them the same model.
 */
export function hasModelOverride({ workload, engines }: RunPlan["manifest"]): boolean {
  return Boolean(workload.model_mix) || Object.values(engines).some(({ model }) => model);
}
