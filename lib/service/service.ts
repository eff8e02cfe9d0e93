import { RunbindError } from "../util/error.ts";
import { createTaskPool } from "./task_pool.ts";
import { LIMITS, type Limits } from "./limits.ts";
import { type Log, writeJsonLog } from "../util/log.ts";
import type { ServiceDependencies } from "./dependencies.ts";
import { createRunQueue, type RunQueue } from "./run_queue.ts";

/** The state behind the REST API. Each operation in this directory takes it as an argument. */
export interface Service extends ServiceDependencies {
  queue: RunQueue;
  /** Open event streams and `wait=true` requests. */
  watcherCount: number;
  /** The total size of the request bodies that are being read or processed. */
  bufferedBytes: number;
  /** Rejects new work, and interrupts the running run with a partial report. */
  close(): Promise<void>;
}

export interface ServiceOptions extends Pick<ServiceDependencies, "store" | "access" | "fleet"> {
  limits?: Partial<Limits>;
  log?: Log;
}

export type CreateApp = (service: Service) => {
  fetch(request: Request): Response | Promise<Response>;
};

/** Resumes the runs that exited processes had queued. */
export async function openService(options: ServiceOptions): Promise<Service> {
  // The store opens lazily, so these calls make an unusable key or database fail at start-up.
  await options.store.getSigningKey();
  options.store.runs.countByState();
  const shutdown = new AbortController();
  const limits = { ...LIMITS, ...options.limits };
  const dependencies: ServiceDependencies = {
    ...options,
    limits,
    log: options.log ?? writeJsonLog,
    engineMessages: new Map(),
    taskPool: createTaskPool(limits, shutdown.signal),
    shutdownSignal: shutdown.signal,
  };
  const queue = createRunQueue(dependencies);
  return {
    ...dependencies,
    queue,
    watcherCount: 0,
    bufferedBytes: 0,
    close() {
      shutdown.abort(new RunbindError("busy", "shutting_down", "the service is shutting down"));
      return queue.close();
    },
  };
}
