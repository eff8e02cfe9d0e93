import { Buffer } from "node:buffer";
import { type Bytes, encodeUtf8 } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { hashNumber, hashText } from "../util/random.ts";
import { createBearerHeaders } from "./bearer_headers.ts";
import { BodyDecoder } from "./body_decoder.ts";
import type { ApiRequest, EncodeOptions, Protocol, ResponseSink } from "./protocol.ts";

/** `FormData` draws a random boundary, which preflight could not hash. */
const BOUNDARY = "runbind-7f3c9a51e08b46d2b5c1d94e6a2f0837";
/** One sample in this many is salted, so that every segment of a long clip differs. */
const SALT_INTERVAL_SAMPLES = 128;

function formatPartHead(name: string, parameters = ""): string {
  const escapedName = name.replace(/["\r\n]/g, encodeURIComponent);
  return `--${BOUNDARY}\r\nContent-Disposition: form-data; name="${escapedName}"${parameters}\r\n\r\n`;
}

/** A list repeats its field, and null omits it. */
function formatFields(fields: JsonObject): string {
  return Object.entries(fields).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) =>
      `${formatPartHead(name)}${typeof value === "string" ? value : JSON.stringify(value)}\r\n`
    )
  ).join("");
}

function encodeBody({ audio }: ApiRequest, { model, extra, salt }: EncodeOptions): Bytes {
  const { clip: { bytes, extension, pcm }, index } = audio!;
  const fileParameters = `; filename="audio.${extension}"\r\nContent-Type: audio/${extension}`;
  const head = encodeUtf8(
    formatFields({ model, response_format: "json", ...extra }) +
      formatPartHead("file", fileParameters),
  );
  const body = Buffer.concat([head, bytes, encodeUtf8(`\r\n--${BOUNDARY}--\r\n`)]);
  if (!salt || !pcm) return body;
  // Engines cache audio by content. The least significant bit of a sample is inaudible.
  const seed = hashText(index, salt.text), stride = SALT_INTERVAL_SAMPLES * pcm.sampleBytes;
  for (let offset = pcm.start; offset < pcm.end; offset += stride) {
    body[head.length + offset] ^= hashNumber(seed, offset) & 1;
  }
  return body;
}

function decodeBody(body: unknown, sink: ResponseSink): void {
  const text = isObject(body) ? body.text : undefined;
  if (typeof text !== "string") return sink.onError("the response has no text");
  if (sink.retainsText) sink.onText("text", text);
  sink.onItems(Number(text.trim() !== ""));
}

/** OpenAI's audio transcriptions, without streaming. */
export const transcription: Protocol = {
  name: "transcription",
  path: "/v1/audio/transcriptions",
  capabilities: { streaming: false, outputTokens: false },
  createHeaders: (apiKey) => ({
    "accept": "application/json",
    "content-type": `multipart/form-data; boundary=${BOUNDARY}`,
    ...createBearerHeaders(apiKey),
  }),
  acceptsPrompt: (prompt) => prompt.kind === "payload" && "audio_base64" in prompt.body,
  encodeRequest: (request, _history, options) => ({
    bytes: encodeBody(request, options),
    saltTokenCount: 0,
    outputTokenLimit: null,
  }),
  encodeWarmUpRequest: (request, text, options) =>
    encodeBody(request, { ...options, salt: { text, tokenCount: 0 } }),
  createTokenizerInput: () => ({}),
  hasMultipleChoices: () => false,
  getRejectionAdvice: () => undefined,
  createDecoder: (sink) => new BodyDecoder(sink, decodeBody),
};
