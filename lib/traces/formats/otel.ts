import { isJsonEqual, isObject, type JsonObject } from "../../util/json.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import { parseEpochMicroseconds } from "../calendar_time.ts";
import {
  DEFAULT_OUTPUT_TOKENS,
  parseCount,
  parseLabel,
  parseMessages,
  parseObject,
  rejectRow,
  requireField,
} from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { createRetainedSizeGuard } from "../memory_limit.ts";
import { listOtlpSpans, parseUnixNanoseconds } from "../otlp_spans.ts";
import { convertMessage, getReplyKey, hasToolCalls, parseListAttribute } from "../otel_messages.ts";
import { extractText, readDatasetTools } from "../request_fields.ts";
import {
  computeRecordedGapMs,
  createTreeRows,
  parseArray,
  parseRequiredLabel,
  type TreeRequest,
} from "../session_tree.ts";

/** inference-perf's default limit on a recorded gap. */
const MAX_GAP_MS = 15_000;
/** An estimate of the heap size of a parsed call, relative to its JSON text. */
const BYTES_PER_JSON_CHARACTER = 3;
const ERROR_STATUS_CODES: unknown[] = [2, "ERROR", "STATUS_CODE_ERROR"];
const CHAT_OPERATIONS: unknown[] = ["chat", "generate_content", "text_completion"];

/** One span that is a model call. */
interface ModelCall {
  spanId?: string;
  traceId?: string;
  startUs: number;
  endUs: number;
  messages: JsonObject[];
  tools?: JsonObject;
  reply?: JsonObject;
  inputTokens?: number;
  outputTokens?: number;
}

function readTokenCount(attributes: JsonObject, names: string[]): number | undefined {
  const value = names.map((name) => attributes[`gen_ai.usage.${name}`]).find((item) =>
    item != null
  );
  // Protobuf's JSON mapping writes 64-bit integers as strings.
  const count = typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value;
  return parseCount(count, `gen_ai.usage.${names[0]}`, 0);
}

function readCall(span: unknown, { markUnused, countExcluded }: ReadContext): ModelCall[] {
  if (!isObject(span)) rejectRow("each of spans must be an object");
  const attributes = parseObject(span.attributes, "attributes") ?? {};
  const operation = attributes["gen_ai.operation.name"];
  const isChat = CHAT_OPERATIONS.includes(operation) ||
    typeof span.name === "string" && span.name.startsWith("chat ");
  // An agent's span repeats the messages of the model calls within it.
  if (!isChat && operation) return [];
  const readMessages = (name: string): JsonObject[] =>
    parseListAttribute(attributes, name).flatMap((message) => convertMessage(message, markUnused));
  const messages = readMessages("gen_ai.input.messages");
  const hasFailed = isObject(span.status) && ERROR_STATUS_CODES.includes(span.status.code);
  if (messages.length === 0 || hasFailed) {
    if (isChat || messages.length > 0) countExcluded(hasFailed ? "failed_in_trace" : "no_messages");
    return [];
  }
  const instructions = attributes["gen_ai.system_instructions"];
  if (instructions && messages[0].role !== "system") {
    const isText = typeof instructions === "string" && !instructions.startsWith("[");
    const system = isText
      ? { content: instructions }
      : { parts: parseListAttribute(attributes, "gen_ai.system_instructions") };
    messages.unshift(...convertMessage({ role: "system", ...system }, markUnused));
  }
  const text = attributes["gen_ai.output.text"];
  const isOtlp = "traceId" in span && span.start_time === undefined;
  const [startName, endName] = isOtlp
    ? ["startTimeUnixNano", "endTimeUnixNano"]
    : ["start_time", "end_time"];
  const parseTime = (name: string): number =>
    isOtlp
      ? parseUnixNanoseconds(span, name)
      : parseEpochMicroseconds(parseRequiredLabel(span[name], name), name);
  return [{
    spanId: parseLabel(span.span_id, "span_id"),
    traceId: parseLabel(span.trace_id, "trace_id"),
    startUs: parseTime(startName),
    endUs: parseTime(span[endName] ? endName : startName),
    messages: parseMessages(messages),
    tools: readDatasetTools(attributes["gen_ai.tool.definitions"], markUnused),
    reply: readMessages("gen_ai.output.messages")[0] ?? (text ? { content: text } : undefined),
    inputTokens: readTokenCount(attributes, ["input_tokens", "prompt_tokens"]),
    outputTokens: readTokenCount(attributes, ["output_tokens", "completion_tokens"]),
  }];
}

/**
 * Whether `call` is `earlier`, its reply and further messages. A recorded tool call stays in the
 * prompt, since the recorded tool results refer to its id.
 */
function continuesCall(call: ModelCall, earlier: ModelCall, replyIndex: number): boolean {
  return replyIndex === earlier.messages.length && replyIndex < call.messages.length - 1 &&
    !hasToolCalls(earlier.reply!) && (call.tools !== undefined || earlier.tools === undefined) &&
    isJsonEqual(earlier.messages, call.messages.slice(0, replyIndex));
}

