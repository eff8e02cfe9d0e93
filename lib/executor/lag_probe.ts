import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import process from "node:process";
import { connectSocket } from "../util/connect_socket.ts";
import { canListenOnLoopback } from "../util/loopback.ts";

const PROBE_PERIOD_MS = 5;
/** Shorter stalls do not affect the verdict, and are not recorded. */
const MIN_STALL_MS = 10;
/** A tick can be this late on an idle machine. */
const TIMER_SLACK_MS = 2.5;
const PING = new Uint8Array(1);

/** The CPU time of this thread, or of the process if the runtime cannot separate them. */
function readCpuTimeMs(): number {
  const { user, system } = process.threadCpuUsage?.() ?? process.cpuUsage();
  return (user + system) / 1000;
}

/** Returns both ends of a loopback connection, or no socket if listening is not possible. */
async function createSocketPair(onPing: () => void): Promise<Socket[]> {
  if (!canListenOnLoopback()) return [];
  const server = createServer();
  try {
    await once(server.listen(0, "127.0.0.1"), "listening");
    const { port } = server.address() as AddressInfo;
    const reader = connectSocket({ host: "127.0.0.1", port }, new Uint8Array(16), onPing);
    const [[writer]] = await Promise.all([once(server, "connection"), once(reader, "connect")]);
    return [writer.setNoDelay(true), reader].map((socket) => socket.on("error", () => {}));
  } catch {
    return [];
  } finally {
    server.close();
  }
}

/**
 * Measures the client's own event loop delay. A timer detects a blocked or starved thread, but not a
 * backlog of unread sockets, since timers run between batches of reads. Each tick therefore also
 * sends a ping over loopback, which is queued with the responses.
 */
export class LagProbe {
  stallDurationsMs: number[] = [];
  /** The part of the ticks' delays that the thread's own work does not explain. */
  cpuWaitMs = 0;
  /** The end of each of `stallDurationsMs`. */
  #stallEndsMs: number[] = [];
  #sockets: Socket[] = [];
  #timer: ReturnType<typeof setInterval> | undefined;
  #tickDueMs = Infinity;
  #tickLagMs = 0;
  /** The send time of the unread ping; Infinity if there is none. */
  #pingSentMs = Infinity;
  #pingLagMs = 0;
  #lastStallEndMs = 0;

  /** `sendsPings` is false if the responses are not read from the event loop's sockets. */
  static async open(sendsPings = true): Promise<LagProbe> {
    const probe = new LagProbe();
    if (!sendsPings) return probe;
    probe.#sockets = await createSocketPair(() => {
      probe.#pingLagMs = probe.#recordDelay(probe.#pingSentMs, performance.now());
      probe.#pingSentMs = Infinity;
    });
    return probe;
  }

  start(onTick: (nowMs: number) => void): void {
    this.stallDurationsMs = [];
    this.#stallEndsMs = [];
    this.cpuWaitMs = this.#tickLagMs = this.#pingLagMs = 0;
    let cpuTimeMs = readCpuTimeMs();
    this.#tickDueMs = performance.now() + PROBE_PERIOD_MS;
    this.#timer = setInterval(() => {
      const nowMs = performance.now();
      this.#tickLagMs = this.#recordDelay(this.#tickDueMs, nowMs);
      const previousCpuTimeMs = cpuTimeMs;
      const workMs = (cpuTimeMs = readCpuTimeMs()) - previousCpuTimeMs;
      this.cpuWaitMs += Math.max(0, this.#tickLagMs - TIMER_SLACK_MS - workMs);
      this.#tickDueMs = nowMs + PROBE_PERIOD_MS;
      if (this.#pingSentMs === Infinity && this.#sockets[0]?.write(PING)) this.#pingSentMs = nowMs;
      onTick(nowMs);
    }, PROBE_PERIOD_MS);
  }

  /** Estimates how long the bytes that are read at `nowMs` waited for the event loop. */
  getLagMs(nowMs: number): number {
    // Timers are about a millisecond late even on an idle thread.
    const blockedMs = Math.max(nowMs - this.#tickDueMs, this.#tickLagMs) - 1;
    return Math.max(blockedMs, nowMs - this.#pingSentMs, this.#pingLagMs);
  }

  /** How long the thread had been stalled when it read bytes at the past time `readMs`. */
  getStallMs(readMs: number): number {
    let stallMs = 0;
    // Stalls that follow each other, or precede the read, within `MIN_STALL_MS` count as one.
    for (let index = this.#stallEndsMs.length - 1, untilMs = readMs; index >= 0; index--) {
      const endMs = this.#stallEndsMs[index], startMs = endMs - this.stallDurationsMs[index];
      if (endMs < untilMs - MIN_STALL_MS) break;
      if (startMs >= readMs) continue;
      stallMs += Math.min(endMs, readMs) - (untilMs = startMs);
    }
    return stallMs;
  }

  stop(): void {
    this.#recordDelay(this.#tickDueMs, performance.now());
    this.#tickDueMs = Infinity;
    clearInterval(this.#timer);
  }

  close(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Returns the delay, and records the part that the other probe has not recorded as a stall. */
  #recordDelay(startMs: number, endMs: number): number {
    const unrecordedMs = endMs - Math.max(startMs, this.#lastStallEndMs);
    if (unrecordedMs > MIN_STALL_MS) {
      this.stallDurationsMs.push(unrecordedMs);
      this.#stallEndsMs.push(this.#lastStallEndMs = endMs);
    }
    return Math.max(0, endMs - startMs);
  }
}
