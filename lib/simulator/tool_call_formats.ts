// A reply whose text is the arguments of one tool call, in the Responses and Messages APIs.
import {
  formatEvent,
  formatNumberedEvents,
  MESSAGES_FORMAT,
  type Reply,
  type ReplyFormat,
  RESPONSES_FORMAT,
} from "../executor/reply_formats.ts";

export function createResponsesCallFormat(name: string): ReplyFormat {
  const createItem = (id: string, text: string): object => (
    { id: `fc_${id}`, type: "function_call", call_id: `call_${id}`, name, arguments: text }
  );
  const createBody = (reply: Reply): object => (
    { ...RESPONSES_FORMAT.createBody(reply), output: [createItem(reply.id, reply.text)] }
  );
  return {
    formatStart: (reply) => RESPONSES_FORMAT.formatStart(reply).slice(0, 2),
    formatToken(id, delta, tokenIndex) {
      const events = formatNumberedEvents(2 + tokenIndex, [
        ["output_item.added", { output_index: 0, item: createItem(id, "") }],
        ["function_call_arguments.delta", { item_id: `fc_${id}`, output_index: 0, delta }],
      ]);
      return tokenIndex === 0 ? events.join("") : events[1];
    },
    formatEnd: (reply) =>
      formatNumberedEvents(3 + reply.outputTokens, [
        ["output_item.done", { output_index: 0, item: createItem(reply.id, reply.text) }],
        [reply.isComplete ? "completed" : "incomplete", { response: createBody(reply) }],
      ]),
    createBody,
  };
}

/** A whole message holds the arguments as an object, so invalid JSON is kept as one string. */
function parseInput(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return { arguments: text };
  }
}

export function createMessagesCallFormat(name: string): ReplyFormat {
  const createBlock = (id: string, input: unknown): object => (
    { type: "tool_use", id: `toolu_${id}`, name, input }
  );
  return {
    ...MESSAGES_FORMAT,
    formatStart: (reply) => MESSAGES_FORMAT.formatStart(reply).slice(0, 1),
    formatToken(id, partial_json, tokenIndex) {
      const start = tokenIndex === 0
        ? formatEvent("content_block_start", { index: 0, content_block: createBlock(id, {}) })
        : "";
      const delta = { type: "input_json_delta", partial_json };
      return start + formatEvent("content_block_delta", { index: 0, delta });
    },
    createBody: (reply) => ({
      ...MESSAGES_FORMAT.createBody(reply),
      content: [createBlock(reply.id, parseInput(reply.text))],
    }),
  };
}
