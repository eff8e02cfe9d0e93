import { setTimeout as sleep } from "node:timers/promises";
import type { NatsConnection } from "@nats-io/transport-node";
import { findEpollLimitation } from "../transports/epoll/self_test.ts";
import { getErrorMessage } from "../util/error.ts";
import type { Log } from "../util/log.ts";
import { VERSION } from "../util/version.ts";
import type { JoinMessage } from "./messages.ts";
import { toNatsError } from "./nats_connection.ts";
import { RunNamespace } from "./run_namespace.ts";
import { openWorkQueue, pollWorkQueue } from "./work_queue.ts";
import { WorkerSession } from "./worker_session.ts";
import type { WorkerPolicy } from "./worker_shards.ts";

const RETRY_DELAY_MS = 500;

export interface WorkerOptions extends WorkerPolicy, Pick<JoinMessage, "id" | "header_names"> {
  log: Log;
  signal: AbortSignal;
}

/** Serves runs sequentially until `signal` aborts. Throws if the connection closes permanently. */
export async function serveRuns(nats: NatsConnection, options: WorkerOptions): Promise<void> {
  const { id, header_names, log, signal } = options;
  const cores = navigator.hardwareConcurrency;
  const epoll_limitation = await findEpollLimitation();
  const join: JoinMessage = {
    kind: "join",
    id,
    version: VERSION,
    cores,
    header_names,
    epoll_limitation,
  };
  let queue = await openWorkQueue(nats).catch((error) => Promise.reject(toNatsError(error)));
  log("info", "ready", { worker: id, version: VERSION, cores, epoll_limitation });

  let previousRunId: string | undefined;
  let isFailing = false;
  while (!signal.aborted) {
    if (nats.isClosed()) throw toNatsError(await nats.closed() ?? "the connection was closed");
    try {
      // The server may have restarted without its data.
      if (isFailing) queue = await openWorkQueue(nats);
      const runId = await pollWorkQueue(queue);
      if (isFailing) log("info", "ready", { worker: id });
      isFailing = false;
      // The unconsumed work items of a run that had too few workers stay in the queue.
      if (!runId || runId === previousRunId || signal.aborted) continue;
      previousRunId = runId;
      const namespace = await RunNamespace.open(nats, runId);
      if (await namespace.isDeleted() || signal.aborted) continue;
      log("info", "joined", { run: runId });
      const reason = await new WorkerSession(namespace, options, log).serveRun(join, signal);
      log("info", "left", { run: runId, reason });
    } catch (error) {
      if (!isFailing) log("error", "nats_failed", { message: getErrorMessage(error) });
      isFailing = true;
      await sleep(RETRY_DELAY_MS);
    }
  }
}
