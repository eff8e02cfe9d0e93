import type { Advice } from "../util/advice.ts";
import { createInputError } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { createBearerHeaders } from "./bearer_headers.ts";
import { BodyDecoder } from "./body_decoder.ts";
import { getObject, parseTokenCount } from "./event_fields.ts";
import { OpenAiDecoder } from "./openai_decoder.ts";
import { prependSalt } from "./openai_salt.ts";
import type { ApiRequest, EncodeOptions, HistoryTurn, Protocol, ResponseSink } from "./protocol.ts";
import type { SseDecoder } from "./sse_decoder.ts";
import { type FieldTranslator, translateFields } from "./translation.ts";

/** Prefix of the `nvext.annotations` entry that selects a row's recorded output tokens. */
export const REPLAY_ANNOTATION = "output_replay_id:";

const PNG_URL_PREFIX = "data:image/png;base64,";

/** An engine's error message, and the workload field and value that avoid it. */
const REJECTIONS: [RegExp, string, Advice["value"]][] = [
  [/ignore_eos|min_tokens/, "ignore_eos", false],
  [/max_completion_tokens/, "max_tokens_field", "max_completion_tokens"],
  [/chat.template/i, "api", "completions"],
];

/** The parts in which the text generation APIs differ. */
export interface OpenAiVariant
  extends
    Pick<Protocol, "name" | "path" | "acceptsPrompt" | "acceptsImages" | "createTokenizerInput"> {
  headers?: Record<string, string>;
  reservedFields?: Protocol["reservedFields"];
  /** For an API whose request is a translation of a chat request. */
  translators?: Record<string, FieldTranslator>;
  /** The fields that hold the prompt in a payload that was recorded from such an API. */
  nativePromptFields?: string[];
  /** The lowest token limit that the API's vendor accepts. */
  minOutputTokens?: number;
  createEventDecoder?(sink: ResponseSink): SseDecoder;
  /** `texts` alternate between user and assistant. */
  createPromptFields(texts: string[], history?: HistoryTurn[]): JsonObject;
  /** Required if the variant accepts prompts of kind `chat`. */
  prependHistory?(fields: JsonObject, history: HistoryTurn[]): JsonObject;
}

function addReplayAnnotation(body: JsonObject, replayKey: string): JsonObject {
  const nvext = body.nvext ?? {};
  const annotations = isObject(nvext) ? nvext.annotations ?? [] : null;
  const annotation = REPLAY_ANNOTATION + replayKey;
  const isConflicting = (entry: unknown): boolean =>
    entry !== annotation && String(entry).startsWith(REPLAY_ANNOTATION);
  if (!Array.isArray(annotations) || annotations.some(isConflicting)) {
    const message = "nvext must be an object whose annotations are a list with no other replay id";
    throw createInputError("invalid_annotation", message);
  }
  if (annotations.includes(annotation)) return body;
  return { ...body, nvext: { ...nvext, annotations: [...annotations, annotation] } };
}

/** Row fields override `options.extra`, which overrides the defaults. Key order is hashed. */
function createBody(
  { prompt, output_tokens, extra }: ApiRequest,
  promptFields: JsonObject,
  options: EncodeOptions,
  isStreamed: boolean,
): JsonObject {
  const { model, ignore_eos, max_tokens_field = "max_tokens" } = options;
  const isSynthetic = prompt.kind === "synthetic";
  const body: JsonObject = prompt.kind === "payload"
    ? { ...prompt.body, model: prompt.body.model ?? model, ...extra }
    : {
      model,
      ...(prompt.kind !== "chat" && promptFields),
      ...(isSynthetic && { temperature: 0 }),
      // Without a token limit, `ignore_eos` would make generation endless.
      ...((ignore_eos ?? isSynthetic) && output_tokens !== null && { ignore_eos: true }),
      ...options.extra,
      ...(prompt.kind === "chat" && prompt.fields),
      ...(output_tokens !== null && { [max_tokens_field]: output_tokens }),
      ...extra,
    };
  if (!isStreamed) return { ...body, stream: false, stream_options: undefined };
  const streamOptions = isObject(body.stream_options) ? body.stream_options : {};
  return { ...body, stream: true, stream_options: { ...streamOptions, include_usage: true } };
}

function getPromptText({ prompt }: Pick<ApiRequest, "prompt">): string {
  return "text" in prompt ? prompt.text : "";
}

