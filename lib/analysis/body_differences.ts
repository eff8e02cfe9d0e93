import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { Manifest } from "../schema/manifest.ts";
import { toCanonicalJson } from "../util/json.ts";

/** One engine of a native manifest. */
type EngineReference = [manifest: Manifest, engine: string];

function describeBodySettings([manifest, engine]: EngineReference): Map<string, string> {
  const { api, max_tokens_field = "max_tokens", extra = {} } = getEngineWorkload(manifest, engine);
  const fields = Object.entries(extra).map(([field, value]): [string, string] => [
    `field ${field}`,
    value === null ? "removed" : toCanonicalJson(value),
  ]);
  return new Map([["API", api], ["limit field", max_tokens_field], ...fields]);
}

/** A note on the settings, other than the model, that give two engines different bodies. */
export function describeBodyDifferences(
  baseline: EngineReference,
  candidate: EngineReference,
): string[] {
  const [expected, actual] = [baseline, candidate].map(describeBodySettings);
  const formatValue = (value = "default"): string =>
    value.length > 60 ? `${value.slice(0, 60).toWellFormed()}…` : value;
  const differences = [...new Set([...expected.keys(), ...actual.keys()])]
    .filter((name) => expected.get(name) !== actual.get(name))
    .map((name) =>
      `${name} ${formatValue(actual.get(name))} against ${formatValue(expected.get(name))}`
    );
  return differences.length > 0 ? [`request bodies differ: ${differences.join("; ")}`] : [];
}
