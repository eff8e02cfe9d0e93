// Generates the files in schemas/, when run by `deno task schemas`.
import { toJsonSchema } from "@valibot/to-json-schema";
import type * as v from "valibot";
import { DeclaredManifest } from "../lib/declared/manifest.ts";
import { Manifest } from "../lib/schema/manifest.ts";
import { JSON_SCHEMA_OPTIONS } from "./json_schema.ts";

export const EDITOR_SCHEMAS: Record<string, v.GenericSchema> = {
  "benchmark.schema.json": Manifest,
  "engine-comparison.schema.json": DeclaredManifest,
};

export function formatSchemaFile(name: string): string {
  return `${JSON.stringify(toJsonSchema(EDITOR_SCHEMAS[name], JSON_SCHEMA_OPTIONS), null, 2)}\n`;
}

if (import.meta.main) {
  for (const name of Object.keys(EDITOR_SCHEMAS)) {
    await Deno.writeTextFile(`schemas/${name}`, formatSchemaFile(name));
  }
}
