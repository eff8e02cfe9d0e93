import { describeLoad, isClosedLoop } from "../load/profiles.ts";
import type { LivePercentiles, MeasuringProgress, Progress } from "../schema/progress.ts";
import { formatDuration, formatNumber } from "../util/format.ts";
import { printToStderr, redrawLine, sanitizeText } from "./terminal.ts";

/** The interval between lines if stderr is not a terminal. */
const LOG_INTERVAL_MS = 5000;

function formatTitle(progress: Progress): string {
  if (progress.phase === "preflight") return "Hashing the requests";
  if (progress.phase === "warmup") {
    return `${progress.probes ? "Probing idle" : "Warming up"} ${progress.engine}`;
  }
  const { engine, load, repeat, step_number, step_count } = progress;
  const position = step_count === 1 ? "" : `[${step_number}/${step_count ?? "?"}] `;
  return `${position}${engine}, ${describeLoad(load)}${repeat > 0 ? `, repeat ${repeat + 1}` : ""}`;
}

function formatLatency(label: string, { p50, p99 }: LivePercentiles): string | false {
  const tail = p99 === null ? "" : ` p99 ${formatNumber(p99)}`;
  return p50 !== null && `${label} p50 ${formatNumber(p50)}${tail} ms`;
}

function formatRemainingTime(progress: MeasuringProgress): string | false {
  const { run_remaining_seconds, remaining_seconds } = progress;
  const seconds = run_remaining_seconds ?? remaining_seconds;
  // The schedule does not tell how long the requests in flight will take.
  if (seconds === 0) return "draining";
  const scope = run_remaining_seconds === null ? " in step" : "";
  return seconds !== null && `${formatDuration(Math.ceil(seconds))} left${scope}`;
}

function formatCurrentLoad({ load, current_load }: MeasuringProgress): string | false {
  const unit = isClosedLoop(load) ? "" : " req/s";
  return current_load !== null && `at ${formatNumber(current_load)}${unit}`;
}

/** In order of importance, since a narrow terminal omits the last ones. */
function formatDetails(progress: Progress): string[] {
  if (progress.phase === "warmup") {
    return progress.probes ? [`${progress.probes.sent}/${progress.probes.planned}`] : [];
  }
  if (progress.phase === "preflight") {
    return [`${formatNumber(progress.hashed)}/${formatNumber(progress.planned)}`];
  }
  const { ok, failed, disconnected, planned, in_flight, output_tokens_per_second } = progress;
  const endedCount = formatNumber(ok + failed + disconnected);
  return [
    formatCurrentLoad(progress),
    `${endedCount}${planned === null ? " done" : `/${formatNumber(planned)}`}`,
    failed > 0 && `${formatNumber(failed)} failed`,
    formatRemainingTime(progress),
    formatLatency("TTFT", progress.ttft_ms) || formatLatency("E2E", progress.e2e_ms),
    formatLatency("TPOT", progress.tpot_ms),
    output_tokens_per_second !== null && `${formatNumber(output_tokens_per_second)} tok/s`,
    `${formatNumber(in_flight)} in flight`,
  ].filter((part) => part !== false);
}

/** Returns the function that logs each new title, and the details every `LOG_INTERVAL_MS`. */
export function createProgressLog(
  printLine: (line: string) => void,
  getTimeMs: () => number,
): (progress: Progress) => void {
  let previousTitle = "", lastLineMs = 0;
  return (progress) => {
    const title = sanitizeText(formatTitle(progress));
    if (title === previousTitle && getTimeMs() - lastLineMs < LOG_INTERVAL_MS) return;
    printLine([title, ...title === previousTitle ? formatDetails(progress) : []].join("  "));
    [previousTitle, lastLineMs] = [title, getTimeMs()];
  };
}

/** Redraws one line if stderr is a terminal, and otherwise logs lines. */
export function createProgressLine(): { show(progress: Progress): void; clear(): void } {
  if (Deno.stderr.isTerminal()) {
    return {
      show: (progress) => redrawLine(sanitizeText(formatTitle(progress)), formatDetails(progress)),
      clear: () => redrawLine(),
    };
  }
  const show = createProgressLog((line) => printToStderr(`${line}\n`), () => performance.now());
  return { show, clear() {} };
}
