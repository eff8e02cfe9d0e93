/**
 * The delay that an error response requests, from `retry-after-ms` (OpenAI and Azure) or
 * `Retry-After` (RFC 9110: seconds or a date). It is 0 if both are absent or invalid.
 */
export function parseRetryAfterMs(status: number, getField: (name: string) => string): number {
  if (status < 400) return 0;
  const [milliseconds, value, date] = ["retry-after-ms", "retry-after", "date"]
    .map((name) => getField(name).trim());
  const isNumber = (text: string): boolean => /^\d+(\.\d+)?$/.test(text);
  if (isNumber(milliseconds)) return Number(milliseconds);
  if (isNumber(value)) return 1000 * Number(value);
  if (!/gmt$/i.test(value)) return 0;
  // The server's own Date cancels the offset between the two clocks.
  return Math.max(0, Date.parse(value) - (Date.parse(date) || Date.now())) || 0;
}
