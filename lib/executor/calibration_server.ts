// A minimal streaming server on loopback that reports its own timing. The difference between a
// client's measurement and that timing is the client's measurement error.
import { Buffer } from "node:buffer";
import Denque from "denque";
import { WORD_BYTES } from "../plan/vocabulary.ts";
import { poller } from "../transports/epoll/poller.ts";
import { type Clock, createSystemClock, getEpochMs } from "../util/clock.ts";
import {
  formatJsonResponse,
  formatProbeResponse,
  FRAMES,
  type Frames,
} from "./calibration_frames.ts";
import { LatencyHistogram } from "./latency_histogram.ts";
import {
  listenWithEpoll,
  listenWithEventLoop,
  type ReadListener,
  type ServerSocket,
} from "./loopback_listener.ts";

export interface ServerTiming {
  ttft_ms: number;
  itl_ms: number;
}

export const CALIBRATION_TIMING: ServerTiming = { ttft_ms: 50, itl_ms: 10 };

/** The body of `GET /stats`. It covers the time since the previous such request. */
export interface ServerStats {
  /** Completed requests. */
  requests: number;
  events: number;
  request_bytes: number;
  peak_streams: number;
  /** From the arrival of a request's last byte to writing its first event, or its last. */
  mean_ttft_ms: number | null;
  mean_e2e_ms: number | null;
  /** To the nearest 0.005 ms. */
  p50_ttft_ms: number | null;
  p99_ttft_ms: number | null;
  p50_itl_ms: number | null;
  p99_itl_ms: number | null;
  first_request_epoch_ms: number | null;
}

const TOKEN_LIMIT = /"max_(?:completion_|output_)?tokens": *(\d+)/;
const DEFAULT_TOKEN_LIMIT = 16;
const MAX_REQUEST_BYTES = 64 * 1024 * 1024;
/** Limits the delay before a new request is read, which would count as client error. */
const WRITES_BETWEEN_READS = 32;

interface Stream {
  socket: ServerSocket;
  frames: Frames;
  tokenCount: number;
  promptTokens: number;
  sentCount: number;
  arrivedAt: number;
  lastEventAt: number;
  dueAt: number;
}

/** `e2eMs` is a sum over `stats.requests` requests. */
function createCounters() {
  const stats = { requests: 0, events: 0, request_bytes: 0, peak_streams: 0 };
  const [ttftMs, itlMs] = [new LatencyHistogram(), new LatencyHistogram()];
  return { stats, ttftMs, itlMs, e2eMs: 0, firstEpochMs: null as number | null };
}

class StreamScheduler {
  /** All entries of a queue have the same delay, so FIFO order is due-time order. */
  readonly #prefillQueue = new Denque<Stream>();
  readonly #decodeQueue = new Denque<Stream>();
  #counters = createCounters();

  constructor(readonly timing: ServerTiming, readonly clock: Clock) {}

  startStream(socket: ServerSocket, frames: Frames, request: string, arrivedAt: number): void {
    const tokenCount = Number(TOKEN_LIMIT.exec(request)?.[1] ?? DEFAULT_TOKEN_LIMIT);
    const counters = this.#counters;
    counters.firstEpochMs ??= getEpochMs();
    counters.stats.request_bytes += request.length;
    const streamCount = this.#prefillQueue.length + this.#decodeQueue.length + 1;
    counters.stats.peak_streams = Math.max(counters.stats.peak_streams, streamCount);
    // The prompt is never parsed, so its length is estimated from the request's byte count.
    const promptTokens = Math.ceil(request.length / WORD_BYTES);
    const dueAt = arrivedAt + this.timing.ttft_ms;
    const stream = {
      socket,
      frames,
      tokenCount,
      promptTokens,
      sentCount: 0,
      arrivedAt,
      lastEventAt: NaN,
      dueAt,
    };
    if (this.timing.ttft_ms === 0) {
      this.#writeNextEvent(stream, NaN, frames.head);
    } else {
      socket.write(frames.head);
      this.#prefillQueue.push(stream);
    }
    this.#scheduleWrites();
  }

  takeStats(): ServerStats {
    const { stats, ttftMs, itlMs, e2eMs, firstEpochMs } = this.#counters;
    this.#counters = createCounters();
    return {
      ...stats,
      mean_ttft_ms: ttftMs.getMean(),
      mean_e2e_ms: stats.requests > 0 ? e2eMs / stats.requests : null,
      p50_ttft_ms: ttftMs.getPercentile(50),
      p99_ttft_ms: ttftMs.getPercentile(99),
      p50_itl_ms: itlMs.getPercentile(50),
      p99_itl_ms: itlMs.getPercentile(99),
      first_request_epoch_ms: firstEpochMs,
    };
  }

