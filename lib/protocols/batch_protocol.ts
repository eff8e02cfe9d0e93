// The base protocol of embeddings and rerank: a JSON body with a list of items, and no output tokens.
import { encodeUtf8 } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { createBearerHeaders } from "./bearer_headers.ts";
import { prependSalt } from "./openai_salt.ts";
import type { ApiRequest, EncodeOptions, Protocol, ResponseSink } from "./protocol.ts";

interface BatchVariant extends Pick<Protocol, "name" | "path" | "batch" | "createDecoder"> {
  /** The body field that holds the items. */
  itemField: string;
  /** The fields that precede the items. */
  createFields(model: string, query: string): JsonObject;
}

/** An item is text, a list of token ids or an object, and a field may hold one without a list. */
function listItems(value: unknown): unknown[] {
  return Array.isArray(value) && typeof value[0] !== "number" ? value : [value];
}

function getPromptText({ prompt }: ApiRequest): string {
  return "text" in prompt ? prompt.text : "";
}

function saltItem(item: unknown, salt: NonNullable<EncodeOptions["salt"]>): unknown {
  if (isObject(item)) return { ...item, text: saltItem(item.text, salt) };
  return prependSalt({ prompt: item }, salt).body.prompt;
}

/** Reports the prompt tokens of a response, which has no other tokens. */
export function decodeBatchUsage(body: unknown, sink: ResponseSink): void {
  const usage = isObject(body) && isObject(body.usage) ? body.usage : {};
  const count = (usage.prompt_tokens ?? usage.total_tokens) as number;
  sink.onUsage({ inputTokens: Number.isSafeInteger(count) && count > 0 ? count : null });
}

export function createBatchProtocol(
  { itemField, createFields, ...variant }: BatchVariant,
): Protocol {
  function createBody(request: ApiRequest, items: unknown, options: EncodeOptions): JsonObject {
    const fields = createFields(options.model, request.batch?.query ?? "query");
    const body = request.prompt.kind === "payload"
      ? { ...fields, ...request.prompt.body, ...request.extra }
      : { ...fields, ...options.extra, ...request.extra };
    return { ...body, [itemField]: items };
  }

  return {
    ...variant,
    reservedFields: [itemField],
    capabilities: { streaming: false, outputTokens: false },
    createHeaders: (apiKey) => ({ accept: "application/json", ...createBearerHeaders(apiKey) }),
    acceptsPrompt: (prompt) =>
      prompt.kind === "payload" ? itemField in prompt.body : prompt.kind !== "chat",
    createTokenizerInput: (texts) => ({ prompt: texts.join(" ") }),
    hasMultipleChoices: () => false,
    getRejectionAdvice: () => undefined,

    encodeRequest(request, _history, options) {
      const { prompt } = request, { salt } = options;
      let saltTokenCount = 0;
      const addSalt = (item: unknown): unknown => {
        saltTokenCount += salt?.tokenCount ?? 0;
        return salt ? saltItem(item, salt) : item;
      };
      const items = prompt.kind === "payload"
        ? listItems(prompt.body[itemField]).map(addSalt)
        // The text of a synthetic prompt already depends on the salt.
        : (request.batch?.rows ?? [request]).map((row) =>
          row.prompt.kind === "synthetic" ? row.prompt.text : addSalt(getPromptText(row))
        );
      const recorded = prompt.kind === "payload" ? prompt.body[itemField] : items;
      const body = createBody(
        request,
        listItems(recorded) === recorded ? items : items[0],
        options,
      );
      return {
        bytes: encodeUtf8(JSON.stringify(body)),
        saltTokenCount,
        outputTokenLimit: null,
        items: {
          sentCount: items.length,
          expectedCount: Math.min(items.length, Number(body.top_n) || Infinity),
        },
      };
    },

    encodeWarmUpRequest: (request, text, options) =>
      encodeUtf8(JSON.stringify(createBody(request, [text], options))),
  };
}
