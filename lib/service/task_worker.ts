// The entry point of a task thread. `startTaskThread` is its RPC client.
import "../util/polyfills.ts";
import { handleRpcRequest, type RpcResponse } from "../util/rpc.ts";
import { type TaskEvent, type TaskName, TASKS } from "./tasks.ts";

type ThreadEvent = TaskEvent | { shardPort: MessagePort };
export type TaskMethods = typeof METHODS;

const stopController = new AbortController();

const METHODS = {
  runTask(task: TaskName, input: unknown, emitEvent: (event: ThreadEvent) => void): unknown {
    // Deno delays a nested worker by one second to wait for a debugger, so the main thread starts
    // shard threads. It also terminates them, together with this thread.
    const spawnThread = (shardPort: MessagePort) => (emitEvent({ shardPort }), () => {});
    return TASKS[task](input as never, {
      signal: stopController.signal,
      emitEvent,
      spawn: spawnThread,
    });
  },
  stop: (cause?: string) => stopController.abort(cause),
};

const port = self as unknown as MessagePort;
function postResponse(response: RpcResponse): void {
  const event = response.kind === "event" ? response.value as ThreadEvent : undefined;
  port.postMessage(response, event && "shardPort" in event ? [event.shardPort] : []);
}
port.onmessage = ({ data }) => handleRpcRequest(METHODS, data, postResponse);
