import { addAbortListener } from "node:events";
import pLimit from "p-limit";
import { RunbindError } from "../util/error.ts";
import type { Limits } from "./limits.ts";
import { startTaskThread, type TaskThread } from "./task_thread.ts";
import type { TaskEvent, TaskInput, TaskName } from "./tasks.ts";

export type TaskPool = ReturnType<typeof createTaskPool>;

/**
 * Runs each CPU-bound task on a new thread, within `limits.jobs` and `limits.job_seconds`. Once
 * `shutdownSignal` aborts, running and later tasks reject with its reason.
 */
export function createTaskPool(limits: Limits, shutdownSignal: AbortSignal) {
  const limit = pLimit(limits.jobs);

  /** Like `runTask`, but the caller can reuse the thread, and must close it. */
  async function runTaskAndKeepThread<Name extends TaskName>(
    task: Name,
    input: TaskInput<Name>,
    onEvent?: (event: TaskEvent) => void,
  ) {
    if (limit.activeCount + limit.pendingCount >= limits.jobs + limits.waiting_jobs) {
      const message = `the limit of ${limits.waiting_jobs} waiting tasks is reached; retry shortly`;
      throw new RunbindError("busy", "too_many_jobs", message);
    }
    return await limit(async () => {
      shutdownSignal.throwIfAborted();
      const thread = startTaskThread();
      using _shutdown = addAbortListener(shutdownSignal, () => thread.close(shutdownSignal.reason));
      using _timeout = addAbortListener(AbortSignal.timeout(limits.job_seconds * 1000), () => {
        const message = `${task} exceeded the limit of ${limits.job_seconds} seconds; ` +
          "use a smaller input, or the command line, which has no such limit";
        thread.close(new RunbindError("too_large", "too_slow", message));
      });
      return { output: await thread.runTask(task, input, onEvent), thread };
    });
  }

  const runTask: TaskThread["runTask"] = async (task, input, onEvent) => {
    const { output, thread } = await runTaskAndKeepThread(task, input, onEvent);
    thread.close();
    return output as never;
  };
  return { runTask, runTaskAndKeepThread };
}
