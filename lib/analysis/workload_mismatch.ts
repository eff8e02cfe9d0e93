// The error for reports that cannot be compared, with each differing field and its two values.
import { createInputError, type FieldDifference, type RunbindError } from "../util/error.ts";
import { isObject, toCanonicalJson } from "../util/json.ts";

const MAX_VALUE_CHARACTERS = 100;

export type ValueDifference = Omit<FieldDifference, "report">;

/** Lists the differing leaves of two JSON values. An array is a leaf, and a missing value is null. */
export function listValueDifferences(
  field: string,
  baselineValue: unknown,
  value: unknown,
): ValueDifference[] {
  const difference = { field, baseline_value: baselineValue ?? null, value: value ?? null };
  if (toCanonicalJson(difference.baseline_value) === toCanonicalJson(difference.value)) return [];
  if (!isObject(baselineValue) || !isObject(value)) return [difference];
  const leaves = Object.keys({ ...baselineValue, ...value })
    .flatMap((key) => listValueDifferences(`${field}.${key}`, baselineValue[key], value[key]));
  // Objects with equal leaves still differ if one has an explicit null where the other has no key.
  return leaves.length > 0 ? leaves : [difference];
}

export function formatFieldValue(value: unknown): string {
  return value === null ? "not set" : JSON.stringify(value);
}

function describeDifference({ field, baseline_value, value }: ValueDifference): string {
  const [baselineText, text] = [baseline_value, value].map(formatFieldValue).map((json) =>
    json.length > MAX_VALUE_CHARACTERS ? `${json.slice(0, MAX_VALUE_CHARACTERS)}…` : json
  );
  return `${field} is ${text} (baseline: ${baselineText})`;
}

/** `reportNumber` is the 1-based index of the report that differs from the baseline. */
export function createMismatchError(
  reason: string,
  reportNumber: number,
  differences: ValueDifference[],
): RunbindError {
  const details = differences.map(describeDifference).join(", ");
  const message = `${reason}, so the metrics cannot be compared: ${details}`;
  const error = createInputError("workload_mismatch", message);
  error.differences = differences.map((difference) => ({ report: reportNumber, ...difference }));
  return error;
}