function createRow(call: ModelCall, historyCall?: ModelCall): Omit<TraceRow, "line"> {
  const { tools, reply, inputTokens, outputTokens } = call;
  const messages = call.messages.slice(historyCall ? historyCall.messages.length + 1 : 0);
  const historyTokens = historyCall ? historyCall.inputTokens! + historyCall.outputTokens! : 0;
  const addedTokens = inputTokens! - historyTokens;
  return {
    input_tokens: addedTokens >= 0 ? addedTokens : undefined,
    ...outputTokens === undefined && reply
      ? { reply_text: extractText(reply) }
      : { output_tokens: outputTokens ?? DEFAULT_OUTPUT_TOKENS },
    prompt: { kind: "chat", fields: { messages, ...tools }, isAppended: true },
  };
}

/** `calls` are sorted by start time. */
function linkCalls(calls: ModelCall[], treeId: string, line: number): TreeRequest[] {
  const requests: TreeRequest[] = [];
  const indexesByReply = new Map<string, number[]>();
  for (const [index, call] of calls.entries()) {
    const dependencyIndexes = new Set<number>();
    let historyIndex = -1;
    for (const [replyIndex, message] of call.messages.entries()) {
      const sources = message.role === "assistant" && indexesByReply.get(getReplyKey(message));
      if (!sources) continue;
      const continued = sources.findLast((source) =>
        continuesCall(call, calls[source], replyIndex)
      );
      historyIndex = continued ?? historyIndex;
      dependencyIndexes.add(continued ?? sources.at(-1)!);
    }
    let precedingIndex = index - 1;
    while (calls[precedingIndex]?.endUs > call.startUs) precedingIndex--;
    if (precedingIndex >= 0) dependencyIndexes.add(precedingIndex);
    const request: TreeRequest = {
      row: {
        line,
        request_id: call.spanId ?? `${treeId}:${index}`,
        time_ms: (call.startUs - calls[0].startUs) / 1000,
        ...createRow(call, calls[historyIndex]),
      },
      agentId: "main",
      isChild: false,
      waitsFor: [...dependencyIndexes].map((dependencyIndex) => requests[dependencyIndex]),
      previous: requests[historyIndex],
      endMs: (call.endUs - calls[0].startUs) / 1000,
    };
    request.row.delay_ms = Math.min(MAX_GAP_MS, computeRecordedGapMs(request));
    requests.push(request);
    const replyKey = call.reply && getReplyKey(call.reply);
    if (replyKey) indexesByReply.getOrInsert(replyKey, []).push(index);
  }
  return requests;
}

/** An exporter batches spans as they end, so a record holds parts of any number of traces. */
function createOtlpReader(context: ReadContext): RowReader {
  const traces = new Map<string, { line: number; calls: Map<string, ModelCall> }>();
  const addRetainedBytes = createRetainedSizeGuard();
  const readRecord: RowReader = (record, line) => {
    requireField(record.resourceSpans, "resourceSpans");
    const calls = listOtlpSpans(record).flatMap((span) => readCall(span, context));
    if (calls.some((call) => !call.traceId || !call.spanId)) {
      rejectRow("has a span with no traceId or spanId");
    }
    for (const call of calls) {
      const trace = traces.getOrInsert(call.traceId!, { line, calls: new Map() });
      if (trace.line !== line || call.traceId !== calls[0].traceId) context.markInterleaved();
      // An exporter that retries a batch may deliver it twice.
      if (trace.calls.has(call.spanId!)) context.countExcluded("duplicate_span");
      else addRetainedBytes(BYTES_PER_JSON_CHARACTER * JSON.stringify(call).length);
      trace.calls.set(call.spanId!, call);
    }
    return [];
  };
  readRecord.finish = function* () {
    for (const [traceId, { line, calls }] of traces) {
      const sortedCalls = [...calls.values()].sort((a, b) => a.startUs - b.startUs);
      yield* createTreeRows(traceId, linkCalls(sortedCalls, traceId, line), context);
    }
  };
  return readRecord;
}

function createConversationReader(context: ReadContext): RowReader {
  const treeLines = context.createMap<string, number>();
  return (record, line) => {
    const calls = parseArray(requireField(record.spans, "spans"), "spans").flatMap((span) =>
      readCall(span, context)
    )
      .sort((a, b) => a.startUs - b.startUs);
    if (calls.length === 0) context.countExcluded("no_requests");
    // Each record is its own tree, even if its trace id is missing or repeated.
    const traceId = parseLabel(record.trace_id, "trace_id") ?? calls[0]?.traceId;
    const isUnique = traceId !== undefined && treeLines.get(traceId) === undefined;
    const treeId = isUnique ? traceId : `${traceId ?? "line"}:${line}`;
    treeLines.set(treeId, line);
    return createTreeRows(treeId, linkCalls(calls, treeId, line), context);
  };
}

/** The first record selects the encoding of the whole file. */
function createReader(context: ReadContext): RowReader {
  let reader: RowReader | undefined;
  const readRecord: RowReader = (record, line) => {
    reader ??= (record.resourceSpans ? createOtlpReader : createConversationReader)(context);
    return reader(record, line);
  };
  readRecord.finish = () => reader?.finish?.() ?? [];
  return readRecord;
}

/** OpenTelemetry GenAI spans: OTLP JSON, or one `{"spans": […]}` object per conversation. */
export const otel: Format = {
  keyFields: ["spans"],
  matchesRecord: (record) => Array.isArray(record.spans ?? record.resourceSpans),
  hasSessionClocks: true,
  createReader,
};
