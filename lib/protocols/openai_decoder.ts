import { isObject, type JsonObject } from "../util/json.ts";
import { getObject, getString, listObjects, parseTokenCount } from "./event_fields.ts";
import type { FinishStatus, ResponseDecoder } from "./protocol.ts";
import { parseBodyMetadata } from "./response_metadata.ts";
import { SseDecoder } from "./sse_decoder.ts";

// The fields of a chat or completions chunk. An engine may send another type in any of them.
interface Chunk {
  error?: unknown;
  object?: unknown;
  choices?: { index?: unknown; text?: unknown; finish_reason?: unknown; delta?: Delta }[];
  usage?: Usage;
  metrics?: unknown;
  timings?: { cache_n?: unknown };
  x_groq?: { error?: unknown; usage?: Usage };
}

interface Delta extends Record<string, unknown> {
  tool_calls?: { function?: Record<string, unknown> }[];
  function_call?: Record<string, unknown>;
}

interface Usage extends Record<string, unknown> {
  prompt_tokens_details?: { cached_tokens?: unknown };
  completion_tokens_details?: { reasoning_tokens?: unknown };
}

const SUCCESS_REASON =
  /^(stop(_sequence)?|(model_)?length|max_tokens|eos(_token)?|end_turn|complete|tool_(calls?|use)|function_call)$/i;
const FAILURE_REASON =
  /^(abort(ed)?|error|cancell?ed|timeout|content_filter|insufficient_system_resource|repetition|refusal|safety)$/i;

function getFinishStatus(reason: string): FinishStatus {
  if (SUCCESS_REASON.test(reason)) return reason === "length" ? "token_limit" : "stop";
  return FAILURE_REASON.test(reason) ? "failure" : "unknown";
}

/** The `text` or `thinking` parts of list-valued content. String content counts as `text`. */
function joinContent(content: unknown, field: "text" | "thinking" = "text"): string {
  if (!Array.isArray(content)) return field === "text" ? getString(content) : "";
  return content.map((part) => joinContent(isObject(part) ? part[field] : field === "text" && part))
    .join("");
}

/** The names and arguments of a delta's tool calls. */
function joinToolCalls({ tool_calls, function_call }: Delta): string {
  if (!tool_calls && !function_call) return "";
  const calls = Array.isArray(tool_calls) ? tool_calls.map((call) => call?.function) : [];
  return [...calls, function_call].map((call) => getString(call?.name) + getString(call?.arguments))
    .join("");
}

/** Decodes chat and completions streams, including the variations of compatible engines. */
export class OpenAiDecoder extends SseDecoder implements ResponseDecoder {
  #toolCallKey: string | number = "";

  protected decodeEvent(type: string, data: string): string | undefined {
    if (data.startsWith("[DONE]")) return void this.sink.onEnd();
    if (data === "") return;
    let chunk: Chunk | null;
    try {
      chunk = JSON.parse(data);
    } catch {
      // A named event, such as `ping`, may carry any data.
      if (type === "message") this.sink.onError("an event is not JSON", data);
      return;
    }
    if (!chunk) return;
    const isError = chunk.error || chunk.x_groq?.error || chunk.object === "error";
    if (this.eventCount <= 2 || chunk.usage || chunk.timings || chunk.x_groq || chunk.metrics) {
      this.sink.onMetadata(parseBodyMetadata(chunk as JsonObject));
    }
    return isError ? this.emitError(data) : this.#decodeChunk(chunk);
  }

  /** A whole completion has the fields of a chunk, with `message` in place of `delta`. */
  protected decodeBody(body: JsonObject): void {
    const [choice] = listObjects(body.choices);
    if (!isObject(choice?.message) && typeof choice?.text !== "string") {
      return this.sink.onError("the response has no choice with a message or a text");
    }
    const { reasoning_content, reasoning, tool_calls, ...message } = getObject(choice.message);
    this.emitText("reasoning", joinContent(reasoning_content || reasoning));
    const calls = listObjects(tool_calls).map((call, index) => ({ ...call, index }));
    const delta = { ...message, tool_calls: calls } as Delta;
    this.#decodeChunk({ ...body, choices: [{ ...choice, delta }] });
  }

  #decodeChunk({ choices, x_groq, usage = x_groq?.usage, timings }: Chunk): string | undefined {
    const { sink } = this;
    const choice = choices?.[0];
    if (choice?.index) sink.onChoice(Number(choice.index) || 0);
    const delta = choice?.delta ?? {};
    const content = delta.content ?? choice?.text;
    const text = joinContent(content) || joinContent(delta.refusal);
    const reasoning = joinContent(delta.reasoning_content || delta.reasoning) ||
      joinContent(content, "thinking");
    const calls = joinToolCalls(delta);
    const reason = choice?.finish_reason;
    if (text || reasoning || calls) {
      this.emitOutput(text ? "text" : calls ? "tool_call" : "reasoning", reasoning + text + calls);
    } else if (content === "" && !reason) sink.onEmptyOutput();
    if (sink.retainsText) {
      sink.onText("text", text);
      sink.onText("reasoning", reasoning);
      sink.onText("tool_call", calls);
      if (delta.tool_calls) this.#decodeToolCalls(delta.tool_calls);
    }
    if (reason && typeof reason === "string") {
      sink.onFinish(this.timeMs, reason, getFinishStatus(reason));
    }
    if (usage) this.#decodeUsage(usage);
    if (timings) sink.onUsage({ cachedTokens: parseTokenCount(timings.cache_n) ?? undefined });

    if (reason || usage || timings || calls || !text === !reasoning) return;
    if (text && text === content) return delta.content ? "content" : "text";
    return ["reasoning_content", "reasoning"].find((key) => reasoning && delta[key] === reasoning);
  }

  #decodeToolCalls(fragments: unknown): void {
    for (const { index, id, function: call } of [fragments].flat().filter(isObject)) {
      // Without an index, a new id starts a call and any other fragment continues the last one.
      const key = typeof index === "number" ? index : getString(index ?? id) || this.#toolCallKey;
      const part = isObject(call) ? call : {};
      const texts = { name: getString(part.name), arguments: getString(part.arguments) };
      this.sink.onToolCall(this.#toolCallKey = key, { id: getString(id), ...texts });
    }
  }

  #decodeUsage(usage: Usage): void {
    const cachedTokens = parseTokenCount(
      usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens ??
        usage.cache_read_input_tokens,
    ) ?? undefined;
    // Some engines send zero counts in every event but the last.
    if (!usage.prompt_tokens && !usage.completion_tokens) {
      return this.sink.onUsage({ cachedTokens });
    }
    const inputTokens = parseTokenCount(usage.prompt_tokens) || null;
    const reasoningTokens = parseTokenCount(
      usage.completion_tokens_details?.reasoning_tokens ?? usage.reasoning_tokens,
    );
    let outputTokens = parseTokenCount(usage.completion_tokens);
    if (outputTokens !== null && reasoningTokens) {
      // xAI excludes reasoning from `completion_tokens`; other engines include it.
      const excludesReasoning = reasoningTokens > outputTokens ||
        usage.total_tokens === (inputTokens ?? 0) + outputTokens + reasoningTokens;
      if (excludesReasoning) outputTokens += reasoningTokens;
    }
    this.sink.onUsage({ inputTokens, outputTokens, reasoningTokens, cachedTokens });
  }
}
