import type { Advice } from "../util/advice.ts";
import type { Bytes } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";
import type { AudioClip } from "../schema/audio_clip.ts";
import type { Workload } from "../schema/manifest.ts";
import type { Prompt } from "../schema/trace_row.ts";
import type { ResponseMetadata } from "./response_metadata.ts";

/** An inference API: encodes requests and decodes responses, and does no I/O and no timing. */
export interface Protocol {
  name: Workload["api"];
  /** Appended to the engine's base URL. */
  path: string;
  capabilities: { streaming: boolean; outputTokens: boolean };
  /** Only if a request holds several rows. With `hasQuery`, a query accompanies them. */
  batch?: { defaultSize: number; hasQuery: boolean };
  /** The same API with `stream: false`, if it can do both. */
  nonStreaming?: Protocol;
  /** Whether a synthetic prompt may have images. */
  acceptsImages?: boolean;
  /**
   * For an API that translates chat requests: names each of a recorded request's `fields` that is
   * omitted, and throws `untranslatable` for a part of the prompt that it cannot express.
   */
  findOmittedFields?: (fields: JsonObject, onField: (name: string) => void) => void;
  /** The lowest token limit that the API accepts; 1 if absent. */
  minOutputTokens?: number;
  /** The API's own names of the prompt and the output limit, which `extra` must not change. */
  reservedFields?: string[];
  /** Lower-case headers that the API requires, with its authorization if `apiKey` is set. */
  createHeaders(apiKey?: string): Record<string, string>;
  /** Whether a trace row's prompt can be sent through this API. */
  acceptsPrompt(prompt: Prompt): boolean;
  /**
   * Must be deterministic, since preflight hashes the result. The text of a synthetic prompt must
   * appear once, inside a JSON string: `BodyBuilder` splits the body there to make a byte template.
   */
  encodeRequest(request: ApiRequest, history: HistoryTurn[], options: EncodeOptions): EncodedBody;
  /** `request` with `text` as its prompt, so that a rejected field is found before the run. */
  encodeWarmUpRequest(request: ApiRequest, text: string, options: EncodeOptions): Bytes;
  /** What the tokenizer counts for `texts`, which alternate between user and assistant. */
  createTokenizerInput(texts: string[]): JsonObject;
  /** Whether the request `fields` specify several outputs, each with its own finish reason. */
  hasMultipleChoices(fields: JsonObject): boolean;
  /** The setting to change if an engine rejects a request with the error `message`. */
  getRejectionAdvice(message: string): Advice | undefined;
  createDecoder(sink: ResponseSink): ResponseDecoder;
}

export interface ApiRequest {
  /** `images` are PNG files in base64. Like `text`, each must appear once, after the text. */
  prompt:
    | { kind: "synthetic"; text: string; images?: string[] }
    | Exclude<Prompt, { kind: "lengths" }>;
  output_tokens: number | null;
  /** The trace row's request fields, which override all others. */
  extra?: JsonObject;
  replay_key?: string;
  /** For a batched API: all rows of the request, of which `prompt` is the first. */
  batch?: { rows: ApiRequest[]; query?: string };
  /** For transcription. The salt depends on `index`, since a clip may be sent several times. */
  audio?: { clip: AudioClip; index: number };
}

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text. */
  arguments: string;
}

/** An earlier turn of a session, with the engine's reply. */
export interface HistoryTurn {
  prompt: ApiRequest["prompt"];
  reply: string;
  toolCalls?: ToolCall[];
}

export interface EncodeOptions extends Pick<Workload, "extra" | "ignore_eos" | "max_tokens_field"> {
  model: string;
  /** Text to prepend to a recorded prompt; absent if prompts are sent verbatim. */
  salt?: { text: string; tokenCount: number };
}

export interface EncodedBody {
  bytes: Bytes;
  saltTokenCount: number;
  /** The limit that the body states, after overrides. */
  outputTokenLimit: number | null;
  /** For a batched API: the items in the body, and the number of results that it requests. */
  items?: { sentCount: number; expectedCount: number };
}

export type OutputKind = "text" | "reasoning" | "tool_call";

/** `failure` is a documented reason; an `unknown` one is arbitrary text that may quote a prompt. */
export type FinishStatus = "stop" | "token_limit" | "failure" | "unknown";

/** A count is null if the engine's value is missing or invalid. */
export interface TokenUsage {
  inputTokens: number | null;
  /** Includes `reasoningTokens`. */
  outputTokens: number | null;
  reasoningTokens: number | null;
  cachedTokens: number | null;
}

/** Receives one decoded response. Timing, size limits and validation are implemented behind it. */
export interface ResponseSink {
  /** Whether the decoder must call `onText` and `onToolCall`. */
  readonly retainsText: boolean;
  /** True after `onEnd` or a failure; the decoder then ignores further events. */
  readonly hasEnded: boolean;
  /** Called once for each event with output. `bytes[start..end)` is its text, valid in the call. */
  onOutput(kind: OutputKind, timeMs: number, bytes: Uint8Array, start: number, end: number): void;
  onText(kind: OutputKind, text: string): void;
  /** A fragment of the call that `key` identifies. Its text is also passed to `onOutput`. */
  onToolCall(key: string | number, fragment: ToolCall): void;
  /** An event for a token that has no text. */
  onEmptyOutput(): void;
  /** The event belongs to the output with this 0-based `index`. */
  onChoice(index: number): void;
  /** The valid results in the response of an API that has no output tokens. */
  onItems(count: number): void;
  /** Overwrites the counts that are present in `usage`. */
  onUsage(usage: Partial<TokenUsage>): void;
  /** Keeps the first id and the last value of each time. */
  onMetadata(metadata: ResponseMetadata): void;
  onFinish(timeMs: number, reason: string, status: FinishStatus): void;
  /** `engineText` is kept apart from `message` because it may quote a prompt or a credential. */
  onError(message: string, engineText?: string): void;
  /** The protocol's terminal event. */
  onEnd(): void;
}

/** Decodes one response body, split at arbitrary offsets. */
export interface ResponseDecoder {
  /** The events decoded so far; 0 means that the body is not in the protocol's framing. */
  readonly eventCount: number;
  /** Whether the last pushed byte completed an output event. */
  readonly endsWithOutput?: boolean;
  /** `bytes` is valid only during the call. */
  push(bytes: Uint8Array, start: number, end: number, timeMs: number): void;
  /** Called after the last `push`, for a decoder that needs the whole body. */
  flush?(timeMs: number): void;
}
