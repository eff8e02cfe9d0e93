import { stopThread } from "../transports/epoll/stop_thread.ts";
import { RunbindError } from "../util/error.ts";
import { canListenOnLoopback } from "../util/loopback.ts";

/** Starts `moduleUrl` in a thread that calls `handleStopMessage`. `message` is its first message. */
export function startThread<T>(moduleUrl: string): Promise<{ message: T; close(): void }> {
  if (!canListenOnLoopback()) {
    const message = "the built-in engines listen on 127.0.0.1; add that address to --allow-net";
    return Promise.reject(new RunbindError("forbidden", "loopback_not_allowed", message));
  }
  const worker = new Worker(moduleUrl, { type: "module" });
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve({ message: data, close: () => stopThread(worker) });
    worker.onerror = (event) => {
      event.preventDefault();
      reject(new Error(`the simulator did not start: ${event.message}`));
    };
  });
}
