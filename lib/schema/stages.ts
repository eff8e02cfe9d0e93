// The stages of a load that changes within one step.
import * as v from "valibot";
import type { Problem } from "../util/error.ts";
import { createIntegerSchema, createNumberSchema } from "./parse.ts";

export const MAX_DURATION_SECONDS = 7 * 86_400;

/** A constant, or a linear change from `from` to `to`. */
export type LoadValue = number | { from: number; to: number };

function createLoadValueSchema(value: v.GenericSchema<number>): v.GenericSchema<LoadValue> {
  const message = "must be a number, or an object with the numbers from and to";
  return v.union([value, v.strictObject({ from: value, to: value })], message);
}

export const Stage = v.pipe(
  v.strictObject({
    duration_seconds: createNumberSchema(0.001, MAX_DURATION_SECONDS),
    rate: v.optional(createLoadValueSchema(createNumberSchema(0, 1_000_000))),
    concurrency: v.optional(createLoadValueSchema(createIntegerSchema(1, 100_000))),
  }),
  v.check(
    ({ rate, concurrency }) => (rate === undefined) !== (concurrency === undefined),
    "must have exactly one of rate and concurrency",
  ),
);
export type Stage = v.InferOutput<typeof Stage>;

export function getStageRange({ rate, concurrency }: Stage): { from: number; to: number } {
  const value = rate ?? concurrency!;
  return typeof value === "number" ? { from: value, to: value } : value;
}

export function hasRateStages({ stages }: { stages?: Stage[] }): boolean {
  return stages?.[0]?.rate !== undefined;
}

export function sumStageSeconds(stages: Stage[]): number {
  // Rounding to 1 µs makes 0.1 + 0.2 equal to 0.3.
  return Math.round(stages.reduce((sum, stage) => sum + stage.duration_seconds, 0) * 1e6) / 1e6;
}

export const Stages = v.pipe(
  v.array(Stage),
  v.minLength(1, "must have a stage"),
  v.maxLength(64, "must have at most 64 stages"),
  v.check(
    (stages) => new Set(stages.map(({ rate }) => rate === undefined)).size === 1,
    "must all have rate, or all have concurrency",
  ),
  v.check(
    (stages) => stages.map(getStageRange).some(({ from, to }) => from + to > 0),
    "must have a rate above 0",
  ),
  v.check(
    (stages) => sumStageSeconds(stages) <= MAX_DURATION_SECONDS,
    `must last at most ${MAX_DURATION_SECONDS} seconds in total`,
  ),
);

interface StagedManifest {
  workload: { requests?: number; duration_seconds?: number };
  load?: { stages?: Stage[] }[];
  search?: unknown;
}

/** Yields the settings of a parsed manifest that conflict with the stages of its loads. */
export function* findStageProblems(manifest: StagedManifest): Generator<Problem> {
  const { workload: { requests, duration_seconds }, load = [], search } = manifest;
  const totals = load.flatMap(({ stages }) => stages ? [sumStageSeconds(stages)] : []);
  if (totals.length === 0) return;
  if (search) {
    yield { path: "search", message: "needs a constant initial load, not a ramp or stages" };
  }
  if (requests !== undefined) {
    const message = "must not be set with a ramp or stages, which it could end early";
    yield { path: "workload.requests", message };
  }
  const total = totals.find((seconds) => Math.abs(seconds - (duration_seconds ?? seconds)) > 1e-6);
  if (total !== undefined) {
    const message = `must be omitted, or equal the total duration of the stages (${total} s)`;
    yield { path: "workload.duration_seconds", message };
  }
}
