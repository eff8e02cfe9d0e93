import type { EngineMessage } from "../schema/api.ts";
import type { Store } from "../store/store.ts";
import type { FleetOptions } from "../fleet/coordinator.ts";
import type { AccessPolicy } from "./access.ts";
import type { TaskPool } from "./task_pool.ts";
import type { Limits } from "./limits.ts";
import type { Log } from "../util/log.ts";

/** The part of `Service` that does not depend on the run queue. */
export interface ServiceDependencies {
  store: Store;
  access: AccessPolicy;
  limits: Limits;
  taskPool: TaskPool;
  log: Log;
  /** By run id, oldest first. They may quote a trace, so they are never stored or logged. */
  engineMessages: Map<string, EngineMessage[]>;
  fleet?: FleetOptions;
  /** Aborts at shutdown. Its reason is the error for later requests. */
  shutdownSignal: AbortSignal;
}
