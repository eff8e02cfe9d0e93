import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../util/error.ts";
import Denque from "denque";
import type { MessageBatch, RunNamespace } from "./run_namespace.ts";

const HEARTBEAT_INTERVAL_MS = 1000;
/** The heartbeat timeout while load is being sent. */
const ACTIVE_TIMEOUT_SECONDS = 10;
/** At other times the peer's event loop may be blocked by parsing a trace or sorting samples. */
const IDLE_TIMEOUT_SECONDS = 30;
/** Messages are batched for this long after a publish, since the reader's cost is per batch. */
const BATCH_DELAY_MS = 50;
const RETRY_DELAY_MS = 250;
/** The timeout of each cleanup step at the end of a run. */
const SHUTDOWN_TIMEOUT_MS = 1500;

/** Settles with `promise`, or resolves after `timeoutMs`. */
export async function waitWithTimeout(promise: Promise<unknown>, timeoutMs = SHUTDOWN_TIMEOUT_MS) {
  const { promise: timeout, resolve } = Promise.withResolvers<void>();
  const timer = setTimeout(resolve, timeoutMs);
  await Promise.race([promise, timeout]).finally(() => clearTimeout(timer));
}

export interface ChannelListener<Incoming> {
  onMessage(message: Incoming): void;
  /** Called at most once. No message is received afterwards, but `send` still works. */
  onDisconnect(reason: string): void;
  /** Selects the heartbeat timeout. */
  isSendingLoad(): boolean;
}

/**
 * One endpoint of the channel between a coordinator and a worker. Messages are delivered exactly
 * once and in order, or the channel disconnects. An empty batch is a heartbeat.
 */
export class OrderedChannel<Incoming, Outgoing> {
  readonly #sendQueue = new Denque<string>();
  readonly #heartbeatTimer = setInterval(() => this.#onHeartbeatTimer(), HEARTBEAT_INTERVAL_MS);
  #flushPromise: Promise<void> | undefined;
  #sentCount = 0;
  #receivedCount = 0;
  /** Counts timer ticks instead of reading a clock, so that a local stall causes no timeout. */
  #secondsSinceReceive = 0;
  /** The last error from publishing the current batch. */
  #publishError: string | undefined;
  #isDisconnected = false;
  #isClosed = false;

  constructor(
    readonly namespace: RunNamespace,
    readonly localAddress: string,
    readonly peerAddress: string,
    readonly listener: ChannelListener<Incoming>,
  ) {}

  send(message: Outgoing): void {
    this.#sendQueue.push(JSON.stringify(message));
    this.#flushPromise ??= this.#flushMessages();
  }

  receive({ number, letters: messages }: MessageBatch): void {
    // A batch is stored twice if its acknowledgement was lost.
    if (this.#isDisconnected || number <= this.#receivedCount) return;
    if (number > ++this.#receivedCount) return this.disconnect("NATS lost some of its messages");
    this.#secondsSinceReceive = 0;
    for (const message of messages) {
      if (!this.#isDisconnected) this.listener.onMessage(message as Incoming);
    }
  }

  disconnect(reason: string): void {
    if (this.#isDisconnected) return;
    this.#isDisconnected = true;
    clearInterval(this.#heartbeatTimer);
    this.listener.onDisconnect(reason);
  }

  /** Stops receiving, and waits up to `SHUTDOWN_TIMEOUT_MS` for queued messages to be published. */
  async close(): Promise<void> {
    this.#isDisconnected = true;
    clearInterval(this.#heartbeatTimer);
    if (this.#flushPromise) await waitWithTimeout(this.#flushPromise);
    this.#isClosed = true;
  }

  #onHeartbeatTimer(): void {
    const timeoutSeconds = this.listener.isSendingLoad()
      ? ACTIVE_TIMEOUT_SECONDS
      : IDLE_TIMEOUT_SECONDS;
    if (++this.#secondsSinceReceive <= timeoutSeconds) {
      this.#flushPromise ??= this.#flushMessages();
    } else {
      const detail = this.#publishError ? ` (NATS: ${this.#publishError})` : "";
      this.disconnect(`no heartbeat for ${timeoutSeconds} s${detail}`);
    }
  }

  async #flushMessages(): Promise<void> {
    // Messages queued synchronously, such as the `run` call of each thread, share one batch.
    await Promise.resolve();
    do {
      await this.#publishBatch(this.#dequeueBatch());
      if (!this.#isDisconnected && this.#sendQueue.length === 0) await sleep(BATCH_DELAY_MS);
    } while (this.#sendQueue.length > 0 && !this.#isClosed);
    this.#flushPromise = undefined;
  }

  #dequeueBatch(): string {
    const messages: string[] = [];
    // Half of the byte limit, to allow for characters that take several bytes in UTF-8.
    let remainingLength = this.namespace.maxMessageBytes / 2;
    for (let next; (next = this.#sendQueue.peekFront()); messages.push(this.#sendQueue.shift()!)) {
      remainingLength -= next.length + 1;
      if (remainingLength < 0 && messages.length > 0) break;
    }
    const number = ++this.#sentCount;
    return `{"from":"${this.localAddress}","number":${number},"letters":[${messages.join(",")}]}`;
  }

  async #publishBatch(batch: string): Promise<void> {
    while (!this.#isClosed) {
      try {
        await this.namespace.publish(this.peerAddress, batch);
        return this.#publishError = undefined;
      } catch (error) {
        this.#publishError = getErrorMessage(error);
        if (await this.namespace.isDeleted()) {
          this.#isClosed = true;
          this.disconnect("the run's stream no longer exists in NATS");
        }
        await sleep(RETRY_DELAY_MS);
      }
    }
  }
}
