// The calibration server's responses, encoded once so that sending an event costs only the write.
import { Buffer } from "node:buffer";
import { MESSAGES_FORMAT, type ReplyFormat, RESPONSES_FORMAT } from "./reply_formats.ts";

/** The `owned_by` value that marks a listed model as simulated. */
export const SIMULATOR_OWNER = "runbind-simulator";
export const CALIBRATION_MODEL = "known-timing";

/** Each is one token, and they differ so that a client cannot treat the events as repeats. */
const WORDS = [" one", " two", " three", " four", " five", " six", " seven", "."];
const MAX_CACHED_FINAL_FRAMES = 4096;
/** Sequence numbers repeat after this many tokens, which bounds the cache of frames. */
const MAX_NUMBERED_FRAMES = 1024;

export const STREAM_HEAD: Buffer = Buffer.from(
  "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
);

export interface Frames {
  /** The HTTP head, and the events that precede the first token. */
  head: Buffer;
  getTokenFrame(index: number): Buffer;
  /** The last token, the usage event, `[DONE]` and the terminating HTTP chunk. */
  getFinalFrame(tokenCount: number, promptTokens: number): Buffer;
}

function wrapInHttpChunk(event: string): string {
  return `${event.length.toString(16)}\r\n${event}\r\n`;
}

function formatHttpChunk(data: string): string {
  return wrapInHttpChunk(`data: ${data}\n\n`);
}

/** Caches the frames of each combination of token counts. */
function cacheFinalFrames(
  formatEvents: (tokenCount: number, promptTokens: number) => string,
): Frames["getFinalFrame"] {
  const frames = new Map<number, Buffer>();
  return (tokenCount, promptTokens) => {
    if (frames.size > MAX_CACHED_FINAL_FRAMES) frames.clear();
    return frames.getOrInsertComputed(
      promptTokens * 2 ** 24 + tokenCount,
      () => Buffer.from(`${formatEvents(tokenCount, promptTokens)}0\r\n\r\n`),
    );
  };
}

function createFrames(object: string, wrapText: (text: string) => object): Frames {
  const common = { id: "cmpl-0123456789abcdef", object, created: 1e9, model: CALIBRATION_MODEL };
  const formatEvent = (fields: object): string =>
    formatHttpChunk(JSON.stringify({ ...common, ...fields }));
  const formatToken = (text: string, finish_reason: string | null): string =>
    formatEvent({ choices: [{ index: 0, ...wrapText(text), logprobs: null, finish_reason }] });
  const tokenFrames = WORDS.map((word) => Buffer.from(formatToken(word, null)));
  return {
    head: STREAM_HEAD,
    getTokenFrame: (index) => tokenFrames[index % tokenFrames.length],
    getFinalFrame: cacheFinalFrames((completion_tokens, prompt_tokens) => {
      const total_tokens = prompt_tokens + completion_tokens;
      const usage = { prompt_tokens, completion_tokens, total_tokens };
      return formatToken(WORDS[0], "length") + formatEvent({ choices: [], usage }) +
        formatHttpChunk("[DONE]");
    }),
  };
}

function createTypedEventFrames(format: ReplyFormat): Frames {
  const id = "0123456789abcdef", model = CALIBRATION_MODEL;
  const joinChunks = (events: string[]): string => events.map(wrapInHttpChunk).join("");
  const formatToken = (index: number): string =>
    wrapInHttpChunk(format.formatToken(id, WORDS[index % WORDS.length], index - 1));
  const tokenFrames: Buffer[] = [];
  return {
    head: Buffer.from(STREAM_HEAD + joinChunks(format.formatStart({ id, model }))),
    getTokenFrame: (index) =>
      tokenFrames[index % MAX_NUMBERED_FRAMES] ??= Buffer.from(formatToken(index)),
    getFinalFrame: cacheFinalFrames((outputTokens, inputTokens) => {
      const text = WORDS[0].repeat(Math.min(outputTokens, MAX_NUMBERED_FRAMES));
      const reply = { id, model, text, inputTokens, outputTokens, cachedTokens: 0 };
      return formatToken(outputTokens) + joinChunks(format.formatEnd(reply));
    }),
  };
}

const CHAT_FRAMES = createFrames("chat.completion.chunk", (content) => ({ delta: { content } }));
export const FRAMES: Map<string, Frames> = new Map([
  ["POST /v1/chat/completions", CHAT_FRAMES],
  ["POST /v1/completions", createFrames("text_completion", (text) => ({ text }))],
  ["POST /v1/responses", createTypedEventFrames(RESPONSES_FORMAT)],
  ["POST /v1/messages", createTypedEventFrames(MESSAGES_FORMAT)],
]);

export function formatJsonResponse(value: unknown, status = "200 OK"): string {
  const body = JSON.stringify(value);
  const headers = `content-type: application/json\r\ncontent-length: ${body.length}`;
  return `HTTP/1.1 ${status}\r\n${headers}\r\n\r\n${body}`;
}

/** Other routes return 404, which benchmark clients accept for `/tokenize` and `/metrics`. */
export function formatProbeResponse(route: string): string {
  if (route === "GET /health") return formatJsonResponse({});
  const data = [{ id: CALIBRATION_MODEL, object: "model", owned_by: SIMULATOR_OWNER }];
  if (route === "GET /v1/models") return formatJsonResponse({ object: "list", data });
  return formatJsonResponse({ error: "no such route" }, "404 Not Found");
}
