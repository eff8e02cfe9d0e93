import type { LaunchOptions, RunningProcess } from "./process.ts";
import type { ToolKind, Workload } from "./workloads.ts";

/** One run of one tool. */
export interface Trial extends Workload {
  url: string;
  /** The tool's working directory, which holds `PROMPTS_FILE` or `TRACE_FILE`. */
  directory: string;
}

export const PROMPTS_FILE = "prompts.jsonl";
export const CERTIFICATE_FILE = "cert.pem";
export const TRACE_FILE = "trace.jsonl";

/** The metrics that a tool reports. */
export interface ReportedMetrics {
  ok: number;
  ttft_ms: number;
  requests_per_second: number;
  ttft_p99_ms?: number;
  itl_p99_ms?: number;
  /** Only runbind reports the remaining fields. */
  state?: string;
  late_p99_ms?: number;
  late_min_ms?: number;
}

export interface Tool {
  name: string;
  kind: ToolKind;
  version: string;
  /** For a tool that can replay a trace: how many requests it sends before the trace's first. */
  traceWarmUpCount?: number;
  /** Its adapter also sends embedding batches and images. */
  supportsAllInputs?: boolean;
  createLaunchOptions(trial: Trial): LaunchOptions;
  /** Waits for the result, and for a service also submits the run. */
  readMetrics(trial: Trial, process: RunningProcess): Promise<ReportedMetrics>;
}

/** `{ a: 1, b: true, c: undefined }` as `--a 1 --b`. */
export function formatFlags(
  values: Record<string, string | number | boolean | undefined>,
): string[] {
  return Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : value === true ? [`--${name}`] : [`--${name}`, String(value)]
  );
}
