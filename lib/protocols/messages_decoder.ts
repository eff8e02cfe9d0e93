import type { JsonObject } from "../util/json.ts";
import { getObject, getString, listObjects, parseTokenCount } from "./event_fields.ts";
import type { FinishStatus, OutputKind } from "./protocol.ts";
import { parseBodyMetadata } from "./response_metadata.ts";
import { SseDecoder } from "./sse_decoder.ts";

/** By delta type: its kind of output, and the field that holds it. */
const DELTA_TYPES = new Map<unknown, [OutputKind, string]>([
  ["text_delta", ["text", "text"]],
  ["thinking_delta", ["reasoning", "thinking"]],
  ["input_json_delta", ["tool_call", "partial_json"]],
]);

const STOP_REASONS = new Map<string, FinishStatus>([
  ["end_turn", "stop"],
  ["stop_sequence", "stop"],
  ["tool_use", "stop"],
  ["pause_turn", "stop"],
  ["max_tokens", "token_limit"],
  ["model_context_window_exceeded", "token_limit"],
  ["refusal", "failure"],
  ["schema_enforcement_failed", "failure"],
]);

/** Decodes a Messages stream, or a whole message object. */
export class MessagesDecoder extends SseDecoder {
  /** The three parts of the prompt. Counts are cumulative, so a later one replaces an earlier. */
  #uncachedTokens: number | null = null;
  #cacheReadTokens: number | null = null;
  #cacheCreationTokens: number | null = null;

  protected decodeEvent(name: string, data: string): string | undefined {
    if (name === "content_block_stop" || data.startsWith("[DONE]")) return;
    const event = this.parseEvent(name, data);
    if (!event) return;
    const { type = name, index } = event, delta = getObject(event.delta);
    if (type === "error" || event.error) return this.emitError(data);
    if (type === "content_block_delta") return this.#decodeDelta(delta, Number(index) || 0);
    if (type === "content_block_start") {
      this.#decodeBlock(getObject(event.content_block), Number(index) || 0, false);
    } else if (type === "message_start") {
      this.sink.onMetadata(parseBodyMetadata(getObject(event.message)));
      this.#decodeInputUsage(getObject(event.message).usage);
    } else if (type === "message_delta") this.#decodeStop(delta.stop_reason, event.usage);
    else if (type === "message_stop") this.sink.onEnd();
  }

  protected decodeBody(body: JsonObject): void {
    if (body.type === "error" || body.error) return void this.emitError(JSON.stringify(body));
    if (!Array.isArray(body.content)) return this.sink.onError("the response has no content list");
    listObjects(body.content).forEach((block, index) => this.#decodeBlock(block, index, true));
    this.#decodeStop(body.stop_reason, body.usage);
    this.sink.onEnd();
  }

  #decodeDelta(delta: JsonObject, index: number): string | undefined {
    if (!DELTA_TYPES.has(delta.type)) return;
    const [kind, field] = DELTA_TYPES.get(delta.type)!, text = delta[field];
    if (typeof text !== "string") return void this.sink.onError(`a ${delta.type} has no ${field}`);
    // Each tool call starts with an empty delta, which is not a token.
    if (text === "") return kind === "tool_call" ? undefined : void this.sink.onEmptyOutput();
    this.emitText(kind, text);
    if (kind === "tool_call" && this.sink.retainsText) {
      this.sink.onToolCall(index, { id: "", name: "", arguments: text });
    }
    return field;
  }

  /** In a stream, a tool's `input` is `{}` until its deltas arrive. */
  #decodeBlock(block: JsonObject, index: number, isComplete: boolean): void {
    this.emitText("reasoning", getString(block.thinking));
    this.emitText("text", getString(block.text));
    if (!getString(block.type).endsWith("tool_use")) return;
    const name = getString(block.name), input = JSON.stringify(block.input ?? {});
    const argumentText = isComplete || input !== "{}" ? input : "";
    this.emitText("tool_call", name + argumentText);
    if (!this.sink.retainsText) return;
    this.sink.onToolCall(index, { id: getString(block.id), name, arguments: argumentText });
  }

  #decodeStop(reason: unknown, usage: unknown): void {
    if (reason && typeof reason === "string") {
      this.sink.onFinish(this.timeMs, reason, STOP_REASONS.get(reason) ?? "unknown");
    }
    this.#decodeInputUsage(usage);
    const { output_tokens, output_tokens_details } = getObject(usage);
    this.sink.onUsage({
      outputTokens: parseTokenCount(output_tokens) ?? undefined,
      reasoningTokens: parseTokenCount(getObject(output_tokens_details).thinking_tokens) ??
        undefined,
    });
  }

  /** Ignores `output_tokens`, which is a placeholder in `message_start`. */
  #decodeInputUsage(usage: unknown): void {
    const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens } = getObject(usage);
    const uncached = this.#uncachedTokens = parseTokenCount(input_tokens) ?? this.#uncachedTokens;
    this.#cacheReadTokens = parseTokenCount(cache_read_input_tokens) ?? this.#cacheReadTokens;
    this.#cacheCreationTokens = parseTokenCount(cache_creation_input_tokens) ??
      this.#cacheCreationTokens;
    const cacheTokens = (this.#cacheReadTokens ?? 0) + (this.#cacheCreationTokens ?? 0);
    this.sink.onUsage({
      inputTokens: uncached === null ? null : uncached + cacheTokens || null,
      cachedTokens: this.#cacheReadTokens,
    });
  }
}
