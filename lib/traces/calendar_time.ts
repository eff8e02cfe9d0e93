import { formatCell, rejectRow } from "./fields.ts";

const CALENDAR_TIME =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)[T ](\d\d?):([0-5]\d):([0-5]\d)(?:[.,](\d+))? ?(?:Z|UTC|([-+])([01]\d):?([0-5]\d)?)?$/i;

/** Parses Unix time in microseconds, which `Date` cannot represent. The default zone is UTC. */
export function parseEpochMicroseconds(cell: string, name: string): number {
  const match = CALENDAR_TIME.exec(cell);
  if (match) {
    const [year, month, day, hour, minute, second] = match.slice(1, 7).map(Number);
    const [fraction = "", sign, zoneHours = 0, zoneMinutes = 0] = match.slice(7);
    const date = new Date(Date.UTC(year, month - 1, day, hour, minute, second));
    const zoneOffsetMs = (sign === "-" ? -60_000 : 60_000) * (+zoneHours * 60 + +zoneMinutes);
    const isValidDate = date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
    if (isValidDate && year >= 1970 && year < 2200) {
      return (date.getTime() - zoneOffsetMs) * 1000 + Number(fraction.slice(0, 6).padEnd(6, "0"));
    }
  }
  const expectedForm = "a year-first date and time, such as 2023-11-16 18:17:03.979960";
  rejectRow(`${name} is ${formatCell(cell)}; write ${expectedForm}`);
}
