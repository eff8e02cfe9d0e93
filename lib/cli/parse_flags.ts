import type * as v from "valibot";
import { parseWithSchema } from "../schema/parse.ts";
import { toFlagName } from "./advice_flags.ts";
import { attributeProblems } from "./flags.ts";

/** Parses the flags that are named after the schema's fields. An error names the flag. */
export function parseFlags<S extends v.GenericSchema & { entries: object }>(
  schema: S,
  flags: Record<string, unknown>,
): v.InferOutput<S> {
  const fields = Object.keys(schema.entries)
    .map((name) => [name, flags[name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())]])
    .filter(([, value]) => value !== undefined);
  try {
    const errorOptions = { label: "a flag", code: "invalid_flag" };
    return parseWithSchema(schema, Object.fromEntries(fields), errorOptions);
  } catch (error) {
    throw attributeProblems(error, (path) => toFlagName(path.replace(/\.\d+$/, "")));
  }
}
