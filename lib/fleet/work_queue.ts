// A run publishes one work item, its ID, for each worker that it needs. Only idle workers poll.
import { AckPolicy, jetstream, jetstreamManager, RetentionPolicy } from "@nats-io/jetstream";
import type { Consumer } from "@nats-io/jetstream";
import { nanos, type NatsConnection } from "@nats-io/transport-node";
import { createWithinQuota } from "./storage_quota.ts";

/** How long a run waits for its workers to join. */
export const JOIN_TIMEOUT_MS = 5000;

// These names are fixed: they exist on deployed servers.
const STREAM = "runbind_seats";
const SUBJECT = "runbind.seats";
const CONSUMER = "workers";
/** The minimum that the NATS client allows. It is also the shutdown latency of an idle worker. */
const POLL_TIMEOUT_MS = 1000;
/** For accounts that require a size limit. A work item takes under 100 bytes. */
const MAX_QUEUE_BYTES = 1024 * 1024;

/** Creates the queue only if it does not exist: an operator may have created it with replicas. */
export async function openWorkQueue(nats: NatsConnection): Promise<Consumer> {
  const { streams, consumers } = await jetstreamManager(nats, { checkAPI: false });
  const config = {
    name: STREAM,
    subjects: [SUBJECT],
    retention: RetentionPolicy.Workqueue,
    max_age: nanos(JOIN_TIMEOUT_MS),
  };
  await streams.info(STREAM).catch(() =>
    createWithinQuota((limit) => streams.add({ ...config, ...limit }), MAX_QUEUE_BYTES)
  );
  await consumers.info(STREAM, CONSUMER).catch(() =>
    consumers.add(STREAM, {
      durable_name: CONSUMER,
      ack_policy: AckPolicy.Explicit,
      // An item delivered to an unresponsive worker is redelivered before the join timeout.
      ack_wait: nanos(JOIN_TIMEOUT_MS / 2),
      max_ack_pending: -1,
      max_waiting: 65_536,
    })
  );
  return jetstream(nats).consumers.get(STREAM, CONSUMER);
}

export async function publishWorkItems(
  nats: NatsConnection,
  runId: string,
  count: number,
): Promise<void> {
  await openWorkQueue(nats);
  await Promise.all(Array.from({ length: count }, () => jetstream(nats).publish(SUBJECT, runId)));
}

/** Returns the run ID of the next work item, or undefined after `POLL_TIMEOUT_MS`. */
export async function pollWorkQueue(queue: Consumer): Promise<string | undefined> {
  const item = await queue.next({ expires: POLL_TIMEOUT_MS });
  item?.ack();
  return item?.string();
}
