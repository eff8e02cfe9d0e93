import { describeLoad } from "../load/profiles.ts";
import type { PreflightSummary } from "../schema/preflight.ts";
import { formatCountWithNoun, formatDuration } from "../util/format.ts";

/** Says how long a search with a fixed step size will take. Empty for any other run. */
export function formatSearchEstimate({ search, steps: [{ load }] }: PreflightSummary): string[] {
  if (!search) return [];
  const { first_step: { requests, planned_seconds }, estimates } = search;
  if (planned_seconds === null) {
    return [
      `Each step of the search sends ${formatCountWithNoun(requests!, "request")}, at the ` +
      "engine's own speed. Expect about 7 steps for each engine; --duration limits each.",
    ];
  }
  return [
    `The search starts with ${formatDuration(planned_seconds)} at ${describeLoad(load)}; ` +
    "--duration limits each step. In all, it sends for up to about:",
    ...estimates.map(({ capacity, seconds }) =>
      `  ${formatDuration(seconds)} if the capacity is ${describeLoad(capacity)}`
    ),
  ];
}
