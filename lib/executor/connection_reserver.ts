import type { LoadProfile } from "../load/load_profile.ts";
import type { Transport } from "../transports/transport.ts";
import type { RequestBuffer } from "./request_buffer.ts";
import type { Scheduler } from "./scheduler.ts";

/** Connections are opened in advance for the requests that are due within this time. */
const LOOKAHEAD_MS = 250;
/** A closed loop with planned disconnects keeps this many idle connections, or 1 per 10 streams. */
const MIN_SPARE_COUNT = 2;

/** Opens connections before their requests are due, so that no request waits for a handshake. */
export class ConnectionReserver {
  #pendingReservation: Promise<void> | undefined;

  constructor(
    readonly transport: Transport,
    readonly profile: LoadProfile,
    readonly scheduler: Pick<Scheduler<unknown>, "getMaxSlotCountUntil">,
    readonly buffer: RequestBuffer,
    readonly hasDisconnects: boolean,
  ) {}

  reserveInitialConnections(): Promise<void> {
    return this.transport.reserveConnections(this.#countDue(0, 0) + this.#countSpares(0));
  }

  /** Does nothing while an earlier reservation is pending. */
  reserveConnections(elapsedMs: number, inFlightCount: number): void {
    // A closed loop of constant concurrency reuses its initial connections.
    const { isClosedLoop, stages } = this.profile;
    const dueCount = isClosedLoop && !stages ? 0 : this.#countDue(elapsedMs, inFlightCount);
    this.#pendingReservation ??= this.transport
      .reserveConnections(dueCount + this.#countSpares(inFlightCount))
      .finally(() => this.#pendingReservation = undefined);
  }

  #countDue(elapsedMs: number, inFlightCount: number): number {
    const untilMs = elapsedMs + LOOKAHEAD_MS;
    const freeSlotCount = this.scheduler.getMaxSlotCountUntil(untilMs) - inFlightCount;
    return this.buffer.countSessionsDueBy(untilMs, Math.max(0, freeSlotCount));
  }

  #countSpares(inFlightCount: number): number {
    if (!this.hasDisconnects || !this.profile.isClosedLoop) return 0;
    return Math.max(MIN_SPARE_COUNT, Math.ceil(inFlightCount / 10));
  }
}
