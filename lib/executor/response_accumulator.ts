import type {
  FinishStatus,
  OutputKind,
  ResponseSink,
  TokenUsage,
  ToolCall,
} from "../protocols/protocol.ts";
import type { ResponseMetadata } from "../protocols/response_metadata.ts";
import type { Failure } from "../transports/transport.ts";
import type { CodeScanner } from "./code_scanner.ts";
import { OutputEvents } from "./output_events.ts";

const MIB = 1024 * 1024;
/** Used for the size limits if the request has no output token limit. */
const DEFAULT_TOKEN_LIMIT = 262_144;

/** The timing, usage and status of one response, independent of its protocol. */
export class ResponseAccumulator implements ResponseSink, TokenUsage {
  readonly output: OutputEvents = new OutputEvents();
  /** The first output event that is not reasoning: its index, or -1, and its time, or NaN. */
  answerIndex = -1;
  answerAt = NaN;
  /** If above 1, the events of the choices are interleaved. */
  choiceCount = 1;
  itemCount: number | null = null;
  finishAt = NaN;
  finishReason: string | null = null;
  finishStatus: FinishStatus | null = null;
  hasTerminalEvent = false;
  error: Failure | null = null;
  inputTokens: number | null = null;
  outputTokens: number | null = null;
  reasoningTokens: number | null = null;
  cachedTokens: number | null = null;
  readonly metadata: ResponseMetadata = {};
  /** Usage arrived with or after the finish reason. */
  hasFinalUsage = false;
  /** Empty unless `retainsText`. */
  readonly texts: Record<OutputKind, string> = { reasoning: "", text: "", tool_call: "" };
  /** Only with the output check. */
  codeScanner: CodeScanner | undefined;
  #toolCalls: Map<string | number, ToolCall> | undefined;
  /** The length of the retained call ids and keys, which are not part of any output event. */
  #toolCallIdLength = 0;
  readonly #tokenLimit: number;

  /** The request's output `tokenLimit` scales the size limits. */
  constructor(readonly retainsText: boolean, tokenLimit: number | null) {
    this.#tokenLimit = tokenLimit ?? DEFAULT_TOKEN_LIMIT;
  }

  get hasEnded(): boolean {
    return this.hasTerminalEvent || this.error !== null;
  }

  /** The time of the last output event or of the finish reason, whichever is later. */
  get endAt(): number {
    return this.finishAt > (this.output.lastAt || 0) ? this.finishAt : this.output.lastAt;
  }

  onOutput(kind: OutputKind, timeMs: number, bytes: Uint8Array, start: number, end: number): void {
    if (this.answerIndex < 0 && kind !== "reasoning") {
      this.answerIndex = this.output.tokenEstimates.length;
      this.answerAt = timeMs;
    }
    this.output.addEvent(bytes, start, end, timeMs);
    this.codeScanner?.scanBytes(bytes, start, end);
  }

  onText(kind: OutputKind, text: string): void {
    this.texts[kind] += text;
  }

  onToolCall(key: string | number, fragment: ToolCall): void {
    const call = (this.#toolCalls ??= new Map()).getOrInsertComputed(key, () => {
      this.#toolCallIdLength += String(key).length;
      return { id: "", name: "", arguments: "" };
    });
    if (!call.id) this.#toolCallIdLength += (call.id = fragment.id).length;
    call.name ||= fragment.name;
    call.arguments += fragment.arguments;
  }

  /** Empty unless `retainsText`. */
  getToolCalls(): ToolCall[] {
    return [...this.#toolCalls?.values() ?? []];
  }

  onEmptyOutput(): void {
    if (this.finishReason !== null) return;
    this.output.totalTextlessCount++;
    if (this.output.firstAt >= 0) this.output.textlessCount++;
  }

  onChoice(index: number): void {
    this.choiceCount = Math.max(this.choiceCount, index + 1);
  }

  onItems(count: number): void {
    this.itemCount = count;
  }

  onUsage({ inputTokens, outputTokens, reasoningTokens, cachedTokens }: Partial<TokenUsage>): void {
    if (inputTokens !== undefined) this.inputTokens = inputTokens;
    if (reasoningTokens !== undefined) this.reasoningTokens = reasoningTokens;
    if (cachedTokens !== undefined) this.cachedTokens = cachedTokens;
    if (outputTokens === undefined) return;
    this.outputTokens = outputTokens;
    this.hasFinalUsage = this.finishReason !== null;
  }

  onMetadata({ requestId, queueMs, prefillMs }: ResponseMetadata): void {
    const { metadata } = this;
    metadata.requestId ||= requestId;
    metadata.queueMs = queueMs ?? metadata.queueMs;
    metadata.prefillMs = prefillMs ?? metadata.prefillMs;
  }

  onFinish(timeMs: number, reason: string, status: FinishStatus): void {
    if (status === "failure") this.onError(`the finish reason is "${reason}"`);
    else if (status === "unknown") this.onError("an unknown finish reason", reason);
    else if (this.finishReason !== null) return;
    this.finishReason = reason;
    this.finishStatus = status;
    this.finishAt = timeMs;
  }

  onError(message: string, engineText?: string): void {
    this.error ??= { outcome: "stream_error", message, engineText };
  }

  onEnd(): void {
    this.hasTerminalEvent = true;
  }

  /** Fails the response if its output, or its body of `bodyByteCount` bytes, exceeds a limit. */
  checkSizeLimits(bodyByteCount: number): void {
    this.#checkLimit(this.output.gapsMs.length, 65_536, 4, "output events");
    this.#checkLimit(this.output.textBytes + this.#toolCallIdLength, MIB, 32, "bytes of text");
    this.#checkLimit(this.#toolCalls?.size ?? 0, 1024, 1, "tool calls");
    this.#checkLimit(bodyByteCount, 64 * MIB, 4096, "bytes");
  }

  #checkLimit(value: number, base: number, perToken: number, unit: string): void {
    const limit = base + perToken * this.#tokenLimit;
    if (value > limit) this.onError(`the response exceeded the limit of ${limit} ${unit}`);
  }
}
