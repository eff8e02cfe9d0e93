import { RunbindError } from "../util/error.ts";
import { hasEnded, type Run, type RunEvent } from "../schema/run.ts";
import type { Service } from "./service.ts";
import { getRun } from "./stored_runs.ts";

const POLL_MS = 200;

type WatchEvent = RunEvent | { event: "keep_alive"; data?: undefined };

export function checkWatcherLimit({ watcherCount, limits }: Service): void {
  if (watcherCount < limits.watchers) return;
  const message = `the limit of ${limits.watchers} watchers is reached; poll the run instead`;
  throw new RunbindError("busy", "too_many_watchers", message);
}

/**
 * Yields a run's events up to `done`, and `keep_alive` every `keep_alive_seconds`. Polling the store
 * also covers other processes' runs, and needs no buffer: a slow consumer skips progress events.
 * Throws at shutdown if the run has not ended.
 */
export async function* watchRun(service: Service, id: string): AsyncGenerator<WatchEvent> {
  service.watcherCount++;
  try {
    let previous: Run | undefined;
    let lastKeepAliveMs = performance.now();
    for (;;) {
      const isInQueue = service.queue.has(id);
      const run = getRun(service, id);
      if (run.state !== previous?.state) yield { event: "state", data: run };
      if (hasEnded(run)) return yield { event: "done", data: run };
      if (!isInQueue) service.shutdownSignal.throwIfAborted();
      if (run.progress && run.progress !== previous?.progress) {
        yield { event: "progress", data: run.progress };
      }
      if (performance.now() - lastKeepAliveMs >= service.limits.keep_alive_seconds * 1000) {
        lastKeepAliveMs = performance.now();
        yield { event: "keep_alive" };
      }
      previous = run;
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
  } finally {
    service.watcherCount--;
  }
}
