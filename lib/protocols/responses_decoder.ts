import type { JsonObject } from "../util/json.ts";
import { getObject, getString, listObjects, parseTokenCount } from "./event_fields.ts";
import type { OutputKind } from "./protocol.ts";
import { parseBodyMetadata } from "./response_metadata.ts";
import { SseDecoder } from "./sse_decoder.ts";

/** By event type: the kind of output in its `delta`. */
const DELTA_KINDS = new Map<unknown, OutputKind>([
  ["response.output_text.delta", "text"],
  ["response.refusal.delta", "text"],
  ["response.reasoning_text.delta", "reasoning"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.function_call_arguments.delta", "tool_call"],
  ["response.custom_tool_call_input.delta", "tool_call"],
  ["response.mcp_call_arguments.delta", "tool_call"],
]);

/** Large events that have no output or repeat it, and are therefore not parsed. */
const IGNORED_EVENT = /^response\.(created|in_progress|content_part\.\w+|output_text\.done)$/;
const TERMINAL_EVENT = /^response\.(completed|incomplete|failed)$/;
const CALL_ITEM = /^(function|custom_tool|mcp)_call$/;

function getCallArguments(item: JsonObject): string {
  return getString(item.arguments ?? item.input);
}

/** Decodes a Responses stream, or a whole response object. */
export class ResponsesDecoder extends SseDecoder {
  #hasOutput = false;
  /** The key of the latest call, for engines that send no `output_index`. */
  #callKey = -1;
  /** The calls whose arguments have not begun. Some engines send them only in the final item. */
  #emptyCallKeys: Set<number> | undefined;

  protected decodeEvent(name: string, data: string): string | undefined {
    if (IGNORED_EVENT.test(name) || data.startsWith("[DONE]")) return;
    if (name === "response.output_item.added" && !data.includes('_call"')) return;
    if (name === "response.output_item.done" && !this.#emptyCallKeys?.size) return;
    const event = this.parseEvent(name, data);
    if (!event) return;
    const { type = name, output_index, delta } = event;
    if (type === "error" || event.error) return this.emitError(data);
    const kind = DELTA_KINDS.get(type);
    const callKey = typeof output_index === "number" ? output_index : this.#callKey;
    if (kind) {
      if (typeof delta !== "string") return void this.sink.onError(`a ${type} event has no delta`);
      if (delta === "") return void this.sink.onEmptyOutput();
      if (kind === "tool_call") this.#emitCall(callKey, {}, delta);
      else this.#emitText(kind, delta);
      return "delta";
    }
    const item = getObject(event.item);
    if (type === "response.output_item.added" && CALL_ITEM.test(getString(item.type))) {
      this.#callKey = typeof output_index === "number" ? output_index : this.#callKey + 1;
      (this.#emptyCallKeys ??= new Set()).add(this.#callKey);
      this.#emitCall(this.#callKey, item, getCallArguments(item));
    } else if (type === "response.output_item.done" && this.#emptyCallKeys?.delete(callKey)) {
      this.#emitCall(callKey, {}, getCallArguments(item));
    } else if (TERMINAL_EVENT.test(getString(type))) {
      const response = getObject(event.response);
      // llama.cpp puts its timings beside the response.
      this.sink.onMetadata(parseBodyMetadata({ timings: event.timings, ...response }));
      // An engine may send `response.completed` for a response whose status is `incomplete`.
      const status = type === "response.completed" && response.status !== "in_progress"
        ? response.status ?? "completed"
        : getString(type).slice("response.".length);
      this.decodeBody({ ...response, status });
    }
  }

  protected decodeBody({ status, error, incomplete_details, output, usage }: JsonObject): void {
    const { sink } = this;
    if (error || status === "failed") {
      return void this.emitError(JSON.stringify({ error: error ?? "the status is failed" }));
    }
    if (typeof status !== "string") return sink.onError("the response has no status");
    if (!this.#hasOutput) listObjects(output).forEach((item, key) => this.#decodeItem(item, key));
    const reason = status === "incomplete" && getString(getObject(incomplete_details).reason) ||
      status;
    const isFailure = /^(content_filter|cancelled|incomplete|in_progress|queued)$/.test(reason);
    sink.onFinish(
      this.timeMs,
      reason,
      reason === "completed"
        ? "stop"
        : /^max_(output_)?tokens$/.test(reason)
        ? "token_limit"
        : isFailure
        ? "failure"
        : "unknown",
    );
    const counts = getObject(usage);
    sink.onUsage({
      inputTokens: parseTokenCount(counts.input_tokens) || null,
      outputTokens: parseTokenCount(counts.output_tokens),
      reasoningTokens: parseTokenCount(getObject(counts.output_tokens_details).reasoning_tokens),
      cachedTokens: parseTokenCount(getObject(counts.input_tokens_details).cached_tokens),
    });
    sink.onEnd();
  }

  #decodeItem(item: JsonObject, key: number): void {
    if (CALL_ITEM.test(getString(item.type))) {
      return this.#emitCall(key, item, getCallArguments(item));
    }
    const parts = [...listObjects(item.summary), ...listObjects(item.content)];
    const text = parts.map((part) => getString(part.text ?? part.refusal)).join("");
    this.#emitText(item.type === "reasoning" ? "reasoning" : "text", text);
  }

  #emitText(kind: OutputKind, text: string): void {
    this.#hasOutput ||= text !== "";
    this.emitText(kind, text);
  }

  #emitCall(key: number, item: JsonObject, argumentText: string): void {
    const name = getString(item.name);
    if (argumentText) this.#emptyCallKeys?.delete(key);
    this.#emitText("tool_call", name + argumentText);
    if (!this.sink.retainsText) return;
    this.sink.onToolCall(key, { id: getString(item.call_id), name, arguments: argumentText });
  }
}
