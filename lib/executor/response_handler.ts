import { Buffer } from "node:buffer";
import { extractErrorMessage } from "../protocols/error_message.ts";
import type { Protocol, ResponseDecoder } from "../protocols/protocol.ts";
import type { ResponseMetadata } from "../protocols/response_metadata.ts";
import type { Failure, ResponseListener, TimingUncertainty } from "../transports/transport.ts";
import { EventUncertainty } from "./event_uncertainty.ts";
import { ResponseAccumulator } from "./response_accumulator.ts";

/** The length of the body excerpt that is kept for an error message. */
const EXCERPT_BYTES = 16_384;

export interface ResponseObserver {
  /** The estimated event loop delay of bytes that are read at `nowMs`. */
  getLagMs(nowMs: number): number;
  /** Called if the finish reason arrives in an earlier read than the terminal event. */
  onFinishReason?(handler: ResponseHandler): void;
  onEnd(handler: ResponseHandler, timeMs: number): void;
}

/** Passes one response from the transport to the protocol's decoder, and determines its outcome. */
export class ResponseHandler implements ResponseListener {
  readonly response: ResponseAccumulator;
  readonly #decoder: ResponseDecoder;
  sentAt: number | null = null;
  endedAt = NaN;
  connectionWaitMs = 0;
  includesHandshake = false;
  lagMs = NaN;
  /** Only with kernel timestamps. */
  uncertainty: EventUncertainty | undefined;
  status = 0;
  retryAfterMs = 0;
  #bodyByteCount = 0;
  #transportFailure: Failure | undefined;
  /** The start of the body, collected until the decoder parses an event. */
  #excerpt: Buffer | undefined;

  constructor(
    readonly observer: ResponseObserver,
    readonly protocol: Protocol,
    retainsText: boolean,
    outputTokenLimit: number | null,
  ) {
    this.response = new ResponseAccumulator(retainsText, outputTokenLimit);
    this.#decoder = protocol.createDecoder(this.response);
  }

  onSent(timeMs: number | null, connectionWaitMs: number, includesHandshake = false): void {
    this.includesHandshake = includesHandshake;
    this.sentAt = timeMs;
    this.connectionWaitMs = connectionWaitMs;
  }

  onHead(status: number, retryAfterMs = 0, metadata?: ResponseMetadata): void {
    if (metadata) this.response.onMetadata(metadata);
    this.retryAfterMs = retryAfterMs;
    this.status = status;
  }

  onData(
    bytes: Uint8Array,
    start: number,
    end: number,
    timeMs: number,
    source?: TimingUncertainty,
  ): boolean {
    const { response } = this;
    if (this.status !== 200) return this.#appendExcerpt(bytes, start, end);
    if (response.hasEnded) return true;
    const hadFinishReason = response.finishReason !== null;
    const { tokenEstimates } = response.output;
    const previousOutputCount = tokenEstimates.length;
    this.#decoder.push(bytes, start, end, timeMs);
    if (source) {
      const endsWithOutput = tokenEstimates.length > previousOutputCount &&
        this.#decoder.endsWithOutput === true;
      (this.uncertainty ??= new EventUncertainty())
        .addPart(source, timeMs, tokenEstimates.length, endsWithOutput);
    }
    response.checkSizeLimits(this.#bodyByteCount += end - start);
    if (!hadFinishReason && response.finishReason !== null && !response.hasEnded) {
      this.observer.onFinishReason?.(this);
    }
    if (Number.isNaN(this.lagMs)) {
      if (response.output.firstAt >= 0) this.lagMs = this.observer.getLagMs(timeMs);
      else if (this.#decoder.eventCount === 0) this.#appendExcerpt(bytes, start, end);
    }
    return response.hasEnded;
  }

  onEnd(timeMs: number, failure?: Failure): void {
    if (this.status === 200 && !failure) this.#decoder.flush?.(timeMs);
    if (!this.protocol.capabilities.streaming) {
      this.lagMs = this.uncertainty?.ttftMs ?? this.observer.getLagMs(timeMs);
    }
    this.endedAt = timeMs;
    this.#transportFailure = failure;
    this.observer.onEnd(this, timeMs);
  }

  /** Undefined if the outcome is `ok`. */
  getFailure(): Failure | undefined {
    const { response, status, protocol: { capabilities } } = this;
    const excerpt = this.#excerpt?.toString() ?? "";
    if (status !== 200 && status !== 0) {
      const engineText = extractErrorMessage(excerpt);
      return { outcome: "http_error", message: `HTTP ${status}`, engineText };
    }
    if (response.error) return response.error;
    const { finishReason, hasTerminalEvent, outputTokens } = response;
    const hasOutput = response.output.firstAt >= 0 || !capabilities.outputTokens;
    if (finishReason || (hasTerminalEvent && (hasOutput || outputTokens !== null))) {
      if (hasOutput || outputTokens) return undefined;
      return { outcome: "empty_reply", message: "the response has no output and no output tokens" };
    }
    if (this.#transportFailure) return this.#transportFailure;
    if (capabilities.streaming && this.#decoder.eventCount === 0 && /^\s*[{<]/.test(excerpt)) {
      const message = "the response is not an event stream";
      return { outcome: "stream_error", message, engineText: extractErrorMessage(excerpt) };
    }
    const message = hasTerminalEvent
      ? "the terminal event arrived before any output"
      : "the response ended without a finish reason";
    return { outcome: "truncated", message };
  }

  /** Returns true once the excerpt is full. */
  #appendExcerpt(bytes: Uint8Array, start: number, end: number): boolean {
    this.#excerpt ??= Buffer.alloc(0);
    if (this.#excerpt.length < EXCERPT_BYTES) {
      this.#excerpt = Buffer.concat([this.#excerpt, bytes.subarray(start, end)]);
    }
    return this.#excerpt.length >= EXCERPT_BYTES;
  }
}
