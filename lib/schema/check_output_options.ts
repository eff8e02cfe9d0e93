import * as v from "valibot";
import { createIntegerSchema } from "./parse.ts";

/** The manifest's `check_output`. Its defaults are applied after hashing. */
export const CheckOutputOptions = v.strictObject({
  /** Of each kind in each step. The idle engine receives twice as many. */
  probes: v.optional(createIntegerSchema(1, 1000)),
  /** The output limit of each probe. */
  max_tokens: v.optional(createIntegerSchema(32, 131_072)),
});
