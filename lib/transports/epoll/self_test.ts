import { setTimeout as sleep } from "node:timers/promises";
import { getErrorMessage } from "../../util/error.ts";
import { canListenOnLoopback } from "../../util/loopback.ts";
import * as libc from "./libc.ts";

/** The kernel enables timestamps asynchronously, so the first segments may have none. */
const MAX_ATTEMPT_COUNT = 100;
const READ_DELAY_MS = 1;

let hasPassed = false;

/** Whether a loopback segment carries the time of its arrival, and not that of its read. */
async function hasArrivalTimestamps(): Promise<boolean> {
  const descriptors: number[] = [];
  try {
    const listener = libc.listenOnLoopback(0);
    descriptors.push(listener.fd);
    const writer = libc.connectSocket("127.0.0.1", listener.port);
    descriptors.push(writer);
    descriptors.push(libc.createEpoll());
    for (let attempt = 0, reader = -1; attempt < MAX_ATTEMPT_COUNT; attempt++) {
      if (reader < 0 && (reader = libc.acceptSocket(listener.fd)) >= 0) descriptors.push(reader);
      const sendMs = libc.readWallClockMs();
      libc.sendBytesWithTimestamp(writer, new Uint8Array(1));
      await sleep(READ_DELAY_MS);
      const readMs = libc.readWallClockMs();
      if (reader < 0 || libc.receiveBytes(reader) <= 0) continue;
      const arrivalMs = libc.getReceiveTimeMs();
      if (arrivalMs >= sendMs && arrivalMs < readMs) return true;
    }
    return false;
  } finally {
    descriptors.forEach(libc.closeDescriptor);
  }
}

/** Why this process cannot use `epoll`; undefined if it can. Never prompts for a permission. */
export async function findEpollLimitation(): Promise<string | undefined> {
  if (hasPassed) return undefined;
  if (Deno.build.os !== "linux") return `it needs Linux, and this system is ${Deno.build.os}`;
  try {
    if (Deno.permissions.querySync({ name: "ffi" }).state !== "granted") {
      return "it needs Deno's FFI permission (--allow-ffi, without a path)";
    }
    if (!canListenOnLoopback()) return "its self-test needs network permission for 127.0.0.1";
    libc.loadLibc();
    hasPassed = await hasArrivalTimestamps();
    return hasPassed ? undefined : "this kernel gives no receive timestamps for TCP";
  } catch (error) {
    return `its self-test failed: ${getErrorMessage(error)}`;
  }
}
