import { createInputError } from "../util/error.ts";
import { isRawNumber } from "../util/json.ts";
import type { TimeUnit } from "../schema/trace_options.ts";
import { formatDuration } from "../util/format.ts";
import { parseEpochMicroseconds } from "./calendar_time.ts";
import { isPresent, MAX_TIME_MS, rejectField, rejectRow } from "./fields.ts";

const UNITS_PER_SECOND: Record<TimeUnit, number> = { s: 1, ms: 1e3, us: 1e6, ns: 1e9 };

/** Unix time from 2010 to 2050. The ranges of two units are a factor of 500 apart. */
const MIN_EPOCH_SECONDS = 1_262_304_000;
const MAX_EPOCH_SECONDS = 2_524_608_000;

const MAX_SPAN_MS = 366 * 86_400_000;

/** Fractional timestamps within these bounds are more likely seconds than milliseconds. */
const DENSE_TRACE = { minRows: 20, maxMeanGapMs: 1, maxSpanMs: 10_000 };

export function detectEpochUnit(value: number): TimeUnit | undefined {
  return (Object.keys(UNITS_PER_SECOND) as TimeUnit[]).find((unit) => {
    const seconds = value / UNITS_PER_SECOND[unit];
    return seconds >= MIN_EPOCH_SECONDS && seconds < MAX_EPOCH_SECONDS;
  });
}

/** Not skippable: it is unknown which rows are wrong. */
function rejectTimeUnit(message: string): never {
  throw createInputError("ambiguous_time_unit", message)
    .withAdvice({ action: "set", field: "workload.time_unit", purpose: "to s, ms, us or ns" });
}

/**
 * Converts one file's timestamps to milliseconds. Without `explicitUnit`, the unit is
 * inferred if the first value is a Unix time, and is otherwise `formatUnit`. Values that are
 * inconsistent with that unit are errors, as is a relative time if `formatUnit` is null.
 */
export class TimestampReader {
  #unit: TimeUnit;
  #count = 0;
  #min = Infinity;
  #max = -Infinity;
  #hasFraction = false;
  #hasNumbers = false;
  #calendarOriginUs?: number;

  constructor(readonly formatUnit: TimeUnit | null, readonly explicitUnit?: TimeUnit) {
    this.#unit = explicitUnit ?? formatUnit ?? "ms";
  }

  /** Undefined unless the values overrode the format's unit. */
  get inferredUnit(): TimeUnit | undefined {
    const isInferred = this.#hasNumbers && !this.explicitUnit && this.#unit !== this.formatUnit;
    return isInferred ? this.#unit : undefined;
  }

  /** Converts a date and time to milliseconds after the file's first one. */
  readCalendarTime(text: string, name: string): number {
    const timeUs = parseEpochMicroseconds(text, name);
    if (this.#hasNumbers) rejectRow(`${name} is a date, but earlier rows have numbers`);
    return (timeUs - (this.#calendarOriginUs ??= timeUs)) / 1000;
  }

  /** Rejects the row, naming the field `name`, if `value` is out of range in the file's unit. */
  read(value: unknown, name: string): number | undefined {
    if (typeof value !== "number") {
      if (!isPresent(value)) return undefined;
      if (typeof value === "string" && /\d[-/:]\d/.test(value)) {
        return this.readCalendarTime(value.trim(), name);
      }
      // Unix time in nanoseconds is beyond 2^53.
      if (isRawNumber(value)) return this.read(Number(value.rawJSON), name);
    } else if (value >= 0) {
      if (this.#count === 0) {
        if (this.#calendarOriginUs !== undefined) {
          rejectRow(`${name} is a number, but earlier rows have dates`);
        }
        this.#hasNumbers = true;
        this.#unit = this.explicitUnit ?? detectEpochUnit(value) ?? this.formatUnit ??
          rejectTimeUnit(`${name} is not a date or a Unix time, so its unit is unknown`);
      }
      const timeMs = this.#convertToMs(value);
      const isInRange = timeMs <= MAX_TIME_MS;
      if (!this.explicitUnit && (isInRange || detectEpochUnit(value))) {
        this.#updateRange(value, name);
      }
      if (isInRange) return timeMs;
    }
    const limit = MAX_TIME_MS / this.#convertToMs(1);
    rejectField(name, `a number from 0 to ${limit}, in ${this.#unit}`, value);
  }

  /** Call after the last row. */
  validateSpan(): void {
    const { minRows, maxMeanGapMs, maxSpanMs } = DENSE_TRACE;
    const spanMs = this.#max - this.#min;
    const isDense = this.#count >= minRows && spanMs > 0 &&
      spanMs < Math.min(maxSpanMs, this.#count * maxMeanGapMs);
    if (isDense && this.#hasFraction && this.#unit === "ms" && this.#min < MIN_EPOCH_SECONDS) {
      rejectTimeUnit(
        `the trace has ${this.#count} fractional timestamps within ` +
          `${formatDuration(spanMs / 1000)} if they are milliseconds, so they may be seconds`,
      );
    }
  }

  #convertToMs(value: number): number {
    if (this.#unit === "ms") return value;
    return this.#unit === "s" ? value * 1000 : value / (this.#unit === "us" ? 1e3 : 1e6);
  }

  #updateRange(value: number, name: string): void {
    const min = Math.min(this.#min, value);
    const max = Math.max(this.#max, value);
    const spanMs = this.#convertToMs(max - min);
    // A relative clock reaches the range of Unix time gradually, not in one step.
    const isJump = this.#count > 0 && (max > 2 * this.#max || 2 * min < this.#min);
    const mixesClocks = isJump && max - min > MIN_EPOCH_SECONDS / 2 &&
      (value > this.#max ? detectEpochUnit(value) : detectEpochUnit(this.#min)) !== undefined;
    if (mixesClocks || spanMs > MAX_SPAN_MS) {
      rejectTimeUnit(
        `${name} ranges from ${min} to ${max}, which in ${this.#unit} is ` +
          `${formatDuration(spanMs / 1000)}: the rows mix clocks, or use a different unit`,
      );
    }
    this.#min = min;
    this.#max = max;
    this.#count++;
    this.#hasFraction ||= !Number.isInteger(value);
  }
}
