// One thread's epoll loop. It blocks the thread for a slice at a time, then lets Deno's event loop run.
// That loop polls its own sockets only every 61 slices, so the thread must not depend on them.
import { setImmediate } from "node:timers";
import type { Clock } from "../../util/clock.ts";
import {
  closeDescriptor,
  createEpoll,
  getReadySocket,
  MAX_READY_COUNT,
  pollSockets,
  unwatchSocket,
  waitForSockets,
  watchSocket,
} from "./libc.ts";
import { WallClock } from "./wall_clock.ts";

/** Timers and promises wait at most about this long. */
const SLICE_MS = 1;
/** Deno takes up to about 30 slices to deliver a message or a result from another thread. */
const SHORT_SLICE_MS = 0.02;

/** While a long list of sockets is read, the urgent ones are polled again at this interval. */
const URGENT_POLL_INTERVAL_MS = 2;

export interface Pollable {
  /** Whether it may be waiting for a first token, whose timestamp a later segment would replace. */
  readonly isUrgent?: boolean;
  onReady(): void;
  /** Replaces `Poller.close` for a socket that keeps its descriptor. */
  close?(): void;
}

interface Timer {
  dueAt: number;
  callback: () => void;
}

class Poller {
  /** No socket that is ready now had data before this `performance.now()` time. */
  emptyAt = 0;
  wallClock: WallClock = new WallClock();
  sliceMs = SLICE_MS;
  #epollFd = -1;
  readonly #sockets: (Pollable | undefined)[] = [];
  #socketCount = 0;
  /** The ready sockets of the current poll that are not urgent. */
  readonly #deferred: (Pollable | undefined)[] = [];
  /** The timers that are set. A thread has few: one for each scheduler. */
  readonly #timers: Timer[] = [];
  #sliceEndAt = 0;
  #shortSliceRequestCount = 0;
  #isRunning = false;
  #isShutDown = false;

  /** Takes ownership of `fd`, which is closed if this throws. */
  add(fd: number, socket: Pollable, isWriting: boolean): void {
    try {
      if (this.#isShutDown) throw new Error("the thread is exiting");
      this.#startPolling();
      watchSocket(this.#epollFd, fd, true, isWriting);
    } catch (error) {
      closeDescriptor(fd);
      throw error;
    }
    this.#sockets[fd] = socket;
    this.#socketCount++;
  }

  setWriting(fd: number, isWriting: boolean): void {
    watchSocket(this.#epollFd, fd, false, isWriting);
  }

  remove(fd: number): void {
    if (!this.#sockets[fd]) return;
    unwatchSocket(this.#epollFd, fd);
    this.#sockets[fd] = undefined;
    this.#socketCount--;
  }

  close(fd: number): void {
    if (!this.#sockets[fd]) return;
    this.remove(fd);
    closeDescriptor(fd);
  }

  /** Closes every descriptor, and opens none afterwards. */
  shutDown(): void {
    this.#sockets.forEach((socket, fd) => socket?.close ? socket.close() : this.close(fd));
    if (this.#isRunning && !this.#isShutDown) closeDescriptor(this.#epollFd);
    this.#isShutDown = true;
  }

  /** A clock whose timer is exact to about 0.1 ms, and fires after the ready sockets are read. */
  createClock(): Clock {
    const timer: Timer = { dueAt: -Infinity, callback: () => {} };
    return {
      now: () => performance.now(),
      setTimer: (timeMs, callback) => {
        timer.dueAt = timeMs < Infinity ? timeMs : -Infinity;
        timer.callback = callback;
        if (timeMs === Infinity || this.#timers.includes(timer)) return;
        this.#timers.push(timer);
        this.#startPolling();
      },
    };
  }

  /** Returns to Deno's event loop after the current poll, so that pending callbacks run immediately. */
  endSlice(): void {
    this.#sliceEndAt = 0;
  }

  /** Uses short slices, which cost CPU time, until `promise` settles. Another thread settles it. */
  waitForThread<T>(promise: Promise<T>): Promise<T> {
    this.#shortSliceRequestCount++;
    return promise.finally(() => this.#shortSliceRequestCount--);
  }

  #startPolling(): void {
    if (this.#isRunning || this.#isShutDown) return;
    this.#epollFd = createEpoll();
    this.#isRunning = true;
    setImmediate(this.#runSlice);
  }

  readonly #runSlice = (): void => {
    if (this.#isShutDown) return;
    if (this.#socketCount === 0 && this.#timers.length === 0) {
      this.#isRunning = false;
      return closeDescriptor(this.#epollFd);
    }
    setImmediate(this.#runSlice);
    const sliceMs = this.#shortSliceRequestCount > 0 ? SHORT_SLICE_MS : this.sliceMs;
    this.#sliceEndAt = performance.now() + sliceMs;
    // A poll follows every wait, so that responses are read before a timer sends requests.
    for (let now = performance.now();; now = performance.now()) {
      const count = this.#readSockets(now);
      if (count >= 0 && count < MAX_READY_COUNT) this.emptyAt = now;
      this.#fireTimers();
      if ((now = performance.now()) >= this.#sliceEndAt) return;
      let wakeAt = this.#sliceEndAt;
      for (const { dueAt } of this.#timers) wakeAt = Math.min(wakeAt, dueAt);
      if (count === 0 && wakeAt > now) waitForSockets(this.#epollFd, wakeAt - now);
    }
  };

  /** Reads the urgent sockets first. Returns the result of the poll. */
  #readSockets(nowMs: number): number {
    const count = pollSockets(this.#epollFd);
    if (count > 0) this.wallClock.updateOffset();
    let deferredCount = 0;
    for (let index = 0; index < count; index++) {
      const socket = this.#sockets[getReadySocket(index)];
      if (socket?.isUrgent === false) this.#deferred[deferredCount++] = socket;
      else socket?.onReady();
    }
    for (let index = 0; index < deferredCount; index++) {
      this.#deferred[index]!.onReady();
      this.#deferred[index] = undefined;
      if (index % 16 < 15 || performance.now() < nowMs + URGENT_POLL_INTERVAL_MS) continue;
      this.#readUrgentSockets();
      nowMs = performance.now();
    }
    return count;
  }

  #readUrgentSockets(): void {
    const count = pollSockets(this.#epollFd);
    for (let index = 0; index < count; index++) {
      const socket = this.#sockets[getReadySocket(index)];
      if (socket?.isUrgent) socket.onReady();
    }
  }

  #fireTimers(): void {
    for (let index = this.#timers.length - 1; index >= 0; index--) {
      const timer = this.#timers[index];
      if (!timer || timer.dueAt > performance.now()) continue;
      const isCancelled = timer.dueAt === -Infinity;
      timer.dueAt = -Infinity;
      if (isCancelled) this.#timers.splice(index, 1);
      else timer.callback();
    }
  }
}

export const poller: Poller = new Poller();