  stop(): void {
    this.#prefillQueue.clear();
    this.#decodeQueue.clear();
    this.clock.setTimer(Infinity, () => {});
  }

  /** Writes the next event of `stream`, after `head` if given, and schedules its successor. */
  #writeNextEvent(stream: Stream, now: number, head?: Buffer): void {
    const counters = this.#counters;
    const { socket, frames, promptTokens, arrivedAt } = stream;
    const isLast = ++stream.sentCount >= stream.tokenCount;
    const frame = isLast
      ? frames.getFinalFrame(stream.sentCount, promptTokens)
      : frames.getTokenFrame(stream.sentCount);
    counters.stats.events++;
    if (stream.sentCount === 1) {
      now = socket.writeTimed(head ? Buffer.concat([head, frame]) : frame);
      counters.ttftMs.add(now - arrivedAt);
    } else {
      socket.write(frame);
      counters.itlMs.add(now - stream.lastEventAt);
    }
    if (isLast) {
      counters.stats.requests++;
      counters.e2eMs += now - arrivedAt;
    } else {
      stream.dueAt = (stream.lastEventAt = now) + this.timing.itl_ms;
      this.#decodeQueue.push(stream);
    }
  }

  #getEarliestQueue(): Denque<Stream> {
    const firstDueAt = this.#prefillQueue.peekFront()?.dueAt ?? Infinity;
    const nextDueAt = this.#decodeQueue.peekFront()?.dueAt ?? Infinity;
    return firstDueAt <= nextDueAt ? this.#prefillQueue : this.#decodeQueue;
  }

  #scheduleWrites(): void {
    const stream = this.#getEarliestQueue().peekFront();
    if (stream) this.clock.setTimer(stream.dueAt, this.#writeDueEvents);
  }

  readonly #writeDueEvents = (): void => {
    for (let writeCount = 0; writeCount < WRITES_BETWEEN_READS; writeCount++) {
      const queue = this.#getEarliestQueue();
      const now = performance.now();
      if (queue.length === 0 || queue.peekFront()!.dueAt > now) break;
      const stream = queue.shift()!;
      if (stream.socket.isOpen()) this.#writeNextEvent(stream, now);
    }
    this.#scheduleWrites();
  };
}

/** Reads requests one at a time, each with a `content-length` if it has a body. */
function createRequestReader(socket: ServerSocket, scheduler: StreamScheduler): ReadListener {
  let text = "";
  let requestLength = NaN;
  return (bytes, arrivedAt) => {
    text += bytes.toString("latin1");
    if (text.length > MAX_REQUEST_BYTES) return socket.close();
    if (Number.isNaN(requestLength)) {
      const headEnd = text.indexOf("\r\n\r\n");
      if (headEnd < 0) return;
      requestLength = headEnd + 4 +
        Number(/\ncontent-length: *(\d+)/i.exec(text.slice(0, headEnd))?.[1] ?? 0);
    }
    if (text.length < requestLength) return;
    const route = text.slice(0, text.indexOf(" HTTP/"));
    const frames = FRAMES.get(route);
    if (frames) scheduler.startStream(socket, frames, text, arrivedAt);
    else {
      const response = route === "GET /stats"
        ? formatJsonResponse(scheduler.takeStats())
        : formatProbeResponse(route);
      socket.write(Buffer.from(response));
    }
    text = "";
    requestLength = NaN;
  };
}

interface ServerOptions {
  port?: number;
  /** The kernel then timestamps the arrival of each request and the write of its first event. */
  usesEpoll?: boolean;
  clock?: Clock;
  /** Replaces the TCP listener, as with one that adds TLS. */
  listen?: typeof listenWithEpoll | typeof listenWithEventLoop;
}

/** Starts the server on the calling thread. A client on that thread distorts both timings. */
export async function startCalibrationServer(
  timing: ServerTiming,
  { port = 0, usesEpoll = false, clock, listen }: ServerOptions = {},
): Promise<Disposable & { url: string }> {
  clock ??= usesEpoll ? poller.createClock() : createSystemClock();
  const scheduler = new StreamScheduler(timing, clock);
  listen ??= usesEpoll ? listenWithEpoll : listenWithEventLoop;
  const listener = await listen(port, (socket) => createRequestReader(socket, scheduler));
  return {
    url: `http://127.0.0.1:${listener.port}`,
    [Symbol.dispose]() {
      scheduler.stop();
      listener.close();
    },
  };
}
