// The models that a run's engines were asked for. The viewer bundles this file.
import type { Manifest } from "./manifest.ts";
import type { Report } from "./report.ts";

type ModelFields = Pick<Report, "manifest" | "model"> & {
  workload?: Pick<Report["workload"], "requested_models">;
};

/** If a mix or a trace's rows name the models, this is the list of all of them. */
export function getEngineModel({ manifest, model, workload }: ModelFields, engine: string): string {
  if (workload?.requested_models) return model;
  return (manifest as Partial<Manifest>).engines?.[engine]?.model ?? model;
}

/** The report's model, or the model of each engine if they differ. */
export function describeModels(report: ModelFields): string {
  const engines = Object.keys(report.manifest.engines ?? {});
  const models = engines.map((engine) => getEngineModel(report, engine));
  return new Set(models).size > 1
    ? engines.map((engine, index) => `${engine}: ${models[index]}`).join("; ")
    : report.model;
}
