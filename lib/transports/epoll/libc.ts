// Every FFI call of runbind: Linux sockets and epoll, from libc. Each buffer's length is read from the
// buffer itself, and all memory whose address the kernel holds is allocated here and never freed.
import { Buffer } from "node:buffer";
import { getSystemErrorName } from "node:util";

const SYMBOLS = {
  socket: { parameters: ["i32", "i32", "i32"], result: "i32" },
  connect: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  bind: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  listen: { parameters: ["i32", "i32"], result: "i32" },
  accept4: { parameters: ["i32", "pointer", "pointer", "i32"], result: "i32" },
  getsockname: { parameters: ["i32", "buffer", "buffer"], result: "i32" },
  setsockopt: { parameters: ["i32", "i32", "i32", "buffer", "u32"], result: "i32" },
  getsockopt: { parameters: ["i32", "i32", "i32", "buffer", "buffer"], result: "i32" },
  // An `ssize_t` result is read as 32 bits, which avoids a BigInt. Linux caps a transfer below 2 GiB.
  send: { parameters: ["i32", "buffer", "usize", "i32"], result: "i32" },
  sendmsg: { parameters: ["i32", "buffer", "i32"], result: "i32" },
  recvmsg: { parameters: ["i32", "pointer", "i32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
  epoll_create1: { parameters: ["i32"], result: "i32" },
  epoll_ctl: { parameters: ["i32", "i32", "i32", "buffer"], result: "i32" },
  epoll_wait: { parameters: ["i32", "buffer", "i32", "i32"], result: "i32" },
  ppoll: { parameters: ["buffer", "usize", "buffer", "pointer"], result: "i32" },
  clock_gettime: { parameters: ["i32", "buffer"], result: "i32" },
  __errno_location: { parameters: [], result: "pointer" },
} as const;

const AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, SOCK_NONBLOCK = 0x800, SOCK_CLOEXEC = 0x80000;
const SOL_SOCKET = 1, SO_REUSEADDR = 2, SO_ERROR = 4, SO_TIMESTAMPNS = 35, MSG_NOSIGNAL = 0x4000;
const SO_TIMESTAMPING = 37, TIMESTAMP_TX_SCHED = 1 << 8, TIMESTAMP_OPT_TSONLY = 1 << 11;
const MSG_ERRQUEUE = 0x2000;
const IPPROTO_TCP = 6, TCP_NODELAY = 1, TCP_INFO = 11, CLOCK_REALTIME = 0;
const EPOLL_CTL_ADD = 1, EPOLL_CTL_DEL = 2, EPOLL_CTL_MOD = 3, EPOLLIN = 1, EPOLLOUT = 4;
const EINPROGRESS = 115;
export const EAGAIN = 11;

/** `struct epoll_event` in 32-bit words, and the index of its data. It is packed on x86-64 only. */
const [EVENT_WORDS, EVENT_DATA_INDEX] = Deno.build.arch === "x86_64" ? [3, 1] : [4, 2];
export const MAX_READY_COUNT = 16_384;
/** In 32-bit words: `msg_controllen` in `struct msghdr`. */
const CONTROL_LENGTH_INDEX = 10;
/** In 32-bit words: `tcpi_bytes_received` and `tcpi_data_segs_in` in `struct tcp_info`. */
const RECEIVED_BYTES_INDEX = 32, DATA_SEGMENTS_INDEX = 38;

/** An explicit ArrayBuffer is outside V8's heap, so its address is stable. */
function allocateWords(count: number): Int32Array<ArrayBuffer> {
  return new Int32Array(new ArrayBuffer(4 * count));
}

/** `receiveBytes` reads into this; the bytes are valid until its next call. */
export const receiveBuffer: Uint8Array<ArrayBuffer> = new Uint8Array(new ArrayBuffer(64 * 1024));
const messageHeader = allocateWords(14);
const ioVector = allocateWords(4);
/** One `struct cmsghdr` (length, level, type), then a `struct timespec`. */
const controlMessage = allocateWords(8);
const sendHeader = allocateWords(14);
const sendVector = new BigUint64Array(new ArrayBuffer(16));
/** A `struct cmsghdr` of 20 bytes that requests a send timestamp. */
const sendControl = allocateWords(6);
sendControl.set([20, 0, SOL_SOCKET, SO_TIMESTAMPING, TIMESTAMP_TX_SCHED]);
const readyEvents = allocateWords(MAX_READY_COUNT * EVENT_WORDS);
const scratch = allocateWords(DATA_SEGMENTS_INDEX + 1);
const scratchLength = allocateWords(1);
const timespec = allocateWords(4);

let libc: Deno.DynamicLibrary<typeof SYMBOLS>["symbols"];
let errno: Int32Array;
let messageHeaderPointer: Deno.PointerValue;
/** Subtracted from wall-clock times, so that a double keeps their nanoseconds. */
let originSeconds = 0;

function getAddress(view: ArrayBufferView<ArrayBuffer>): bigint {
  return Deno.UnsafePointer.value(Deno.UnsafePointer.of(view));
}

/** Loads libc for this thread. Throws without Linux or FFI permission. */
export function loadLibc(): void {
  if (libc) return;
  // musl's loader resolves this name to itself.
  const { symbols } = Deno.dlopen("libc.so.6", SYMBOLS);
  new BigUint64Array(ioVector.buffer).set([
    getAddress(receiveBuffer),
    BigInt(receiveBuffer.length),
  ]);
  new BigUint64Array(messageHeader.buffer).set([
    getAddress(ioVector),
    1n,
    getAddress(controlMessage),
  ], 2);
  new BigUint64Array(sendHeader.buffer)
    .set([getAddress(sendVector), 1n, getAddress(sendControl), BigInt(sendControl.byteLength)], 2);
  messageHeaderPointer = Deno.UnsafePointer.of(messageHeader);
  errno = new Int32Array(Deno.UnsafePointerView.getArrayBuffer(symbols.__errno_location()!, 4));
  originSeconds = Math.floor(Date.now() / 1000);
  libc = symbols;
}

/** A call's result, or the negated `errno` if it failed. */
function toResult(value: number): number {
  return value < 0 ? -errno[0] : value;
}

/** An error in the form of `node:net`'s, for a negated `errno`. */
export function createSystemError(call: string, result: number): Error {
  const code = getSystemErrorName(result);
  return Object.assign(new Error(`${call} ${code}`), { code });
}

function checkResult(call: string, value: number): number {
  if (value < 0) throw createSystemError(call, -errno[0]);
  return value;
}

/** A `sockaddr_in` or `sockaddr_in6` for a numeric IP address without a zone. */
function encodeAddress(address: string, port: number): Buffer<ArrayBuffer> {
  const isIpv6 = address.includes(":");
  const bytes = Buffer.alloc(isIpv6 ? 28 : 16);
  bytes.writeUInt16LE(isIpv6 ? AF_INET6 : AF_INET);
  bytes.writeUInt16BE(port, 2);
  if (!isIpv6) return bytes.set(address.split(".").map(Number), 4), bytes;
  // URL writes an address in hexadecimal groups, with at most one "::".
  const [head, tail = []] = new URL(`http://[${address}]`).hostname.slice(1, -1).split("::")
    .map((part) => part.split(":").filter(Boolean));
  [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail]
    .forEach((group, index) => bytes.writeUInt16BE(parseInt(group, 16), 8 + 2 * index));
  return bytes;
}

function enableOption(fd: number, level: number, option: number, value = 1): void {
  scratch[0] = value;
  libc.setsockopt(fd, level, option, scratch, scratch.BYTES_PER_ELEMENT);
}

/** Reads a socket option into `scratch`, and returns the 32-bit word at `index`, or NaN. */
function readOption(fd: number, level: number, option: number, index: number): number {
  scratchLength[0] = scratch.byteLength;
  const result = libc.getsockopt(fd, level, option, scratch, scratchLength);
  return result === 0 && scratchLength[0] > 4 * index ? scratch[index] : NaN;
}

/** Creates a non-blocking TCP socket with receive timestamps, and closes it if `setUp` throws. */
function createSocket(address: string, setUp: (fd: number) => void): number {
  const family = address.includes(":") ? AF_INET6 : AF_INET;
  const fd = checkResult(
    "socket",
    libc.socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
  );
  try {
    enableOption(fd, IPPROTO_TCP, TCP_NODELAY);
    enableOption(fd, SOL_SOCKET, SO_TIMESTAMPNS);
    enableOption(fd, SOL_SOCKET, SO_TIMESTAMPING, TIMESTAMP_OPT_TSONLY);
    setUp(fd);
    return fd;
  } catch (error) {
    libc.close(fd);
    throw error;
  }
}

/** Starts a connection. The socket becomes writable when it ends; see `getSocketError`. */
export function connectSocket(address: string, port: number): number {
  const bytes = encodeAddress(address, port);
  return createSocket(address, (fd) => {
    const result = toResult(libc.connect(fd, bytes, bytes.length));
    if (result < 0 && result !== -EINPROGRESS) throw createSystemError("connect", result);
  });
}

/** Accepted sockets inherit the listener's options. A `port` of 0 selects a free one. */
export function listenOnLoopback(port: number): { fd: number; port: number } {
  const bytes = encodeAddress("127.0.0.1", port);
  const fd = createSocket("127.0.0.1", (fd) => {
    enableOption(fd, SOL_SOCKET, SO_REUSEADDR);
    checkResult("bind", libc.bind(fd, bytes, bytes.length));
    checkResult("listen", libc.listen(fd, MAX_READY_COUNT));
    checkResult("getsockname", libc.getsockname(fd, bytes, scratchLength.fill(bytes.length)));
  });
  return { fd, port: bytes.readUInt16BE(2) };
}

/** The accepted socket, or a negated `errno`. */
export function acceptSocket(fd: number): number {
  return toResult(libc.accept4(fd, null, null, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

/** The negated `errno` of a failed connection, or 0. */
export function getSocketError(fd: number): number {
  return -readOption(fd, SOL_SOCKET, SO_ERROR, 0);
}

/**
 * The TCP segments with data that the socket has received. NaN if the kernel does not count them, or
 * if it has received more than `readByteCount` bytes (modulo 2^32, with a FIN counting as one).
 */
export function countDataSegments(fd: number, readByteCount: number): number {
  const count = readOption(fd, IPPROTO_TCP, TCP_INFO, DATA_SEGMENTS_INDEX);
  return scratch[RECEIVED_BYTES_INDEX] === readByteCount ? count : NaN;
}

export function closeDescriptor(fd: number): void {
  libc.close(fd);
}

/** The number of bytes written, or a negated `errno`. */
export function sendBytes(fd: number, bytes: Uint8Array<ArrayBuffer>): number {
  return toResult(libc.send(fd, bytes, BigInt(bytes.length), MSG_NOSIGNAL));
}

/** Like `sendBytes`. The kernel timestamps the last written byte; see `readSendTimeMs`. */
export function sendBytesWithTimestamp(fd: number, bytes: Uint8Array<ArrayBuffer>): number {
  // Reading `buffer` moves a small array out of V8's heap, where its address could change.
  if (bytes.buffer.byteLength === 0) return 0;
  sendVector[0] = getAddress(bytes);
  sendVector[1] = BigInt(bytes.length);
  const result = toResult(libc.sendmsg(fd, sendHeader, MSG_NOSIGNAL));
  // The use of `bytes` keeps it alive during the call.
  return Math.min(result, bytes.length);
}

/** Empties the socket's queue of send timestamps, and returns the last one, or NaN. */
export function readSendTimeMs(fd: number): number {
  for (let timeMs = NaN;; timeMs = getReceiveTimeMs()) {
    messageHeader[CONTROL_LENGTH_INDEX] = controlMessage.byteLength;
    if (libc.recvmsg(fd, messageHeaderPointer, MSG_ERRQUEUE) < 0) return timeMs;
  }
}

/** The number of bytes read into `receiveBuffer`, or a negated `errno`. */
export function receiveBytes(fd: number): number {
  messageHeader[CONTROL_LENGTH_INDEX] = controlMessage.byteLength;
  return toResult(libc.recvmsg(fd, messageHeaderPointer, 0));
}

function toWallClockMs(seconds: number, nanoseconds: number): number {
  return (seconds - originSeconds | 0) * 1000 + nanoseconds / 1e6;
}

/** When the last segment of the last `receiveBytes` arrived, on `readWallClockMs`'s scale, or NaN. */
export function getReceiveTimeMs(): number {
  const hasTimestamp = messageHeader[CONTROL_LENGTH_INDEX] === controlMessage.byteLength &&
    controlMessage[2] === SOL_SOCKET && controlMessage[3] === SO_TIMESTAMPNS;
  return hasTimestamp ? toWallClockMs(controlMessage[4], controlMessage[6]) : NaN;
}

export function readWallClockMs(): number {
  libc.clock_gettime(CLOCK_REALTIME, timespec);
  return toWallClockMs(timespec[0], timespec[2]);
}

export function createEpoll(): number {
  return checkResult("epoll_create1", libc.epoll_create1(SOCK_CLOEXEC));
}

/** Watches `fd` for input, and for output if `isWriting`. Closing it ends the watch. */
export function watchSocket(epollFd: number, fd: number, isNew: boolean, isWriting: boolean): void {
  scratch[0] = isWriting ? EPOLLIN | EPOLLOUT : EPOLLIN;
  scratch[EVENT_DATA_INDEX] = fd;
  checkResult(
    "epoll_ctl",
    libc.epoll_ctl(epollFd, isNew ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, fd, scratch),
  );
}

export function unwatchSocket(epollFd: number, fd: number): void {
  libc.epoll_ctl(epollFd, EPOLL_CTL_DEL, fd, scratch);
}

/** The number of ready sockets, or a negated `errno`. Does not block. */
export function pollSockets(epollFd: number): number {
  return toResult(libc.epoll_wait(epollFd, readyEvents, readyEvents.length / EVENT_WORDS, 0));
}

/** Blocks until a socket is ready, or for `timeoutMs`, which must be below 1,000. */
export function waitForSockets(epollFd: number, timeoutMs: number): void {
  // `epoll_wait` times out in whole milliseconds, and `epoll_pwait2` needs Linux 5.11.
  scratch[0] = epollFd;
  scratch[1] = EPOLLIN;
  timespec.fill(0)[2] = timeoutMs * 1e6;
  libc.ppoll(scratch, 1n, timespec, null);
}

export function getReadySocket(index: number): number {
  return readyEvents[index * EVENT_WORDS + EVENT_DATA_INDEX];
}
