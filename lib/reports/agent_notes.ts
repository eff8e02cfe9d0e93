import type { Workload } from "../schema/manifest.ts";
import type { Report } from "../schema/report.ts";

/** `source` is the trace's format. The preset's other rules are enforced by the manifest's schema. */
export function* generatePresetNotes(
  { preset }: Workload,
  source: string,
  results: Report["results"],
): Generator<string> {
  if (!preset || results.length === 0) return;
  const deviations = [
    source !== "weka" && `the trace's format is ${source}, not weka`,
    results.some(({ stopped }) => stopped) && "a step stopped early",
    results.some(({ client }) => client.threads > 1) && "idle time was capped per thread",
  ].filter(Boolean);
  yield `preset agentx: same rules as AIPerf 0.13.0's inferencex-agentx-mvp scenario${
    deviations.length > 0 ? `, except that ${deviations.join(" and ")}` : ""
  }; this is not an AgentX leaderboard result`;
}
