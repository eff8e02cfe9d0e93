/** The highest passing level, or 0, and the lowest failing level, or Infinity. */
export interface Bracket {
  low: number;
  high: number;
}

export interface BracketRules {
  min: number;
  max: number;
  /** Multiplies `low` while no level has failed. */
  growthFactor: number;
  getMidpoint(low: number, high: number): number;
  roundLevel(level: number): number;
}

/** Divides `high` while no level has passed. */
const SHRINK_FACTOR = 4;

/**
 * The next level of an exponential search followed by bisection, preferring `candidates`.
 * Undefined if, after clamping and rounding, no level is strictly inside the bracket.
 */
export function selectNextLevel(
  { low, high }: Bracket,
  { min, max, growthFactor, getMidpoint, roundLevel }: BracketRules,
  candidates: number[] = [],
): number | undefined {
  const fallback = high === Infinity
    ? low * growthFactor
    : low === 0
    ? high / SHRINK_FACTOR
    : getMidpoint(low, high);
  return [...candidates, fallback]
    .map((level) => roundLevel(Math.min(max, Math.max(min, level))))
    .find((level) => level > low && level < high);
}
