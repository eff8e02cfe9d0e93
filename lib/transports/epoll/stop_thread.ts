// Deno does not track the descriptors that libc opened, so `Worker.terminate` would leave them open.
// A thread that uses the poller therefore gets a stop message, on which it closes them and exits.
import { setTimeout } from "node:timers";
import { poller } from "./poller.ts";

const STOP_MESSAGE = "stop";
/** A thread that has not exited after this time is terminated. */
const STOP_TIMEOUT_MS = 5000;

/** Stops a worker that has called `handleStopMessage`. */
export function stopThread(worker: Worker): void {
  worker.postMessage(STOP_MESSAGE);
  setTimeout(() => worker.terminate(), STOP_TIMEOUT_MS).unref();
}

export function handleStopMessage(): void {
  addEventListener("message", (event) => {
    if ((event as MessageEvent).data !== STOP_MESSAGE) return;
    poller.shutDown();
    self.close();
  });
}
