import type { Bytes } from "../../util/hash.ts";
import type { TimingUncertainty } from "../transport.ts";
import {
  acceptSocket,
  countDataSegments,
  createSystemError,
  EAGAIN,
  getReceiveTimeMs,
  readSendTimeMs,
  receiveBuffer,
  receiveBytes,
  sendBytes,
  sendBytesWithTimestamp,
} from "./libc.ts";
import { type Pollable, poller } from "./poller.ts";

export interface SocketListener {
  /** `bytes` is valid only during the call. `timeMs` is when its last segment arrived. */
  onRead(bytes: Bytes, byteCount: number, timeMs: number): void;
  /** The peer closed the socket, or it failed with `error`. */
  onClose(error?: Error): void;
}

/**
 * A send timestamp costs two system calls, so a message that follows the thread's previous one within
 * this time has none. The duration of its write is then its uncertainty.
 */
const MIN_TIMESTAMP_INTERVAL_MS = 0.1;
let lastMessageAt = -Infinity;

/** A connected, non-blocking TCP socket whose reads and writes carry the kernel's timestamps. */
export class PolledSocket implements Pollable, TimingUncertainty {
  /** When the last `writeMessage` passed its bytes to the network. */
  sentAtMs = NaN;
  sendUncertaintyMs = 0;
  #fd: number;
  readonly #unwritten: { bytes: Bytes; onWritten?: () => void }[] = [];
  #lastWriteAt = NaN;
  /** No byte of the current read arrived before this time. */
  #earliestAt = performance.now();
  /** The current read's timestamp, and whether the kernel gave it. */
  #readAt = NaN;
  #isKernelTime = false;
  /** NaN until it is requested. */
  #readUncertaintyMs = NaN;
  /** The last read filled the buffer, so unread bytes may be as old as its own. */
  #hasBacklog = false;
  /** The bytes read, modulo 2^32, and a lower bound on the segments that held them. */
  #readByteCount = 0;
  #minSegmentCount = 0;
  #readsSinceMessage = 0;

