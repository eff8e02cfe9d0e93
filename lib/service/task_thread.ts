import { RunbindError } from "../util/error.ts";
import { RpcClient } from "../util/rpc.ts";
import { spawnShardThread } from "../runner/thread_shard.ts";
import type { TaskMethods } from "./task_worker.ts";
import type { TaskEvent, TaskInput, TaskName, TaskOutput } from "./tasks.ts";

/** Runs tasks sequentially, off the thread that serves HTTP. */
export interface TaskThread {
  /** If the task or `onEvent` throws, the thread is closed and the call rejects with that error. */
  runTask<Name extends TaskName>(
    task: Name,
    input: TaskInput<Name>,
    onEvent?: (event: TaskEvent) => void,
  ): Promise<TaskOutput<Name>>;
  /** Makes the task return its partial result. An undefined `cause` means a cancellation. */
  stop(cause?: string): void;
  /** Terminates the thread. Pending and later calls reject with `reason`. */
  close(reason?: unknown): void;
}

export function startTaskThread(): TaskThread {
  const worker = new Worker(new URL("./task_worker.ts", import.meta.url), { type: "module" });
  const rpc = new RpcClient<TaskMethods>((request) => {
    // A request body is transferred, because a copy would double its memory.
    const { bytes } = (request.args[1] ?? {}) as { bytes?: Uint8Array<ArrayBuffer> };
    worker.postMessage(request, bytes ? [bytes.buffer] : []);
  });
  rpc.closeSignal.onabort = () => worker.terminate();
  worker.onmessage = ({ data }) => rpc.receive(data);
  worker.onerror = (event) => {
    // An unhandled worker error would terminate the service.
    event.preventDefault();
    rpc.close(new RunbindError("internal", "internal", event.message));
  };
  return {
    close: rpc.close,
    stop: (cause) => rpc.notify("stop", cause),
    runTask: (task, input, onEvent) =>
      rpc.call("runTask", task, input, (event) => {
        if (!("shardPort" in event)) return onEvent?.(event);
        rpc.closeSignal.addEventListener("abort", spawnShardThread(event.shardPort, rpc.close));
      }) as never,
  };
}