/** Adds each turn's images after its text, so that a shared text prefix remains a prefix. */
function attachImages(fields: JsonObject, turns: Pick<ApiRequest, "prompt">[]): void {
  const messages = fields.messages as JsonObject[];
  let index = 0;
  for (const { prompt } of turns) {
    if (prompt.kind !== "synthetic" || !prompt.images?.length) continue;
    while (messages[index].content !== prompt.text || messages[index].role === "assistant") index++;
    const parts = prompt.images
      .map((base64) => ({ type: "image_url", image_url: { url: PNG_URL_PREFIX + base64 } }));
    messages[index++].content = [{ type: "text", text: prompt.text }, ...parts];
  }
}

export function createOpenAiProtocol(definition: OpenAiVariant, isStreamed = true): Protocol {
  const {
    createPromptFields,
    prependHistory,
    headers,
    translators,
    nativePromptFields = [],
    minOutputTokens = 1,
    createEventDecoder = (sink) => new OpenAiDecoder(sink),
    ...variant
  } = definition;
  const translateBody = (body: JsonObject, { extra }: EncodeOptions): JsonObject =>
    translators ? translateFields(body, translators, extra) : body;
  return {
    ...variant,
    minOutputTokens,
    capabilities: { streaming: isStreamed, outputTokens: true },
    nonStreaming: isStreamed ? createOpenAiProtocol(definition, false) : undefined,
    createHeaders: (apiKey) => ({ ...headers, ...createBearerHeaders(apiKey) }),
    createDecoder: isStreamed ? createEventDecoder : (sink) =>
      new BodyDecoder(
        sink,
        (body, _, timeMs) => createEventDecoder(sink).decodeWholeResponse(body, timeMs),
      ),
    findOmittedFields: translators &&
      ((fields, omitField) => void translateFields(fields, translators, {}, omitField)),
    hasMultipleChoices: ({ n }) => Number(n) > 1,
    getRejectionAdvice(message) {
      const rejection = REJECTIONS.find(([pattern]) => pattern.test(message));
      return rejection && { action: "set", field: `workload.${rejection[1]}`, value: rejection[2] };
    },

    encodeRequest(request, history, options) {
      const texts = history.flatMap((turn) => [getPromptText(turn), turn.reply]);
      const promptFields = createPromptFields([...texts, getPromptText(request)], history);
      attachImages(promptFields, [...history, request]);
      const prompt = request.prompt.kind === "chat" && history.length > 0
        ? { ...request.prompt, fields: prependHistory!(request.prompt.fields, history) }
        : request.prompt;
      let body = createBody({ ...request, prompt }, promptFields, options, isStreamed);
      let saltTokenCount = 0;
      // The text of a synthetic prompt already depends on the salt.
      if (options.salt && prompt.kind !== "synthetic") {
        ({ body, saltTokenCount } = prependSalt(body, options.salt, nativePromptFields));
      }
      if (request.replay_key) body = addReplayAnnotation(body, request.replay_key);
      body = translateBody(body, options);
      const limit = body.max_tokens ?? body.max_completion_tokens ??
        (translators && body.max_output_tokens);
      const outputTokenLimit = typeof limit === "number" ? limit : null;
      return { bytes: encodeUtf8(JSON.stringify(body)), saltTokenCount, outputTokenLimit };
    },

    encodeWarmUpRequest(request, text, options) {
      const promptFields = createPromptFields([text]);
      attachImages(promptFields, [request]);
      const body = createBody(request, promptFields, options, isStreamed);
      // Anthropic rejects a limit that does not exceed the thinking budget.
      const thinkingBudget = parseTokenCount(getObject(body.thinking).budget_tokens) ?? 0;
      const output_tokens = Math.max(
        request.output_tokens ?? 0,
        minOutputTokens,
        thinkingBudget + 1,
      );
      for (const field of nativePromptFields) if (!options.extra?.[field]) delete body[field];
      const fields = ["max_tokens", "max_completion_tokens"].filter((field) => field in body);
      for (const field of fields.length ? fields : ["max_tokens"]) body[field] = output_tokens;
      if ("min_tokens" in body) body.min_tokens = 1;
      return encodeUtf8(JSON.stringify(translateBody({ ...body, ...promptFields }, options)));
    },
  };
}