  constructor(fd: number, readonly listener: SocketListener) {
    poller.add(this.#fd = fd, this, false);
  }

  get isOpen(): boolean {
    return this.#fd >= 0;
  }

  /** A response's head and a role-only event can precede its first token. */
  get isUrgent(): boolean {
    return this.#readsSinceMessage < 3;
  }

  get hasUnwrittenBytes(): boolean {
    return this.#unwritten.length > 0;
  }

  /** Calls `onWritten` when `bytes` can be reused. A write error surfaces at the next read. */
  write(bytes: Bytes, onWritten?: () => void): void {
    const canSend = this.isOpen && !this.hasUnwrittenBytes;
    this.#queueRemainder(bytes, canSend ? sendBytes(this.#fd, bytes) : 0, onWritten);
  }

  /** Like `write`, and sets `sentAtMs` and `sendUncertaintyMs`. */
  writeMessage(bytes: Bytes, onWritten?: () => void, requiresTimestamp = false): void {
    const startAt = this.sentAtMs = performance.now();
    this.#readsSinceMessage = 0;
    const canSend = this.isOpen && !this.hasUnwrittenBytes;
    const hasTimestamp = canSend &&
      (requiresTimestamp || startAt - lastMessageAt >= MIN_TIMESTAMP_INTERVAL_MS);
    const send = hasTimestamp ? sendBytesWithTimestamp : sendBytes;
    const count = canSend ? send(this.#fd, bytes) : 0;
    // There is no timestamp yet if the congestion window holds back the last segment.
    const kernelAt = hasTimestamp
      ? poller.wallClock.convertTimestamp(readSendTimeMs(this.#fd), startAt)
      : NaN;
    lastMessageAt = this.#lastWriteAt = performance.now();
    if (kernelAt >= startAt) this.sentAtMs = kernelAt;
    this.sendUncertaintyMs = kernelAt >= startAt ? 0 : lastMessageAt - startAt;
    this.#queueRemainder(bytes, count, onWritten);
  }

  /** Writes a further part of the last message, whose delay adds to `sendUncertaintyMs`. */
  continueMessage(bytes: Bytes, onWritten?: () => void): void {
    this.write(bytes, onWritten);
    this.#addSendDelay(this.#lastWriteAt);
  }

  close(): void {
    if (this.isOpen) poller.close(this.#fd);
    this.#fd = -1;
  }

  get hasExactReadEnd(): boolean {
    return this.#isKernelTime && !this.#hasBacklog;
  }

  /** A read has only its last segment's timestamp, so this is 0 only if it took a single segment. */
  getReadUncertaintyMs(): number {
    if (this.#readUncertaintyMs >= 0) return this.#readUncertaintyMs;
    const segmentCount = countDataSegments(this.#fd, this.#readByteCount);
    const isExact = this.#isKernelTime && segmentCount === this.#minSegmentCount;
    if (!Number.isNaN(segmentCount)) this.#minSegmentCount = segmentCount;
    return this.#readUncertaintyMs = isExact ? 0 : Math.max(0, this.#readAt - this.#earliestAt);
  }

  onReady(): void {
    if (this.hasUnwrittenBytes) this.#writeRemainder();
    if (!this.isOpen) return;
    const byteCount = receiveBytes(this.#fd);
    // A send timestamp that was not yet available after its write also makes the socket ready.
    if (byteCount === -EAGAIN) return this.#hasBacklog = false, void readSendTimeMs(this.#fd);
    if (byteCount <= 0) {
      this.close();
      const error = byteCount < 0 ? createSystemError("read", byteCount) : undefined;
      return this.listener.onClose(error);
    }
    if (!this.#hasBacklog) {
      const previousAt = this.#isKernelTime ? this.#readAt : 0;
      this.#earliestAt = Math.max(this.#earliestAt, previousAt, poller.emptyAt);
      this.#minSegmentCount = this.#minSegmentCount + 1 | 0;
    }
    const kernelAt = poller.wallClock.convertTimestamp(getReceiveTimeMs(), this.#earliestAt);
    this.#isKernelTime = !Number.isNaN(kernelAt);
    const timeMs = this.#isKernelTime ? kernelAt : performance.now();
    // Segments that arrived out of order have decreasing timestamps.
    this.#readAt = timeMs < this.#readAt ? this.#readAt : timeMs;
    this.#readUncertaintyMs = NaN;
    this.#readsSinceMessage++;
    this.#readByteCount = this.#readByteCount + byteCount | 0;
    this.#hasBacklog = byteCount === receiveBuffer.length;
    this.listener.onRead(receiveBuffer, byteCount, this.#readAt);
  }

  #queueRemainder(bytes: Bytes, writtenCount: number, onWritten?: () => void): void {
    if (writtenCount === bytes.length || !this.isOpen) return onWritten?.();
    if (!this.hasUnwrittenBytes) poller.setWriting(this.#fd, true);
    this.#unwritten.push({ bytes: bytes.subarray(Math.max(0, writtenCount)), onWritten });
  }

  #addSendDelay(writableAt: number): void {
    this.#lastWriteAt = performance.now();
    this.sendUncertaintyMs += this.#lastWriteAt - writableAt || 0;
  }

  #writeRemainder(): void {
    while (this.hasUnwrittenBytes && this.isOpen) {
      const entry = this.#unwritten[0];
      const count = sendBytes(this.#fd, entry.bytes);
      if (count <= 0) return;
      this.#addSendDelay(Math.max(this.#lastWriteAt, poller.emptyAt));
      if (count < entry.bytes.length) return void (entry.bytes = entry.bytes.subarray(count));
      this.#unwritten.shift();
      entry.onWritten?.();
    }
    if (this.isOpen) poller.setWriting(this.#fd, false);
  }
}

/** Passes each connection that the listening socket `fd` accepts to `onAccept`. */
export function acceptConnections(fd: number, onAccept: (fd: number) => void): void {
  const onReady = (): void => {
    for (let accepted; (accepted = acceptSocket(fd)) >= 0;) onAccept(accepted);
  };
  poller.add(fd, { onReady }, false);
}
