import type { ShardPoolFactory } from "../runner/shard_pool.ts";
import type { FleetOptions } from "./coordinator.ts";

/** The `fleet` option of a run. The NATS client is loaded only when the run opens its shards. */
export function createFleetPoolFactory(fleet: FleetOptions): ShardPoolFactory {
  return async (prepared, options) =>
    (await import("./coordinator.ts")).openFleet(prepared, { ...fleet, ...options });
}
