import { dirname, join } from "node:path";
import { createInputError, getErrorMessage } from "../util/error.ts";
import type { TokenizerFiles } from "../plan/tokenizer.ts";
import { type CliContext, resolveUserPath } from "./context.ts";
import { isDirectory, readTextFile } from "./files.ts";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
const FILE_NAMES = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];

async function readOptionalFile(path: string): Promise<string | undefined> {
  return await isDirectory(path) === false
    ? readTextFile(path, "the tokenizer", MAX_FILE_BYTES)
    : undefined;
}

async function fetchHubFile(
  model: string,
  name: string,
  { env }: CliContext,
): Promise<string | undefined> {
  const url = `${env.HF_ENDPOINT ?? "https://huggingface.co"}/${model}/resolve/main/${name}`;
  const headers = env.HF_TOKEN ? { authorization: `Bearer ${env.HF_TOKEN}` } : undefined;
  try {
    const response = await fetch(url, { headers, signal: AbortSignal.timeout(300_000) });
    const text = await response.text();
    if (response.status >= 500 || response.status === 429) {
      throw new Error(`HTTP ${response.status}`);
    }
    return response.ok ? text : undefined;
  } catch (error) {
    const message = `--tokenizer: cannot fetch ${name} of ${model}: ${getErrorMessage(error)}`;
    throw createInputError("invalid_tokenizer", message);
  }
}

/** `location` is a `tokenizer.json`, a model directory, or a Hugging Face model name. */
export async function readTokenizerFiles(
  location: string,
  context: CliContext,
): Promise<TokenizerFiles> {
  const path = resolveUserPath(context, location);
  const isModelDirectory = await isDirectory(path);
  const isHubName = isModelDirectory === undefined && /^\w[\w.-]*(\/\w[\w.-]*)?$/.test(location) &&
    !location.endsWith(".json");
  const [tokenizer, config, template] = await Promise.all(FILE_NAMES.map((name, index) => {
    if (isHubName) return fetchHubFile(location, name, context);
    return readOptionalFile(
      isModelDirectory ? join(path, name) : index === 0 ? path : join(dirname(path), name),
    );
  }));
  if (tokenizer !== undefined) return { tokenizer, config, template };
  const searchedLocations = isHubName
    ? "on disk or on Hugging Face (a gated model needs HF_TOKEN)"
    : "at that path";
  const message = `--tokenizer: found no tokenizer.json ${searchedLocations}`;
  throw createInputError("invalid_tokenizer", message);
}
