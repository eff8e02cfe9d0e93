// Selects the model files that each digest covers, and reads their precision and quantization.
import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { createInputError, getErrorMessage } from "../../util/error.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import { isDirectory, readTextFile } from "../files.ts";
import { createFileSource, createTextSource, type DigestSource } from "./digest_source.ts";

export interface ModelFiles {
  weights: DigestSource;
  /** Undefined if the directory has no tokenizer. */
  tokenizer?: DigestSource;
  template: DigestSource;
  quantization: string;
  precision?: string;
}

const MAX_CONFIG_BYTES = 64 * 1024 * 1024;
const MAX_POINTER_BYTES = 1024;

const TOKENIZER_FILE =
  /^(tokenizer\.(json|model)|(tokenizer_config|special_tokens_map|added_tokens|vocab|tekken)\.json|(merges|vocab)\.txt|(spiece|sentencepiece\.bpe|tiktoken)\.model|.*\.tiktoken)$/;
const TOKENIZER_CONFIG_FILE = /^(tokenizer_config|special_tokens_map|added_tokens)\.json$/;
const ADAPTER_FILE =
  /^(adapter_config\.json|adapter_model\.(safetensors|bin)|adapters\.safetensors)$/;
const GGUF_SHARD = /-\d{5}-of-(\d{5})\.gguf$/i;
const STRING_OR_NOT_FINITE = /"(?:[^"\\]|\\.)*"|-?Infinity|NaN/g;
const PRECISION_BY_FILE_TYPE: Record<string, string> = {
  F32: "float32",
  F16: "float16",
  BF16: "bfloat16",
};

function throwInvalidModel(message: string): never {
  throw createInputError("invalid_model", message);
}

async function listFileNames(directory: string, label: string): Promise<string[]> {
  const names = await readdir(directory).catch(() =>
    throwInvalidModel(`${label} does not exist, or cannot be read as a directory`)
  );
  return names.filter((name) => !name.startsWith("."));
}

/** Returns `{}` if the file is absent. Reads the `Infinity` and `NaN` that Python writes as null. */
async function readJsonConfig(directory: string, name: string): Promise<JsonObject> {
  if (await isDirectory(join(directory, name)) === undefined) return {};
  const text = await readTextFile(join(directory, name), name, MAX_CONFIG_BYTES);
  const json = text.replace(STRING_OR_NOT_FINITE, (match) => match[0] === '"' ? match : "null");
  try {
    return { ...JSON.parse(json) };
  } catch {
    throwInvalidModel(`${name} is not valid JSON`);
  }
}

async function createWeightsSource(paths: string[], label: string): Promise<DigestSource> {
  const source = await createFileSource(paths, label);
  for (const path of paths) {
    const { size } = await Deno.stat(path);
    if (size > MAX_POINTER_BYTES) continue;
    if (size === 0 || (await Deno.readTextFile(path)).startsWith("version https://git-lfs")) {
      throwInvalidModel(
        `${label}: ${basename(path)} is empty or a Git LFS pointer; download it`,
      );
    }
  }
  return source;
}

/** Prefers the index file, as engines do, since some directories have two copies of the weights. */
async function selectWeightFiles(directory: string, names: string[]): Promise<string[]> {
  const formats = [
    ["model.safetensors", /^(?!adapter).*\.safetensors$/],
    ["pytorch_model.bin", /^pytorch_model.*\.bin$/],
  ] as const;
  for (const [unshardedName, pattern] of formats) {
    const matchingNames = names.filter((name) => pattern.test(name));
    if (matchingNames.length === 0) continue;
    if (names.includes(unshardedName)) return [unshardedName];
    const { weight_map } = await readJsonConfig(directory, `${unshardedName}.index.json`);
    const indexedNames = isObject(weight_map)
      ? [...new Set(Object.values(weight_map).map(String))]
      : [];
    return indexedNames.length > 0 ? indexedNames : matchingNames;
  }
  return [];
}

function createTemplateSource(value: unknown, fileName: string): DigestSource | undefined {
  const text = Array.isArray(value)
    ? value.find((entry) => entry?.name === "default")?.template
    : value;
  return typeof text === "string"
    ? createTextSource(text, `the chat template in ${fileName}`)
    : undefined;
}

const NO_TEMPLATE = createTextSource("", "nothing: the model has no chat template");

