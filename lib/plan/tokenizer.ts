import { PROTOCOLS } from "../protocols/registry.ts";
import { createInputError, getErrorMessage } from "../util/error.ts";
import { computeSha256, hashCanonicalJson } from "../util/hash.ts";
import { isObject, type JsonObject, parseJsonOrKeep } from "../util/json.ts";
import type { Workload } from "../schema/manifest.ts";
import { DEFAULT_VOCABULARY } from "./vocabulary.ts";

/** The texts of `tokenizer.json`, `tokenizer_config.json` and `chat_template.jinja`. */
export interface TokenizerFiles {
  tokenizer: string;
  config?: string;
  template?: string;
}

export interface Tokenizer {
  /** The words of `DEFAULT_VOCABULARY` that this tokenizer encodes as one token. */
  vocabulary: string[];
  countTokens(text: string): number;
  /** The prompt length of a request body, with its chat template and tools; null if unknown. */
  countRequestTokens(body: JsonObject): number | null;
  /** The length of these messages' text and tool calls, with no chat template. */
  countMessageTokens(messages: JsonObject[]): number;
  /** The tokens that the chat template adds to a request at the 0-based `turnIndex`. */
  countTemplateTokens(api: Workload["api"], turnIndex: number): number;
}

const MIN_VOCABULARY_SIZE = 32;

/** Hashes the three files; a missing file is hashed as null. */
export async function computeTokenizerDigest(files: TokenizerFiles): Promise<string> {
  const texts = [files.tokenizer, files.config, files.template];
  return hashCanonicalJson(
    await Promise.all(texts.map((text) => text === undefined ? null : computeSha256(text))),
  );
}

function getChatTemplate(files: TokenizerFiles, config: JsonObject): string | undefined {
  const configured = config.chat_template as
    | string
    | { name: string; template: string }[]
    | undefined;
  const fromConfig = Array.isArray(configured)
    ? configured.find(({ name }) => name === "default")?.template
    : configured;
  return files.template ?? fromConfig ?? undefined;
}

/** Chat templates iterate over a call's arguments, which a request holds as JSON text. */
function parseToolArguments(call: unknown): unknown {
  if (!isObject(call) || !isObject(call.function)) return call;
  const recorded = call.function.arguments || {};
  const parsed = typeof recorded === "string" ? parseJsonOrKeep(recorded) : recorded;
  return { ...call, function: { ...call.function, arguments: parsed } };
}

/** Joins text parts and parses tool arguments, as vLLM does before it renders the template. */
function normalizeMessage(message: JsonObject): JsonObject {
  const { tool_calls, ...fields } = message;
  const { content } = fields;
  const text = Array.isArray(content)
    ? content.map((part) => part?.text ?? "").join("\n")
    : content;
  const calls = Array.isArray(tool_calls) ? tool_calls.map(parseToolArguments) : [];
  return { ...fields, content: text ?? "", ...(calls.length > 0 && { tool_calls: calls }) };
}

async function parseTokenizerFiles(files: TokenizerFiles) {
  const [library, { Template }] = await Promise.all([
    import("@huggingface/tokenizers"),
    import("@huggingface/jinja"),
  ]);
  try {
    const config: JsonObject = JSON.parse(files.config ?? "{}");
    const templateText = getChatTemplate(files, config);
    const model = new library.Tokenizer(JSON.parse(files.tokenizer), config);
    const template = templateText === undefined ? undefined : new Template(templateText);
    return { model, config, templateText, template };
  } catch (error) {
    const message = `the tokenizer cannot be read: ${getErrorMessage(error).slice(0, 200)}`;
    throw createInputError("invalid_tokenizer", message);
  }
}

export async function loadTokenizer(files: TokenizerFiles): Promise<Tokenizer> {
  const { model, config, templateText, template } = await parseTokenizerFiles(files);
  const specialTokens = Object.fromEntries(
    Object.entries(config).filter(([key]) => key.endsWith("_token"))
      .map(([key, token]) => [key, isObject(token) ? token.content : token]),
  );
  const countTokens = (text: string, add_special_tokens = false): number =>
    model.encode(text, { add_special_tokens }).ids.length;

  function countMessageTokens(messages: JsonObject[]): number {
    return messages.map(normalizeMessage).reduce(
      (sum, { content, tool_calls }) =>
        sum + countTokens(String(content)) + countTokens(JSON.stringify(tool_calls) ?? ""),
      0,
    );
  }

  function countRequestTokens(body: JsonObject): number | null {
    const { messages, tools, documents, prompt, chat_template_kwargs } = body;
    if (!Array.isArray(messages)) {
      return typeof prompt === "string" ? countTokens(prompt, true) : null;
    }
    if (!messages.every(isObject)) return null;
    if (!template) return countMessageTokens(messages) + countTokens(JSON.stringify(tools) ?? "");
    try {
      return countTokens(template.render({
        ...specialTokens,
        ...(isObject(chat_template_kwargs) && chat_template_kwargs),
        messages: messages.map(normalizeMessage),
        tools,
        documents,
        add_generation_prompt: body.add_generation_prompt ?? !body.continue_final_message,
      }));
    } catch (error) {
      // A template's error may include prompt text, so it is quoted only if it is in the template.
      const message = getErrorMessage(error);
      const cause = templateText!.includes(message) ? `: ${message.slice(0, 200)}` : "";
      const description = `the chat template rejects messages or tools${cause}`;
      throw createInputError("invalid_tokenizer", description);
    }
  }

  const vocabulary = DEFAULT_VOCABULARY.filter((word) =>
    countTokens(word) === 1 && countTokens(`${word} ${word}`) === 2
  );
  if (vocabulary.length < MIN_VOCABULARY_SIZE) {
    const message = `the tokenizer encodes only ${vocabulary.length} of the prompt words as ` +
      `one token; at least ${MIN_VOCABULARY_SIZE} are required`;
    throw createInputError("invalid_tokenizer", message);
  }

  const templateTokenCache = new Map<string, number>();
  const countTemplateTokens = (api: Workload["api"], turnIndex: number): number =>
    templateTokenCache.getOrInsertComputed(`${api} ${turnIndex}`, () => {
      const texts = Array(2 * turnIndex + 1).fill(vocabulary[0]);
      return countRequestTokens(PROTOCOLS[api].createTokenizerInput(texts))! - texts.length;
    });

  return { vocabulary, countTokens, countRequestTokens, countMessageTokens, countTemplateTokens };
}
