// The text notation of manifest values, shared by flags and form fields. It has no dependency on
// Valibot, so that the page can import it. The schema that receives a value checks its range.

/** Its message completes a sentence whose subject is the flag or field. */
export class ValueSyntaxError extends Error {}

/** Between adjacent steps of a sweep, a larger ratio is unusual. */
const MAX_STEP_RATIO = 10;

export function parseNumber(text: string): number {
  if (/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(text.trim())) return Number(text);
  const hint = /\d,\d/.test(text) ? " with no comma, such as 1500 or 1.5" : "";
  throw new ValueSyntaxError(`must be a number${hint}`);
}

/** Parses a number, or a range such as `256-768`. */
export function parseRange(text: string): number | { min: number; max: number } {
  const [, min, max] = /^\s*(\d+)\s*(?:[-–:]|\.\.)\s*(\d+)\s*$/.exec(text) ?? [];
  if (min) return { min: Number(min), max: Number(max) };
  if (!Number.isNaN(Number(text))) return parseNumber(text);
  throw new ValueSyntaxError("must be a number, such as 1500, or a range, such as 256-768");
}

/** Whether `left,right` may be one number with a thousands separator. */
function isGroupedNumber(left: string, right: string, isInSweep: boolean): boolean {
  const [, head] = /(?:^|\.\.)([1-9]\d{0,2})$/.exec(left) ?? [];
  const [, group] = /^(\d{3})(?:\.|$)/.exec(right) ?? [];
  if (!head || !group) return false;
  if (group.startsWith("0")) return true;
  const isPowerOfTwo = Number.isInteger(Math.log2(Number(right)));
  return !isInSweep && !isPowerOfTwo && Number(group) > MAX_STEP_RATIO * Number(head);
}

/** Throws if a comma of `text`, which has no spaces, may be a thousands separator. */
function rejectGroupedNumbers(text: string): void {
  const items = text.split(",");
  const isSweep = items.length > 2 &&
    items.every((item, index) => index === 0 || parseFloat(item) > parseFloat(items[index - 1]));
  for (const [index, right] of items.slice(1).entries()) {
    const left = items[index];
    if (!isGroupedNumber(left, right, isSweep)) continue;
    const twoValues = Number(right) === 0 ? "" : `, or "${left}, ${right}" with a space for two`;
    throw new ValueSyntaxError(
      `is ambiguous at "${left},${right}": write ${left}${right} for one value${twoValues}`,
    );
  }
}

/**
 * Splits a list of loads at commas, semicolons and spaces. Rejects `1,500` and `10,000`, but not
 * lists with ordinary steps, such as `50,100`, `1,128` and `1,4,200`.
 */
export function splitLoadList(text: string): string[] {
  const groups = text.trim().replace(/\s*\.\.\s*/g, "..").split(/\s*;\s*|\s*,\s+|\s+,?/);
  groups.forEach(rejectGroupedNumbers);
  return groups.flatMap((group) => group.split(","));
}