/** Finds the tokenizer files and the chat template in `directory`. */
export async function findTokenizer(
  directory: string,
  label: string,
): Promise<Pick<ModelFiles, "tokenizer" | "template">> {
  const names = await listFileNames(directory, label);
  const tokenizerNames = names.filter((name) => TOKENIZER_FILE.test(name));
  const tokenizer = tokenizerNames.some((name) => !TOKENIZER_CONFIG_FILE.test(name))
    ? await createFileSource(tokenizerNames.map((name) => join(directory, name)), label)
    : undefined;
  if (names.includes("chat_template.jinja")) {
    const template = await createFileSource([join(directory, "chat_template.jinja")], label);
    return { tokenizer, template };
  }
  for (const name of ["tokenizer_config.json", "chat_template.json"]) {
    const { chat_template } = await readJsonConfig(directory, name);
    const template = createTemplateSource(chat_template, name);
    if (template) return { tokenizer, template };
  }
  return { tokenizer, template: NO_TEMPLATE };
}

async function findGguf(path: string): Promise<ModelFiles> {
  const shardCount = GGUF_SHARD.exec(path)?.[1];
  const getShardPath = (_: unknown, index: number): string =>
    path.replace(GGUF_SHARD, `-${String(index + 1).padStart(5, "0")}-of-${shardCount}.gguf`);
  const paths = Number(shardCount) > 0
    ? Array.from({ length: Number(shardCount) }, getShardPath)
    : [path];
  const weights = await createWeightsSource(paths, "the model");
  const { gguf, GGMLFileQuantizationType } = await import("@huggingface/gguf");
  const { metadata, tensorInfos, tensorInfoByteRange, tensorDataOffset } = await gguf(paths[0], {
    allowLocalFile: true,
  }).catch((error) =>
    throwInvalidModel(`the model must be a directory or a GGUF file (${getErrorMessage(error)})`)
  );
  // The GGUF parser reads bytes past the end of the file as zeros, so check for truncation.
  const { size } = await Deno.stat(paths[0]);
  const isTruncated = tensorInfoByteRange![1] > size ||
    tensorInfos.some(({ offset }) => tensorDataOffset + offset >= size);
  if (isTruncated) {
    throwInvalidModel(`the model: ${basename(paths[0])} is truncated; download it again`);
  }
  const header: JsonObject = { ...metadata };
  const type: string = GGMLFileQuantizationType[header["general.file_type"] as number] ?? "unknown";
  return {
    weights,
    tokenizer: await createFileSource([paths[0]], "the model"),
    template: createTemplateSource(header["tokenizer.chat_template"], basename(paths[0])) ??
      NO_TEMPLATE,
    quantization: PRECISION_BY_FILE_TYPE[type] ? "none" : type,
    precision: PRECISION_BY_FILE_TYPE[type] ?? "mixed",
  };
}

function readNumberFormat(config: JsonObject): Pick<ModelFiles, "quantization" | "precision"> {
  const mergedConfig = { ...config.text_config as JsonObject, ...config };
  const precision = [mergedConfig.dtype, mergedConfig.torch_dtype].find((name) =>
    typeof name === "string"
  );
  const scheme = mergedConfig.quantization_config ?? mergedConfig.quantization;
  if (!isObject(scheme)) return { quantization: "none", precision };
  const { quant_method, bits = scheme.load_in_4bit ? 4 : scheme.load_in_8bit ? 8 : null } = scheme;
  const quantization = [quant_method, bits && `${bits}bit`].filter(Boolean).join("-");
  return { quantization: quantization || "unknown", precision };
}

export async function findModel(path: string): Promise<ModelFiles> {
  if (await isDirectory(path) === false) return findGguf(path);
  const names = await listFileNames(path, "the model");
  const weights = await selectWeightFiles(path, names);
  if (weights.length > 0) {
    return {
      weights: await createWeightsSource(weights.map((name) => join(path, name)), "the model"),
      ...await findTokenizer(path, "the model"),
      ...readNumberFormat(await readJsonConfig(path, "config.json")),
    };
  }
  const ggufNames = names.filter((name) => /\.gguf$/i.test(name));
  const models = new Set(ggufNames.map((name) => name.replace(GGUF_SHARD, "")));
  if (models.size > 1) {
    throwInvalidModel("the model directory contains several GGUF models; specify one file");
  }
  if (models.size === 1) return findGguf(join(path, ggufNames[0]));
  throwInvalidModel(
    "the model directory has no weights (*.safetensors, pytorch_model*.bin or *.gguf)",
  );
}

export async function findAdapter(path: string): Promise<DigestSource> {
  if (await isDirectory(path) === false) return createWeightsSource([path], "--adapter");
  const names = (await listFileNames(path, "--adapter")).filter((name) => ADAPTER_FILE.test(name));
  if (names.every((name) => name.endsWith(".json"))) {
    throwInvalidModel("--adapter has no adapter weights");
  }
  return createWeightsSource(names.map((name) => join(path, name)), "--adapter");
}
