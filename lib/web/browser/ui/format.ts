import { formatCount, formatDuration } from "../../../util/format.ts";

/** Formats the interval between two ISO 8601 timestamps. */
export function formatElapsedTime(start: string | null, end: string | null): string {
  return formatDuration(start && end ? (Date.parse(end) - Date.parse(start)) / 1000 : null);
}

/** Formats an ISO 8601 timestamp in the browser's time zone, with the name of that zone. */
export function formatTimestamp(iso: string): string {
  return new Date(iso).toLocaleString("en-GB", {
    day: "numeric",
    month: "short",
    year: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    timeZoneName: "short",
  });
}

/** Formats `stream_error` as "stream error". */
export function formatIdentifier(name: string): string {
  return name.replaceAll("_", " ");
}

export function capitalizeText(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Capitalizes a message, unless it starts with a field path, and appends a period. */
export function formatSentence(message: string): string {
  const text = /^\w*[._]\w/.test(message) ? message : capitalizeText(message);
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

/** Formats the nonzero row counts of a `left_out` field, such as "3 too long, 1 bad row". */
export function formatSkippedRows(rowCounts: Record<string, number>): string {
  return Object.entries(rowCounts).filter(([, rowCount]) => rowCount > 0)
    .map(([reason, rowCount]) => `${formatCount(rowCount)} ${formatIdentifier(reason)}`).join(", ");
}
