// Classifies the reply to a probe. Exact text is never compared, since batching can change it.
import * as v from "valibot";
import { type ProbeSpec, Ticket, TOOL_NAME } from "../plan/probe_body.ts";
import type { ToolCall } from "../protocols/protocol.ts";
import type { ProbeResult } from "../schema/output_check.ts";

/** A loop is an ending of at least this many characters and repetitions of one unit. */
const MIN_LOOP_CHARACTERS = 48;
const MIN_LOOP_REPETITIONS = 4;
const MAX_UNIT_CHARACTERS = 512;
/** U+FFFD, an unpaired surrogate, or a control character other than white space. */
const BROKEN_CHARACTER = /\uFFFD|\p{Surrogate}|(?![\t\n\r])\p{Control}/u;
/** Reasoning that an engine without a reasoning parser leaves in the text. */
const INLINE_REASONING = /^.*<\/think>|^\s*<think>.*/s;
/** Spaces, punctuation or markup between groups of digits. */
const DIGIT_SEPARATOR = /(?<=\d)[^\p{L}\d]{1,5}(?=\d)/gu;
/** An altered code differs from the probe's in at most this many adjacent digits. */
const MAX_ALTERED_DIGITS = 2;
/** These digits must match: an engine that shifts its context during a reply loses only the last. */
const FINAL_DIGITS = 2;

export interface ProbeReply {
  text: string;
  reasoning: string;
  toolCalls: ToolCall[];
  /** Usage reports reasoning, whose text an engine may withhold. */
  hasReasoningTokens: boolean;
  /** The reply ended at the probe's output limit. */
  isAtLimit: boolean;
  hasForeignCode: boolean;
}

export function hasRepetitionLoop(text: string): boolean {
  for (let period = 1; period <= MAX_UNIT_CHARACTERS; period++) {
    const length = Math.max(MIN_LOOP_CHARACTERS, MIN_LOOP_REPETITIONS * period);
    if (length > text.length) break;
    if (text.slice(-length, -period) === text.slice(period - length)) return true;
  }
  return false;
}

/** Whether the model spent output tokens on reasoning, visibly or not. */
export function hasReasoning(reply: ProbeReply): boolean {
  const { text, reasoning, toolCalls, hasReasoningTokens, isAtLimit } = reply;
  return reasoning.trim() !== "" || hasReasoningTokens || INLINE_REASONING.test(text) ||
    isAtLimit && text === "" && toolCalls.length === 0;
}

/** Whether the output limit ended the reply before it stated a number, right or wrong. */
export function isUnanswered({ text, isAtLimit }: ProbeReply): boolean {
  return isAtLimit && !/\d{6}/.test(text);
}

function checkCode(text: string, code: string): ProbeResult {
  const digits = text.replace(DIGIT_SEPARATOR, "");
  if (digits.includes(code)) return "passed";
  const patterns = Array.from(
    { length: code.length - FINAL_DIGITS - MAX_ALTERED_DIGITS + 1 },
    (_, index) =>
      `${code.slice(0, index)}\\w{0,${MAX_ALTERED_DIGITS + 1}}` +
      code.slice(index + MAX_ALTERED_DIGITS),
  );
  return new RegExp(patterns.join("|")).test(digits) ? "altered_code" : "missing_code";
}

function checkTicket(json: string, code: string): ProbeResult {
  try {
    return checkCode(v.parse(Ticket, JSON.parse(json)).ticket, code);
  } catch {
    return "invalid_format";
  }
}

function checkAnswer({ kind, code }: ProbeSpec, reply: ProbeReply): ProbeResult {
  const { text, reasoning, toolCalls } = reply;
  if (kind === "json") return checkTicket(text.replace(INLINE_REASONING, ""), String(code));
  if (kind === "tool_call") {
    const results = toolCalls.map((call) =>
      call.name === TOOL_NAME ? checkTicket(call.arguments, String(code)) : "invalid_format"
    );
    return results.find((result) => result !== "passed") ?? results[0] ?? "invalid_format";
  }
  // Reasoning that the limit ended shows that the model read the code.
  return checkCode(reply.isAtLimit ? reasoning + text : text, String(code));
}

export function classifyReply(probe: ProbeSpec, reply: ProbeReply): ProbeResult {
  if (reply.hasForeignCode) return "foreign_code";
  const texts = [reply.reasoning, reply.text, ...reply.toolCalls.map((call) => call.arguments)]
    // The limit can end a reply inside a character.
    .map((text) => reply.isAtLimit ? text.replace(/\uFFFD{1,3}$/, "") : text);
  if (texts.some((text) => BROKEN_CHARACTER.test(text))) return "broken_characters";
  if (texts.some(hasRepetitionLoop)) return "loop";
  const result = checkAnswer(probe, reply);
  return result !== "passed" && reply.isAtLimit && hasReasoning(reply) ? "cut" : result;
}
