import type { Clock } from "../util/clock.ts";
import type { Bytes } from "../util/hash.ts";
import type { ResponseMetadata } from "../protocols/response_metadata.ts";
import type { Outcome } from "../schema/request_record.ts";

/** How long a response may stay open after its last event before its connection is closed. */
export const LINGER_MS = 20;

export interface Failure {
  outcome: Exclude<Outcome, "ok">;
  /** Contains no text from the engine. Empty if `engineText` is the complete description. */
  message: string;
  /** Text from the engine, which may quote a prompt or a credential. See `describeFailure`. */
  engineText?: string;
}

/** How much of a measured time may be the client's own delay. Only kernel timestamps have this. */
export interface TimingUncertainty {
  /** The delay that the client may have added to the request after its send timestamp. */
  readonly sendUncertaintyMs: number;
  /** Whether the last byte of the current read is known to have arrived at the read's timestamp. */
  readonly hasExactReadEnd: boolean;
  /** How long before its timestamp a byte of the current read may have arrived. A system call. */
  getReadUncertaintyMs(): number;
}

/** Receives one response. Every `timeMs` is on the time base of `performance.now()`. */
export interface ResponseListener {
  /**
   * Called again if the request is written later, or with a null `timeMs` if it is never written.
   * `waitedMs` is the wait for a connection before `timeMs`. With `includesHandshake`, connection
   * setup continues after `timeMs` and is part of the TTFT.
   */
  onSent(timeMs: number | null, waitedMs: number, includesHandshake?: boolean): void;
  /** `retryAfterMs` is the delay that an error response requests, or 0. */
  onHead(status: number, retryAfterMs?: number, metadata?: ResponseMetadata): void;
  /** `bytes` and `uncertainty` are valid only during the call. Returns true to receive no more. */
  onData(
    bytes: Uint8Array,
    start: number,
    end: number,
    timeMs: number,
    uncertainty?: TimingUncertainty,
  ): boolean;
  /** Called once, unless the request was cancelled first. */
  onEnd(timeMs: number, failure?: Failure): void;
}

/** A request in the wire format of one transport. */
export interface EncodedRequest {
  bytes: Bytes;
  /** This request's own headers, if `bytes` holds only its body. */
  headers?: HeaderMap;
  /** Called by the transport, at most once, when `bytes` can be reused. */
  release?(): void;
}

/** Sends each request to one URL exactly once, and reports response bytes with their timestamps. */
export interface Transport {
  /** The clock that timestamps received bytes. */
  readonly timestampSource: "event_loop" | "kernel";
  /** How long a caller may send consecutive requests before it must yield to the event loop. */
  readonly maxBurstMs: number;
  /** How many event loop delays lie between a send timestamp and the first token's timestamp. */
  readonly eventLoopWaitCount: number;
  /**
   * Connections are reused only while this is true. Some servers announce keep-alive and then close,
   * so it is false until a connection has stayed open after a response.
   */
  isKeepAliveConfirmed: boolean;
  /** Whether the transport may send `GET /v1/models` to complete the setup of a connection. */
  allowsProbes: boolean;
  /** The clock that paces this transport's sends. */
  createClock(): Clock;
  /** Copies `body`. Called before the request is due, so that the copy is not timed. */
  encodeRequest(body: Uint8Array, headers?: HeaderMap): EncodedRequest;
  /**
   * Returns a function that cancels the request and closes its connection; `listener` is not called
   * afterwards. That function may be called from within `listener`, and does nothing after `onEnd`.
   */
  sendRequest(request: EncodedRequest, listener: ResponseListener): () => void;
  /** Opens connections until `count` are idle, one fails to open, or a timeout expires. */
  reserveConnections(count: number): Promise<void>;
  /** Closes every connection. */
  close(): void;
}

export type HeaderMap = Record<string, string>;

/** Creates a transport that posts to `url`. It opens no connection until it is used. */
export type TransportFactory = (url: string, headers: HeaderMap) => Transport;

export function createRequestHeaders(overrides: HeaderMap): HeaderMap {
  return {
    "content-type": "application/json",
    "accept": "text/event-stream",
    "user-agent": "runbind",
    ...overrides,
    // A compressor buffers its input, which would delay events.
    "accept-encoding": "identity",
  };
}

/** The host of `url`, without the brackets of an IPv6 address. */
export function getHostname({ hostname }: URL): string {
  return hostname.replace(/^\[|\]$/g, "");
}

export const TRUNCATION_FAILURE: Failure = {
  outcome: "truncated",
  message: "the connection closed before the response was complete",
};

const OUT_OF_FILES = /EMFILE|ENFILE|too many open files/i;
const OUT_OF_PORTS = /EADDRNOTAVAIL|EADDRINUSE|assign requested address|address already in use/i;

/** Classifies an error before the first response byte. A local resource limit is a `client_error`. */
export function createConnectFailure(error: unknown): Failure {
  const { message: outerMessage = String(error), cause, name } = error as Error;
  const message = (cause instanceof Error ? cause.message : outerMessage)
    .replace(/^error sending request .*?client error \(\w+\): /, "");
  const clientMessage = OUT_OF_FILES.test(message)
    ? "the client ran out of file descriptors; raise its limit (ulimit -n)"
    : OUT_OF_PORTS.test(message)
    ? "the client ran out of local ports"
    : name === "NotCapable" && message;
  if (clientMessage) return { outcome: "client_error", message: clientMessage };
  return { outcome: "connect_error", message };
}
