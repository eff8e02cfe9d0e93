import { RpcClient } from "../util/rpc.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { stopThread } from "../transports/epoll/stop_thread.ts";
import type { HeaderMap } from "../transports/transport.ts";
import type { Shard } from "../executor/shard.ts";

/** Starts a thread that serves a `Shard` on `port`. Returns a function that terminates it. */
export type SpawnThread = (port: MessagePort, onError: (error: Error) => void) => () => void;

export const spawnShardThread: SpawnThread = (port, onError) => {
  const worker = new Worker(import.meta.resolve("./shard_worker.ts"), { type: "module" });
  worker.onerror = (event) => {
    event.preventDefault();
    onError(new Error(event.message));
  };
  worker.postMessage(port, [port]);
  return () => stopThread(worker);
};

/** A shard on a dedicated thread, where no other work delays its timestamps. */
export function createThreadShard(
  plan: RunPlan,
  headers: Record<string, HeaderMap>,
  spawn = spawnShardThread,
): Shard {
  const { port1: port, port2: remotePort } = new MessageChannel();
  const rpc = new RpcClient<Shard>((request) => port.postMessage(request));
  const terminate = spawn(remotePort, rpc.close);
  // A failed call also terminates the thread, which could otherwise keep sending load.
  rpc.closeSignal.onabort = () => {
    port.close();
    terminate();
  };
  port.onmessage = ({ data }) => rpc.receive(data);
  port.postMessage({ plan, headers });
  return {
    warmUp: (...args) => rpc.call("warmUp", ...args),
    sendProbe: (...args) => rpc.call("sendProbe", ...args),
    prepare: (...args) => rpc.call("prepare", ...args),
    run: (...args) => rpc.call("run", ...args),
    stop: (mode) => rpc.notify("stop", mode),
    // The call rejects if the thread has already failed and terminated.
    close: () => rpc.call("close").catch(() => {}).finally(rpc.close),
  };
}
