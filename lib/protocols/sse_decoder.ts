import { createParser, type EventSourceMessage, type EventSourceParser } from "eventsource-parser";
import { encodeUtf8 } from "../util/hash.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { extractErrorMessage } from "./error_message.ts";
import { createEventTemplate, type EventTemplate, matchEventTemplate } from "./event_template.ts";
import type { OutputKind, ResponseSink } from "./protocol.ts";

const MAX_EVENT_CHARACTERS = 4 * 1024 * 1024;
/** Stops creating templates for a stream whose events all differ, as with running usage counts. */
const MAX_TEMPLATE_MISSES = 16;
const LF = 10, CR = 13;
const textDecoder = new TextDecoder();
const textEncoder = new TextEncoder();
/** Holds the UTF-8 of a short event's text, which saves an allocation. */
const textBuffer = new Uint8Array(4096);

/** Server-sent event framing. Events that match the current byte template bypass the parser. */
export abstract class SseDecoder {
  eventCount = 0;
  /** The value of `eventCount` at the last output; -1 if a comment followed it. */
  #eventCountAtOutput = -1;
  /** The arrival time of the bytes that are being parsed. */
  protected timeMs = NaN;
  /** Set while the last `push` ended inside an event. */
  #partial: { textDecoder: TextDecoder; parser: EventSourceParser } | undefined;
  #template: EventTemplate | undefined;
  #templateKind: OutputKind = "text";
  #templateMissCount = 0;
  /** The last parsed event's return value from `decodeEvent`, and its kind of output. */
  #lastTextField: string | undefined;
  #lastKind: OutputKind = "text";

  constructor(protected readonly sink: ResponseSink) {}

  get endsWithOutput(): boolean {
    return this.#eventCountAtOutput === this.eventCount && !this.#partial;
  }

  /**
   * Passes one event to the sink. If it only calls `emitOutput` with one JSON string, returns
   * that string's key: later events that differ only in that string then skip this method.
   */
  protected abstract decodeEvent(type: string, data: string): string | undefined;

  /** Passes a non-streamed response to the sink. */
  protected abstract decodeBody(body: JsonObject): void;

  decodeWholeResponse(body: unknown, timeMs: number): void {
    this.timeMs = timeMs;
    if (isObject(body)) this.decodeBody(body);
    else this.sink.onError("the response is not a JSON object");
  }

  /** Undefined unless `data` is a JSON object. */
  protected parseEvent(type: string, data: string): JsonObject | undefined {
    if (data === "") return;
    try {
      const event = JSON.parse(data);
      return isObject(event) ? event : undefined;
    } catch {
      if (type !== "ping") this.sink.onError("an event is not JSON", data);
    }
  }

  /** One output event, unless `text` is empty. */
  protected emitText(kind: OutputKind, text: string): void {
    if (text === "") return;
    this.emitOutput(kind, text);
    if (this.sink.retainsText) this.sink.onText(kind, text);
  }

  protected emitOutput(kind: OutputKind, text: string): void {
    const fitsBuffer = 3 * text.length <= textBuffer.length;
    const bytes = fitsBuffer ? textBuffer : encodeUtf8(text);
    const length = fitsBuffer ? textEncoder.encodeInto(text, bytes).written : bytes.length;
    this.#lastKind = kind;
    this.#eventCountAtOutput = this.eventCount;
    this.sink.onOutput(kind, this.timeMs, bytes, 0, length);
  }

  protected emitError(data: string): undefined {
    const engineText = extractErrorMessage(data);
    this.sink.onError(engineText ? "" : "an error event", engineText);
  }

  push(bytes: Uint8Array, start: number, end: number, timeMs: number): void {
    const template = this.#template;
    while (template && !this.#partial && start < end) {
      const eventEnd = matchEventTemplate(template, bytes, start, end);
      if (eventEnd < 0) break;
      this.sink.onOutput(this.#templateKind, timeMs, bytes, template.textStart, template.textEnd);
      this.#eventCountAtOutput = ++this.eventCount;
      this.#templateMissCount = 0;
      start = eventEnd;
    }
    if (start < end) this.#parseBytes(bytes, start, end, timeMs);
  }

  /** A parser has no state between events, so all streams at an event boundary share one. */
  static #sharedParser = SseDecoder.#createParser();
  static #activeDecoder: SseDecoder;

  static #createParser(): EventSourceParser {
    return createParser({
      maxBufferSize: MAX_EVENT_CHARACTERS,
      onEvent: (event) => SseDecoder.#activeDecoder.#onEvent(event),
      onComment: () => void (SseDecoder.#activeDecoder.#eventCountAtOutput = -1),
      onError({ type }) {
        if (type !== "max-buffer-size-exceeded") return;
        SseDecoder.#activeDecoder.sink.onError("an event is larger than 4 MiB");
      },
    });
  }

  #parseBytes(bytes: Uint8Array, start: number, end: number, timeMs: number): void {
    const chunk = bytes.subarray(start, end);
    const blankLineIndex = chunk.length - (chunk[chunk.length - 2] === CR ? 3 : 2);
    const endsEvent = chunk[chunk.length - 1] === LF && chunk[blankLineIndex] === LF;
    SseDecoder.#activeDecoder = this;
    this.timeMs = timeMs;
    if (this.#partial || !endsEvent) {
      this.#partial ??= { textDecoder: new TextDecoder(), parser: SseDecoder.#createParser() };
      this.#partial.parser.feed(this.#partial.textDecoder.decode(chunk, { stream: !endsEvent }));
      if (endsEvent) this.#partial = undefined;
      return;
    }
    const previousCount = this.eventCount;
    const text = textDecoder.decode(chunk);
    SseDecoder.#sharedParser.feed(text);
    // A parser accepts no input after an oversized event until it is reset.
    if (this.sink.hasEnded) SseDecoder.#sharedParser.reset();
    const field = this.eventCount === previousCount + 1 && this.#lastTextField;
    if (!field || this.sink.retainsText || this.#templateMissCount++ >= MAX_TEMPLATE_MISSES) return;
    const template = createEventTemplate(bytes, start, end, text, field);
    if (!template) return;
    this.#template = template;
    this.#templateKind = this.#lastKind;
  }

  #onEvent({ event = "message", data }: EventSourceMessage): void {
    this.eventCount++;
    if (this.sink.hasEnded) this.#lastTextField = undefined;
    else {this.#lastTextField = event === "error"
        ? this.emitError(data)
        : this.decodeEvent(event, data);}
  }
}
