// Separate from report.ts, so that the report viewer can import it without bundling Valibot.

/** The percentiles at which a step's `curves` are sampled. */
export const CURVE_PERCENTILES: number[] = [
  ...[0, 1, 2.5],
  ...Array.from({ length: 19 }, (_, index) => 5 * (index + 1)),
  ...[97.5, 99, 99.9, 100],
];
