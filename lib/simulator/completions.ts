import * as v from "valibot";
import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { generateRandomHex } from "../util/random.ts";
import { DEFAULT_VOCABULARY } from "../plan/vocabulary.ts";
import { getObject } from "../protocols/event_fields.ts";
import { REPLAY_ANNOTATION } from "../protocols/openai_protocol.ts";
import {
  MESSAGES_FORMAT,
  type Reply,
  type ReplyFormat,
  RESPONSES_FORMAT,
} from "../executor/reply_formats.ts";
import { createMessagesCallFormat, createResponsesCallFormat } from "./tool_call_formats.ts";
import { listPromptTexts } from "./prompt_text.ts";
import type { Generation, SimulatedEngine } from "./simulated_engine.ts";
import { tokenizePrompt } from "./prefix_cache.ts";

const DEFAULT_OUTPUT_TOKENS = 16;

/** By replay key: the token ids that a trace recorded. */
export type RecordedTokenIds = Map<string, number[]>;

const TokenLimit = v.nullish(v.pipe(v.number(), v.integer(), v.minValue(1)));
const Messages = v.array(v.looseObject({}));
const CompletionRequest = v.object({
  model: v.string(),
  messages: v.optional(Messages),
  system: v.nullish(v.union([v.string(), Messages])),
  input: v.optional(v.union([v.string(), Messages])),
  instructions: v.nullish(v.string()),
  prompt: v.optional(v.string()),
  max_tokens: TokenLimit,
  max_completion_tokens: TokenLimit,
  max_output_tokens: TokenLimit,
  tools: v.nullish(v.array(v.unknown())),
  response_format: v.optional(v.unknown()),
  text: v.optional(v.unknown()),
  output_config: v.optional(v.unknown()),
  stream: v.nullish(v.boolean()),
  stream_options: v.nullish(v.object({ include_usage: v.nullish(v.boolean()) })),
  nvext: v.nullish(v.object({ annotations: v.nullish(v.array(v.unknown())) })),
});
type CompletionRequest = v.InferOutput<typeof CompletionRequest>;

function getFinishReason({ isComplete, toolName }: Reply): string {
  return !isComplete ? "length" : toolName ? "tool_calls" : "stop";
}

/** With `toolName`, `text` is part of a call's arguments, and the first token also names the call. */
function createChatMessage(text: string, tokenIndex?: number, toolName?: string): object {
  if (!toolName) return { content: text };
  if (tokenIndex === undefined) return {};
  const [id, type, name] = tokenIndex === 0 ? ["call_0", "function", toolName] : [];
  return { tool_calls: [{ index: 0, id, type, function: { name, arguments: text } }] };
}

/** Chat and completions differ only in their object types and in where the text is. */
function createOpenAiFormat(
  request: CompletionRequest,
  [chunkType, bodyType]: string[],
  wrapText: (text: string, isStreamed: boolean, tokenIndex?: number) => object,
): ReplyFormat {
  const created = Math.floor(Date.now() / 1000), { model } = request;
  const isStreamed = request.stream ?? false, object = isStreamed ? chunkType : bodyType;
  const createCompletion = (
    id: string,
    text: string,
    finish_reason: string | null,
    tokenIndex?: number,
  ) => {
    const choices = [{ index: 0, ...wrapText(text, isStreamed, tokenIndex), finish_reason }];
    return { id, created, model, object, choices };
  };
  const createUsage = ({ inputTokens, outputTokens, cachedTokens }: Reply) => ({
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
    prompt_tokens_details: { cached_tokens: cachedTokens },
  });
  const formatEvent = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  return {
    formatStart: () => [],
    formatToken: (id, text, tokenIndex) =>
      formatEvent(createCompletion(id, text, null, tokenIndex)),
    formatEnd(reply) {
      const finalChunk = createCompletion(reply.id, "", getFinishReason(reply));
      const usage = request.stream_options?.include_usage
        ? formatEvent({ ...finalChunk, choices: [], usage: createUsage(reply) })
        : "";
      return [formatEvent(finalChunk), usage, "data: [DONE]\n\n"];
    },
    createBody: (reply) => ({
      ...createCompletion(reply.id, reply.text, getFinishReason(reply), 0),
      usage: createUsage(reply),
    }),
  };
}

interface GenerationApi {
  /** The last is required. */
  promptFields: (keyof CompletionRequest)[];
  createFormat(request: CompletionRequest, toolName?: string): ReplyFormat;
}

