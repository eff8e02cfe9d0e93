// Number formatting for the terminal, the web page and messages. It avoids `Intl`, whose first use
// loads locale data and would add to the start-up time.

/** Null and undefined mean "not measured", and are formatted as a dash. */
export type OptionalNumber = number | null | undefined;

const NOT_MEASURED = "–";
const DURATION_UNITS = [["years", 31_557_600], ["days", 86_400], ["h", 3600], ["min", 60]] as const;

function insertSeparators(decimal: string): string {
  return decimal.replace(/(?<!\.\d*)\B(?=(\d{3})+(\.|$))/g, ",");
}

/** Formats a measurement: an integer exactly, any other value to at least 3 significant digits. */
export function formatNumber(value: OptionalNumber): string {
  if (value === null || value === undefined) return NOT_MEASURED;
  const magnitude = Math.abs(value);
  if (Number.isInteger(value) || magnitude >= 1000) return insertSeparators(value.toFixed(0));
  return magnitude >= 10 ? insertSeparators(value.toFixed(1)) : value.toPrecision(3);
}

/** Formats a count or a configured value with up to 4 decimals and no trailing zeros. */
export function formatCount(value: OptionalNumber): string {
  if (value === null || value === undefined) return NOT_MEASURED;
  return insertSeparators(String(Number(value.toFixed(4))));
}

/** Formats a count with its noun, such as "1 request" or "1,200 requests". */
export function formatCountWithNoun(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Formats a fraction, such as 0.125 as "12.5%". Only 0 gives "0%", and only 1 gives "100%". */
export function formatPercent(fraction: OptionalNumber): string {
  if (fraction === null || fraction === undefined) return NOT_MEASURED;
  if (fraction > 0 && fraction < 0.0001) return "<0.01%";
  if (fraction > 0.9999 && fraction < 1) return ">99.99%";
  return `${Number((fraction * 100).toFixed(2))}%`;
}

/** Formats a duration to 3 significant digits, such as "60 s", "58.9 min" or "53.9 years". */
export function formatDuration(seconds: OptionalNumber): string {
  if (seconds === null || seconds === undefined) return NOT_MEASURED;
  const [unit, unitSeconds] = DURATION_UNITS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${Number((seconds / unitSeconds).toPrecision(3))} ${unit}`;
}

/** Formats a ratio with 3 decimals, since near 1 the third can decide a comparison's finding. */
export function formatRatio(ratio: OptionalNumber): string {
  return ratio?.toFixed(3) ?? NOT_MEASURED;
}

/** Rounds an error bound up to three decimals, so that it is still a bound. */
export function formatErrorBound(boundMs: number | null | undefined): string {
  return Number.isFinite(boundMs)
    ? (Math.ceil(boundMs! * 1000 - 1e-6) / 1000).toFixed(3)
    : formatNumber(null);
}
