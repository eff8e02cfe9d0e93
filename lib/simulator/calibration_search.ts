import { type Bracket, selectNextLevel } from "../analysis/bracket_search.ts";

export interface LimitSearchOptions {
  start: number;
  max: number;
  /** No trial starts once this returns true. */
  isOutOfTime(): boolean;
}

/** The highest passing and lowest failing load, after a doubling search and one bisection. */
export async function findLoadLimit(
  runTrial: (load: number) => Promise<boolean>,
  { start, max, isOutOfTime }: LimitSearchOptions,
): Promise<{ passed: number | null; failed: number | null }> {
  const bracket: Bracket = { low: 0, high: Infinity };
  const getMidpoint = (low: number, high: number): number => (low + high) / 2;
  const rules = { min: 1, max, growthFactor: 2, getMidpoint, roundLevel: Math.ceil };
  for (let load: number | undefined = start; load !== undefined;) {
    const isBisection: boolean = bracket.low > 0 && bracket.high < Infinity;
    // One stall of the machine can fail a short trial, so a load fails only after a retry.
    const hasPassed = await runTrial(load) || (!isOutOfTime() && await runTrial(load));
    bracket[hasPassed ? "low" : "high"] = load;
    load = isBisection || isOutOfTime() ? undefined : selectNextLevel(bracket, rules);
  }
  return { passed: bracket.low || null, failed: bracket.high < Infinity ? bracket.high : null };
}
