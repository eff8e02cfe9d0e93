import { JetStreamApiCodes, JetStreamApiError, jetstreamManager } from "@nats-io/jetstream";
import type { JetStreamClient, JetStreamManager } from "@nats-io/jetstream";
import { type ObjectStore, Objm, setSha256Backend } from "@nats-io/obj";
import { nanos, type NatsConnection } from "@nats-io/transport-node";
import { encodeUtf8 } from "../util/hash.ts";
import { generateRandomHex } from "../util/random.ts";
import { createWithinQuota } from "./storage_quota.ts";

// The default backend hashes in JavaScript, which is many times slower.
setSha256Backend("native");

const STREAM_PREFIX = "runbind_run_";
/** Messages expire, so the server's disk usage does not grow with the duration of a run. */
const MESSAGE_TTL_MS = 120_000;
const OBJECT_TTL_MS = 3_600_000;
/** Size limits, for accounts that require them. A full stream discards its oldest messages. */
const MAX_STREAM_BYTES = 256 * 1024 * 1024;
const SPARE_BUCKET_BYTES = 16 * 1024 * 1024;
const OBJECT_OVERHEAD_FACTOR = 1.01;
/** Reserved for the NATS client's headers within the server's `max_payload`. */
const FRAMING_BYTES = 1024;
/** This many messages of the maximum size fit in the server's buffer for one client. */
const PREFETCH_COUNT = 48;

/** One NATS message in a run's stream. The field names are fixed across versions. */
export interface MessageBatch {
  from: string;
  /** The sequence number, from 1, for this sender and recipient. */
  number: number;
  /** The channel's messages. */
  letters: unknown[];
}

async function deleteRunStreams({ streams }: JetStreamManager, name: string): Promise<void> {
  // The message stream is deleted last, because `#deleteAbandonedRuns` finds a run by it.
  for (const stream of [`OBJ_${name}`, name]) await streams.delete(stream).catch(() => {});
}

/** The NATS resources of one run: a stream for its messages and a bucket for its files. */
export class RunNamespace {
  readonly #jetStream: JetStreamClient;
  readonly #name: string;

  private constructor(
    readonly nats: NatsConnection,
    readonly manager: JetStreamManager,
    readonly runId: string,
  ) {
    this.#jetStream = manager.jetstream();
    this.#name = STREAM_PREFIX + runId;
  }

  static async open(nats: NatsConnection, runId: string): Promise<RunNamespace> {
    return new RunNamespace(nats, await jetstreamManager(nats, { checkAPI: false }), runId);
  }

  /** `fileBytes` is the total size of the files that the run will put in its bucket. */
  async create(fileBytes = 0): Promise<void> {
    const name = this.#name;
    await this.#deleteAbandonedRuns();
    await createWithinQuota(
      (limit) => new Objm(this.#jetStream).create(name, { ...limit, ttl: nanos(OBJECT_TTL_MS) }),
      SPARE_BUCKET_BYTES,
      Math.ceil(fileBytes * OBJECT_OVERHEAD_FACTOR),
    );
    const config = { name, subjects: [this.#getSubject("*")], max_age: nanos(MESSAGE_TTL_MS) };
    await createWithinQuota(
      (limit) => this.manager.streams.add({ ...config, ...limit }),
      MAX_STREAM_BYTES,
    );
  }

  remove(): Promise<void> {
    return deleteRunStreams(this.manager, this.#name);
  }

  /** True only if NATS reports that the stream does not exist; false during an outage. */
  isDeleted(): Promise<boolean> {
    return this.#rejectIfOffline(this.manager.streams.info(this.#name)).then(
      () => false,
      (error) =>
        error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound,
    );
  }

  get maxMessageBytes(): number {
    return (this.nats.info?.max_payload ?? 1024 * 1024) - FRAMING_BYTES;
  }

  async putFile(name: string, chunks: AsyncIterable<Uint8Array> | Uint8Array[]): Promise<void> {
    await (await this.#openBucket()).put({ name }, ReadableStream.from(chunks));
  }

  async getFile(name: string): Promise<Uint8Array<ArrayBuffer>> {
    const bytes = await (await this.#openBucket()).getBlob(name);
    if (!bytes) throw new Error(`the object store no longer has ${name}`);
    return bytes as Uint8Array<ArrayBuffer>;
  }

  /** A batch larger than `maxMessageBytes` is stored in the bucket, and published by reference. */
  async publish(address: string, batchJson: string): Promise<void> {
    let bytes = encodeUtf8(batchJson);
    if (bytes.length > this.maxMessageBytes) {
      const file = generateRandomHex(16);
      await this.putFile(file, [bytes]);
      bytes = encodeUtf8(JSON.stringify({ file }));
    }
    await this.#rejectIfOffline(this.#jetStream.publish(this.#getSubject(address), bytes));
  }

  /** Yields the batches for `address`, in order and across reconnections, until `signal` aborts. */
  async *readBatches(address: string, signal: AbortSignal): AsyncGenerator<MessageBatch> {
    const consumer = await this.#jetStream.consumers.get(this.#name, {
      filter_subjects: this.#getSubject(address),
    });
    // `expires` is also the client's delay between attempts to resume.
    const messages = await consumer.consume({ max_messages: PREFETCH_COUNT, expires: 1000 });
    if (signal.aborted) messages.stop();
    signal.addEventListener("abort", () => messages.stop());
    for await (const message of messages) {
      const batch = message.json<MessageBatch | { file: string }>();
      yield "file" in batch ? await this.#consumeBatchFile(batch.file) : batch;
    }
  }

  /** Each address has one reader, so the file is deleted to keep the bucket within its limit. */
  async #consumeBatchFile(name: string): Promise<MessageBatch> {
    const bytes = await this.getFile(name);
    this.#openBucket().then((bucket) => bucket.delete(name)).catch(() => {});
    return JSON.parse(new TextDecoder().decode(bytes));
  }

  /** During an outage `request` rejects only at its timeout, whereas `flush` rejects immediately. */
  #rejectIfOffline(request: Promise<unknown>): Promise<unknown> {
    return Promise.all([request, this.nats.flush()]);
  }

  #getSubject(address: string): string {
    return `runbind.run.${this.runId}.${address}`;
  }

  #openBucket(): Promise<ObjectStore> {
    return new Objm(this.#jetStream).open(this.#name, false);
  }

  /** An active run's stream always holds heartbeats, so an emptied one has no coordinator. */
  async #deleteAbandonedRuns(): Promise<void> {
    for await (const { config: { name }, state } of this.manager.streams.list("runbind.run.>")) {
      const isAbandoned = name.startsWith(STREAM_PREFIX) && state.last_seq > 0 && !state.messages;
      if (isAbandoned) await deleteRunStreams(this.manager, name);
    }
  }
}
