// Embeddings, rerank and transcription. Each request takes one slot for the duration of a prefill.
import * as v from "valibot";
import { parseWithSchema } from "../schema/parse.ts";
import { parseAudioClip } from "../traces/audio_files.ts";
import { createInputError } from "../util/error.ts";
import { getUniformAt, hashText } from "../util/random.ts";
import { tokenizePrompt } from "./prefix_cache.ts";
import type { SimulatedEngine } from "./simulated_engine.ts";

const DEFAULT_DIMENSIONS = 384;
/** Whisper's encoder has 1,500 positions for 30 s. */
const TOKENS_PER_AUDIO_SECOND = 50;

const Texts = v.pipe(v.array(v.string()), v.minLength(1), v.maxLength(2048));
const createCountSchema = (max: number) =>
  v.optional(v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(max)));
const EmbeddingsRequest = v.object({
  model: v.string(),
  input: v.union([v.string(), Texts]),
  dimensions: createCountSchema(8192),
  encoding_format: v.optional(v.picklist(["float", "base64"])),
});
const RerankRequest = v.union([
  v.object({
    model: v.string(),
    query: v.string(),
    documents: Texts,
    top_n: createCountSchema(1e6),
  }),
  v.object({ query: v.string(), texts: Texts }),
]);
const PARSE_OPTIONS = { label: "the body", code: "invalid_request" };

function validateModel({ settings }: SimulatedEngine, model: unknown): void {
  if (model === settings.model || settings.adapters.includes(model as string)) return;
  throw createInputError("model_not_found", `the model ${model} does not exist`);
}

/** These models have no prefix cache, so the prompt is submitted without block hashes. */
function runPrefill(engine: SimulatedEngine, tokenCount: number): Promise<number> {
  const prompt = { ...tokenizePrompt(""), tokenCount };
  return new Promise((onComplete) =>
    engine.submitGeneration({ prompt, outputTokens: 0, onComplete })
  );
}

/** Returns the response's `usage`. The context length applies to each text. */
async function encodeTexts(engine: SimulatedEngine, texts: string[]): Promise<object> {
  const { context_length } = engine.settings;
  const counts = texts.map((text) => tokenizePrompt(text).tokenCount);
  if (counts.some((count) => count > context_length)) {
    const message = `an input exceeds the context length of ${context_length}`;
    throw createInputError("context_length_exceeded", message);
  }
  const tokenCount = counts.reduce((sum, count) => sum + count);
  await runPrefill(engine, tokenCount);
  return { prompt_tokens: tokenCount, total_tokens: tokenCount };
}

async function handleEmbeddings(engine: SimulatedEngine, body: Response): Promise<Response> {
  const { model, input, dimensions = DEFAULT_DIMENSIONS, encoding_format } = parseWithSchema(
    EmbeddingsRequest,
    await body.json(),
    PARSE_OPTIONS,
  );
  validateModel(engine, model);
  const texts = [input].flat(), usage = await encodeTexts(engine, texts);
  const data = texts.map((text, index) => {
    const seed = hashText(0, text);
    const vector = new Float32Array(dimensions).map((_, axis) => getUniformAt(seed, axis) - 0.5);
    const embedding = encoding_format === "base64"
      ? new Uint8Array(vector.buffer).toBase64()
      : [...vector];
    return { object: "embedding", index, embedding };
  });
  return Response.json({ object: "list", model, data, usage });
}

async function handleRerank(engine: SimulatedEngine, body: Response): Promise<Response> {
  const request = parseWithSchema(RerankRequest, await body.json(), PARSE_OPTIONS);
  const isTei = "texts" in request;
  if (!isTei) validateModel(engine, request.model);
  const pairs = (isTei ? request.texts : request.documents)
    .map((text) => `${request.query} ${text}`);
  const usage = await encodeTexts(engine, pairs);
  const scores = pairs.map((pair, index) => ({ index, score: getUniformAt(hashText(0, pair), 0) }))
    .sort((a, b) => b.score - a.score);
  if (isTei) return Response.json(scores);
  const results = scores.slice(0, request.top_n)
    .map(({ index, score }) => ({ index, relevance_score: score }));
  return Response.json({ model: request.model, results, usage });
}

async function handleTranscription(engine: SimulatedEngine, body: Response): Promise<Response> {
  const form = await body.formData(), file = form.get("file");
  validateModel(engine, form.get("model"));
  if (!(file instanceof File)) throw createInputError("invalid_request", "file is required");
  const { seconds } = await parseAudioClip(await file.bytes(), "file");
  await runPrefill(engine, Math.ceil(seconds * TOKENS_PER_AUDIO_SECOND));
  const usage = { type: "duration", seconds: Math.ceil(seconds) };
  return Response.json({ text: "A simulated transcript.", usage });
}

/** By route. `body` holds the bytes and the headers of the request. */
export const NON_GENERATIVE_HANDLERS = {
  "POST /v1/embeddings": handleEmbeddings,
  "POST /v1/rerank": handleRerank,
  "POST /rerank": handleRerank,
  "POST /v1/audio/transcriptions": handleTranscription,
};
