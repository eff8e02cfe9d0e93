// The responses of the Responses and Messages APIs, for the simulator and the calibration server.

export interface Reply {
  id: string;
  model: string;
  text: string;
  inputTokens: number;
  cachedTokens: number;
  outputTokens: number;
  /** Otherwise the reply ended at its token limit. */
  isComplete?: boolean;
  /** Set if `text` is the arguments of a tool call. */
  toolName?: string;
}

/** Each `format` method returns server-sent events. */
export interface ReplyFormat {
  formatStart(reply: Pick<Reply, "id" | "model">): string[];
  formatToken(id: string, text: string, tokenIndex: number): string;
  formatEnd(reply: Reply): string[];
  /** The non-streamed response. */
  createBody(reply: Reply): object;
}

export function formatEvent(type: string, fields?: object): string {
  return `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
}

/** The Responses events that precede the first token. */
const START_EVENT_COUNT = 4;

export function formatNumberedEvents(firstNumber: number, events: [string, object][]): string[] {
  return events.map(([type, fields], index) =>
    formatEvent(`response.${type}`, { ...fields, sequence_number: firstNumber + index })
  );
}

function getPartPosition(id: string): object {
  return { item_id: `msg_${id}`, output_index: 0, content_index: 0 };
}

function createPart(text: string): object {
  return { type: "output_text", text, annotations: [] };
}

function createItem(id: string, status: string, content: object[]): object {
  return { id: `msg_${id}`, type: "message", role: "assistant", status, content };
}

function getStatus({ isComplete }: Pick<Reply, "isComplete">): string {
  return isComplete ? "completed" : "incomplete";
}

export const RESPONSES_FORMAT: ReplyFormat = {
  formatStart({ id, model }) {
    const response = { id, object: "response", model, status: "in_progress", output: [] };
    return formatNumberedEvents(0, [
      ["created", { response }],
      ["in_progress", { response }],
      ["output_item.added", { output_index: 0, item: createItem(id, "in_progress", []) }],
      ["content_part.added", { ...getPartPosition(id), part: createPart("") }],
    ]);
  },
  formatToken: (id, delta, tokenIndex) =>
    formatNumberedEvents(START_EVENT_COUNT + tokenIndex, [
      ["output_text.delta", { ...getPartPosition(id), delta, logprobs: [] }],
    ])[0],
  formatEnd(reply) {
    const { id, text } = reply, part = createPart(text), status = getStatus(reply);
    return formatNumberedEvents(START_EVENT_COUNT + reply.outputTokens, [
      ["output_text.done", { ...getPartPosition(id), text, logprobs: [] }],
      ["content_part.done", { ...getPartPosition(id), part }],
      ["output_item.done", { output_index: 0, item: createItem(id, status, [part]) }],
      [status, { response: this.createBody(reply) }],
    ]);
  },
  createBody: ({ id, model, text, inputTokens, cachedTokens, outputTokens, isComplete }) => ({
    id,
    object: "response",
    model,
    status: getStatus({ isComplete }),
    incomplete_details: isComplete ? null : { reason: "max_output_tokens" },
    output: [createItem(id, getStatus({ isComplete }), [createPart(text)])],
    usage: {
      input_tokens: inputTokens,
      input_tokens_details: { cached_tokens: cachedTokens },
      output_tokens: outputTokens,
      total_tokens: inputTokens + outputTokens,
    },
  }),
};

function createMessageUsage({ inputTokens, cachedTokens, outputTokens }: Reply): object {
  return {
    input_tokens: inputTokens - cachedTokens,
    cache_read_input_tokens: cachedTokens,
    output_tokens: outputTokens,
  };
}

const MESSAGE_FIELDS = { type: "message", role: "assistant" };

function createStopFields({ isComplete, toolName }: Reply): object {
  const stop_reason = !isComplete ? "max_tokens" : toolName ? "tool_use" : "end_turn";
  return { stop_reason, stop_sequence: null };
}

export const MESSAGES_FORMAT: ReplyFormat = {
  formatStart({ id, model }) {
    const usage = { input_tokens: 0, output_tokens: 0 };
    const message = { id, ...MESSAGE_FIELDS, model, content: [], stop_reason: null, usage };
    return [
      formatEvent("message_start", { message }),
      formatEvent("content_block_start", { index: 0, content_block: { type: "text", text: "" } }),
    ];
  },
  formatToken: (_, text) =>
    formatEvent("content_block_delta", { index: 0, delta: { type: "text_delta", text } }),
  formatEnd: (reply) => [
    formatEvent("content_block_stop", { index: 0 }),
    formatEvent("message_delta", {
      delta: createStopFields(reply),
      usage: createMessageUsage(reply),
    }),
    formatEvent("message_stop"),
  ],
  createBody: (reply) => ({
    id: reply.id,
    ...MESSAGE_FIELDS,
    model: reply.model,
    content: [{ type: "text", text: reply.text }],
    ...createStopFields(reply),
    usage: createMessageUsage(reply),
  }),
};
