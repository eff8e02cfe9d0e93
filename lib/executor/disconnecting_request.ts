import type { TimingUncertainty } from "../transports/transport.ts";
import { InFlightRequest } from "./in_flight_requests.ts";

/** A request that closes its connection in mid-stream, as a user who stops a reply does. */
export class DisconnectingRequest extends InFlightRequest {
  /** The output tokens after which it disconnects, unless the reply has finished. */
  disconnectTokenCount = Infinity;
  #eventCount = 0;
  #tokenCount = 0;

  override onData(
    bytes: Uint8Array,
    start: number,
    end: number,
    timeMs: number,
    source?: TimingUncertainty,
  ): boolean {
    if (super.onData(bytes, start, end, timeMs, source)) return true;
    const { output, finishReason } = this.response;
    this.#tokenCount += output.estimateTokens(this.#eventCount);
    this.#eventCount = output.tokenEstimates.length;
    if (finishReason !== null || this.#tokenCount < this.disconnectTokenCount) return false;
    // The engine's usage is absent or partial, and the next turn's length depends on this count.
    this.response.outputTokens = this.#tokenCount;
    this.abort("disconnected", "disconnected in mid-stream, as planned");
    return true;
  }
}
