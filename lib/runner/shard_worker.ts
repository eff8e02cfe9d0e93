// The entry point of a thread that sends load. `createThreadShard` is its RPC client.
import "../util/polyfills.ts";
import { toErrorData } from "../util/error.ts";
import { handleRpcRequest, type RpcResponse } from "../util/rpc.ts";
import { createLocalShard } from "../executor/shard.ts";
import { poller } from "../transports/epoll/poller.ts";
import { handleStopMessage } from "../transports/epoll/stop_thread.ts";

handleStopMessage();
addEventListener("message", (event) => {
  const port = (event as MessageEvent<MessagePort>).data;
  const postResponse = (response: RpcResponse): void => port.postMessage(response);
  const reportUncaughtError = (event: Event, error: unknown): void => {
    event.preventDefault();
    postResponse({ kind: "error", error: toErrorData(error) });
  };
  addEventListener("error", (event) => reportUncaughtError(event, event.error));
  addEventListener("unhandledrejection", (event) => reportUncaughtError(event, event.reason));
  // The first message on the port initializes the shard; every later one is an RPC request.
  port.onmessage = ({ data: { plan, headers } }) => {
    const shard = createLocalShard(plan, headers);
    let nextRequest: PromiseWithResolvers<void> | undefined;
    port.onmessage = async ({ data }) => {
      nextRequest?.resolve();
      const { promise } = nextRequest = Promise.withResolvers();
      await handleRpcRequest(await shard, data, postResponse);
      // The next request is `run`, which must arrive before the step's start time.
      if (data.method === "prepare") poller.waitForThread(promise);
    };
  };
}, { once: true });
