// Resolves the settings that an engine may override.
import type { Manifest, Workload } from "./manifest.ts";

type Settings = Pick<Manifest, "workload" | "engines">;

/** The workload with the overrides of `engine`. Its `extra` is merged by top-level field. */
export function getEngineWorkload({ workload, engines }: Settings, engine: string): Workload {
  const { api, extra, max_tokens_field } = engines[engine] ?? {};
  return {
    ...workload,
    ...api && { api },
    ...max_tokens_field && { max_tokens_field },
    ...extra && { extra: { ...workload.extra, ...extra } },
  };
}

/** The distinct APIs of a run, in the order of its engines. */
export function listEngineApis({ workload, engines }: Settings): Workload["api"][] {
  return [...new Set(Object.values(engines).map(({ api }) => api ?? workload.api))];
}

/** Every URL that a run contacts, with its engine and its field there. */
export function listEngineUrls(
  { engines }: Pick<Manifest, "engines">,
): { engine: string; field: string; url: string }[] {
  return Object.entries(engines).flatMap(([engine, { endpoint, power_metrics }]) =>
    Object.entries({ endpoint, power_metrics })
      .flatMap(([field, urls = []]) => [urls].flat().map((url) => ({ engine, field, url })))
  );
}
