// The messages between a coordinator and a worker. None contains a secret.
import type { RpcRequest, RpcResponse } from "../util/rpc.ts";

/** The coordinator's address in a run's stream. A worker generates a random address for each run. */
export const COORDINATOR_ADDRESS = "coordinator";

/** The worker methods that send load. While one is pending, the heartbeat timeout is shorter. */
export const LOAD_METHODS: readonly string[] = ["warmUp", "sendProbe", "run"];

/** A worker's first message. Its format is fixed, so that a version mismatch can be reported. */
export interface JoinMessage {
  kind: "join";
  id: string;
  version: string;
  cores: number;
  /** The names, never the values, of the headers that the worker adds: `name` or `engine=name`. */
  header_names: string[];
  /** Why the worker cannot use the `epoll` transport, if it cannot. */
  epoll_limitation?: string;
}

/** `dismiss` ends the session. Its format is fixed, so that a worker of any version obeys it. */
export type CoordinatorMessage = RpcRequest | { kind: "dismiss" };
export type WorkerMessage = JoinMessage | RpcResponse | { kind: "leave"; reason: string };
