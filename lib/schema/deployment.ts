// What the operator declares about an engine's hardware and price. None of it affects a request.
import * as v from "valibot";
import type { Problem } from "../util/error.ts";
import { createIntegerSchema, createNumberSchema } from "./parse.ts";

const Price = createNumberSchema(0, 1e9);

/** The fields of an engine, other than the URLs of `power_metrics`. Prices share one currency. */
export const DEPLOYMENT_ENTRIES = {
  /** A fraction denotes a partition of a GPU. */
  gpus: v.optional(createNumberSchema(0.01, 100_000)),
  /** For the whole deployment, not per GPU. */
  price_per_hour: v.optional(Price),
  price_per_million_tokens: v.optional(v.strictObject({ input: Price, output: Price })),
  /** The engine's GPUs among those that each exporter lists, by the exporter's index. */
  power_gpus: v.optional(v.pipe(
    v.array(createIntegerSchema(0, 1023)),
    v.minLength(1, "must list a GPU"),
    v.maxLength(1024, "must list at most 1024 GPUs"),
    v.check((indexes) => new Set(indexes).size === indexes.length, "must not repeat a GPU"),
  )),
};

export type Deployment = v.InferOutput<v.ObjectSchema<typeof DEPLOYMENT_ENTRIES, undefined>> & {
  power_metrics?: string | string[];
};

export function* findDeploymentProblems(engines: Record<string, Deployment>): Generator<Problem> {
  for (const [name, engine] of Object.entries(engines)) {
    if (engine.price_per_hour !== undefined && engine.price_per_million_tokens) {
      const message = "cannot be combined with price_per_million_tokens for the same engine";
      yield { path: `engines.${name}.price_per_hour`, message };
    }
    if (engine.power_gpus && !engine.power_metrics) {
      yield { path: `engines.${name}.power_gpus`, message: "requires power_metrics" };
    }
  }
}
