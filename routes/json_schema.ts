import type { ConversionConfig } from "@valibot/to-json-schema";
import * as v from "valibot";

/**
 * A `check` action has no JSON Schema equivalent, so only the service enforces it. Each `custom`
 * schema accepts either any object, or a number with its source text preserved.
 */
export const JSON_SCHEMA_OPTIONS = {
  target: "draft-2020-12",
  ignoreActions: ["check"],
  overrideSchema({ valibotSchema }) {
    if (valibotSchema.type !== "custom") return null;
    return { type: v.is(valibotSchema, {}) ? "object" : "number" };
  },
} satisfies ConversionConfig;
