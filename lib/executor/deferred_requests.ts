import TinyQueue from "tinyqueue";
import type { BuiltRequest, RequestPosition } from "./request_builder.ts";

/** A request that is due later than this is not built when its dependencies end. */
export const MIN_DEFERRAL_MS = 50;
const BUILD_LOOKAHEAD_MS = 500;

/** A scheduled request whose body is built shortly before it is due, or when it is sent. */
export class DeferredRequest {
  #built: BuiltRequest | undefined;
  #build: (() => BuiltRequest) | undefined;

  constructor(
    readonly position: RequestPosition,
    readonly dueMs: number,
    build: () => BuiltRequest,
  ) {
    this.#build = build;
  }

  buildOnce(): void {
    this.#built ??= this.#build?.();
    this.#build = undefined;
  }

  /** Returns the built request, and keeps no reference to its body. */
  takeRequest(): BuiltRequest {
    this.buildOnce();
    const request = this.#built!;
    this.#built = undefined;
    return request;
  }
}

/**
 * Spreads the building of later turns over time. Sessions that start together also end their turns
 * together, and building every long successor then would delay the reading of responses.
 */
export class DeferredRequests extends TinyQueue<DeferredRequest> {
  constructor() {
    super([], (a, b) => a.dueMs - b.dueMs);
  }

  /** Builds the requests that are due soon, until `performance.now()` reaches `deadlineMs`. */
  buildDueRequests(elapsedMs: number, deadlineMs: number): void {
    while (this.peek()?.dueMs! < elapsedMs + BUILD_LOOKAHEAD_MS && performance.now() < deadlineMs) {
      this.pop()!.buildOnce();
    }
  }
}
