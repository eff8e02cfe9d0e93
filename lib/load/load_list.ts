// The text form of a manifest's `load`, which the command line and the web page share.
import type { Load } from "../schema/manifest.ts";
import type { LoadValue } from "../schema/stages.ts";
import { splitLoadList } from "../schema/value_syntax.ts";
import { createInputError } from "../util/error.ts";

const NUMBER = String.raw`[-+]?(?:\d+(?:\.\d+|\.(?!\.))?|\.\d+)(?:e[-+]?\d+)?`;
const LOAD_VALUE = new RegExp(String.raw`^(${NUMBER})(?:\s*\.\.(?!\.)\s*(${NUMBER}))?$`, "i");
const LIST_FIELDS = ["speedup", "rate", "concurrency"] as const;

export const LOAD_LIST_SYNTAX = "a number (8), a list (1,2,4) or a ramp (10..90)";

export type LoadLists =
  & Partial<Record<typeof LIST_FIELDS[number], LoadValue[]>>
  & Pick<Load, "arrival" | "burstiness">;

/**
 * Returns undefined unless `text` has `LOAD_LIST_SYNTAX`, and throws a `ValueSyntaxError` if a comma
 * is ambiguous. The manifest schema checks the ranges.
 */
export function parseLoadList(text: string): LoadValue[] | undefined {
  const matches = splitLoadList(text).map((item) => LOAD_VALUE.exec(item));
  if (!matches.every((match) => match !== null)) return undefined;
  return matches.map(([, from, to]) => to ? { from: Number(from), to: Number(to) } : Number(from));
}

/** The inverse of `parseLoadList`. */
export function formatLoadList(values: LoadValue[]): string {
  return values.map((value) => typeof value === "number" ? value : `${value.from}..${value.to}`)
    .join(",");
}

function createRampError(message: string): ReturnType<typeof createInputError> {
  return createInputError("invalid_ramp", message);
}

/**
 * Returns the Cartesian product of `lists`. A ramp becomes one stage of `durationSeconds`. Throws
 * `invalid_ramp` if it has no duration, or is neither a rate nor a closed loop's concurrency.
 */
export function expandLoadLists(lists: LoadLists, durationSeconds?: number): Load[] {
  const { burstiness, arrival = burstiness === undefined ? undefined : "gamma" } = lists;
  let loads: Load[] = [{ arrival, burstiness }];
  for (const field of LIST_FIELDS) {
    const fields = lists[field]?.map((value): Load => {
      if (typeof value === "number") return { [field]: value };
      const ramp = `the ramp ${formatLoadList([value])}`;
      if (field === "speedup") {
        throw createRampError(`${ramp} is a speedup, but only a rate or a concurrency can ramp`);
      }
      if (field === "concurrency" && (lists.rate || lists.speedup)) {
        throw createRampError(`${ramp} is the concurrency cap of an open loop, which cannot ramp`);
      }
      if (durationSeconds === undefined) {
        throw createRampError(`${ramp} needs a duration`)
          .withAdvice({ action: "set", field: "workload.duration_seconds" });
      }
      return { stages: [{ duration_seconds: durationSeconds, [field]: value }] };
    });
    if (fields) loads = loads.flatMap((load) => fields.map((entry) => ({ ...load, ...entry })));
  }
  return loads;
}