const GENERATION_APIS = {
  chat: {
    promptFields: ["messages"],
    createFormat: (request, toolName) =>
      createOpenAiFormat(
        request,
        ["chat.completion.chunk", "chat.completion"],
        (text, isStreamed, tokenIndex) => {
          const delta = createChatMessage(text, tokenIndex, toolName);
          return isStreamed ? { delta } : { message: { role: "assistant", ...delta } };
        },
      ),
  },
  completions: {
    promptFields: ["prompt"],
    createFormat: (request) =>
      createOpenAiFormat(request, ["text_completion", "text_completion"], (text) => ({ text })),
  },
  responses: {
    promptFields: ["instructions", "input"],
    createFormat: (_, toolName) =>
      toolName ? createResponsesCallFormat(toolName) : RESPONSES_FORMAT,
  },
  messages: {
    promptFields: ["system", "messages"],
    createFormat: (_, toolName) => toolName ? createMessagesCallFormat(toolName) : MESSAGES_FORMAT,
  },
} satisfies Record<string, GenerationApi>;

export type GenerationApiName = keyof typeof GENERATION_APIS;

function throwInvalidRequest(message: string): never {
  throw createInputError("invalid_request", message);
}

/** Uses the first replay annotation, as Dynamo's mock engine does. */
function findRecordedIds(
  { nvext }: CompletionRequest,
  recorded?: RecordedTokenIds,
): number[] | undefined {
  const annotations = nvext?.annotations?.map(String);
  const annotation = annotations?.find((text) => text.startsWith(REPLAY_ANNOTATION));
  if (!recorded || !annotation) return undefined;
  return recorded.get(annotation.slice(REPLAY_ANNOTATION.length)) ??
    throwInvalidRequest(`the replay trace has no row for ${annotation}`);
}

/** Handles one text generation request, streamed or not. */
export function handleCompletion(
  engine: SimulatedEngine,
  body: unknown,
  api: GenerationApiName,
  recorded?: RecordedTokenIds,
): Response | Promise<Response> {
  const { success, output: request, issues } = v.safeParse(CompletionRequest, body);
  if (!success) throwInvalidRequest(`${v.getDotPath(issues[0]) ?? "the body"} is not valid`);
  const { model, context_length } = engine.settings;
  if (request.model !== model && !engine.settings.adapters.includes(request.model)) {
    throw createInputError("model_not_found", `the model ${request.model} does not exist`);
  }
  const { promptFields, createFormat }: GenerationApi = GENERATION_APIS[api];
  const requiredField = promptFields.at(-1)!;
  if (request[requiredField] === undefined) throwInvalidRequest(`${requiredField} is required`);
  const promptText = listPromptTexts(promptFields.map((field) => request[field])).join(" ");
  const prompt = tokenizePrompt(promptText);
  const ids = findRecordedIds(request, recorded);
  const limit = request.max_completion_tokens ?? request.max_tokens ?? request.max_output_tokens;
  const maxTokens = ids ? Math.min(ids.length, limit ?? Infinity) : limit ?? DEFAULT_OUTPUT_TOKENS;
  const totalTokens = prompt.tokenCount + maxTokens;
  if (totalTokens > context_length) {
    const message = `${totalTokens} tokens exceed the context length of ${context_length}`;
    throw createInputError("context_length_exceeded", message);
  }

  const getFillerText = (index: number): string => {
    const wordIndex = (prompt.tokenCount + index * 7) % DEFAULT_VOCABULARY.length;
    return ` ${ids?.[index] ?? DEFAULT_VOCABULARY[wordIndex]}`;
  };
  const { tokenCount: outputTokens, getTokenText, ...ending } = engine.outputModel.createOutput({
    promptText,
    hasTools: Boolean(request.tools?.length),
    hasJsonFormat: Boolean(
      request.response_format ?? getObject(request.text ?? request.output_config).format,
    ),
    load: engine.runningCount + engine.queueLength + 1,
  }, { tokenCount: maxTokens, getTokenText: getFillerText });
  const format = createFormat(request, ending.toolName), id = `sim-${generateRandomHex(8)}`;
  const createReply = (cachedTokens: number): Reply => {
    const text = Array.from({ length: outputTokens }, (_, index) => getTokenText(index)).join("");
    return {
      id,
      model,
      text,
      inputTokens: prompt.tokenCount,
      cachedTokens,
      outputTokens,
      ...ending,
    };
  };

  if (!request.stream) {
    return new Promise<number>((onComplete) => {
      engine.submitGeneration({ prompt, outputTokens, onComplete });
    }).then((cachedTokens) => Response.json(format.createBody(createReply(cachedTokens))));
  }
  let controller: ReadableStreamDefaultController;
  const generation: Generation = {
    prompt,
    outputTokens,
    onToken(index) {
      controller.enqueue(encodeUtf8(format.formatToken(id, getTokenText(index), index)));
    },
    onComplete(cachedTokens) {
      controller.enqueue(encodeUtf8(format.formatEnd(createReply(cachedTokens)).join("")));
      controller.close();
    },
  };
  engine.submitGeneration(generation);
  const stream = new ReadableStream({
    start(streamController) {
      controller = streamController;
      for (const event of format.formatStart({ id, model })) controller.enqueue(encodeUtf8(event));
    },
    cancel: () => void (generation.isCancelled = true),
  });
  const headers = { "content-type": "text/event-stream", "cache-control": "no-transform" };
  return new Response(stream, { headers });
}
