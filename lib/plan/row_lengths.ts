import { createInputError } from "../util/error.ts";
import type { JsonObject } from "../util/json.ts";
import type { Workload } from "../schema/manifest.ts";
import type { TraceRow } from "../schema/trace_row.ts";
import { estimateTokens } from "../traces/estimate_tokens.ts";
import { addRecordLocation } from "../traces/detect_format.ts";
import type { Tokenizer } from "./tokenizer.ts";

function countInputTokens(row: TraceRow, tokenizer?: Tokenizer): number | null {
  const { prompt, input_tokens, turn_index, extra } = row;
  if (prompt.kind === "lengths") return Math.max(1, input_tokens!);
  if (!tokenizer) return null;
  if (prompt.kind === "text") return tokenizer.countTokens(prompt.text);
  const isDelta = prompt.kind === "chat" && prompt.isAppended;
  const body = { ...(prompt.kind === "chat" ? prompt.fields : prompt.body), ...extra };
  // A later delta is not a complete conversation, so the chat template may reject it.
  if (isDelta && turn_index) {
    return tokenizer.countMessageTokens(prompt.fields.messages as JsonObject[]);
  }
  try {
    const tokens = tokenizer.countRequestTokens(body);
    // The plan adds the template's tokens to every turn that follows a history.
    return isDelta && tokens ? tokens - tokenizer.countTemplateTokens("chat", 0) : tokens;
  } catch (error) {
    throw addRecordLocation(error, "line", row.line);
  }
}

function countRecordedOutputTokens(
  { output_tokens, reply_text }: TraceRow,
  tokenizer?: Tokenizer,
): number | null {
  if (reply_text === undefined) return output_tokens ?? null;
  return tokenizer?.countTokens(reply_text) ?? estimateTokens(reply_text);
}

/** Returns a row's input and output lengths in tokens; null if unknown. */
export function computeRowLengths(
  row: TraceRow,
  workload: Workload,
  tokenizer?: Tokenizer,
): { input: number | null; output: number | null } {
  const getLocation = (): string => `the trace, line ${row.line + 1}`;
  const input = countInputTokens(row, tokenizer);
  if (input === null && workload.max_input_tokens) {
    const cause = "max_input_tokens needs a tokenizer to count a recorded prompt";
    throw createInputError("needs_tokenizer", `${getLocation()}: ${cause}`).withAdvice({
      action: "set",
      field: "tokenizer",
    }, { action: "remove", field: "workload.max_input_tokens" });
  }
  const requested = workload.output_tokens ?? countRecordedOutputTokens(row, tokenizer) ?? Infinity;
  const output = Math.min(requested, workload.max_output_tokens ?? Infinity);
  if (row.replay && output < row.replay.token_ids.length) {
    const cause = `${row.replay.token_ids.length} output_token_ids, but a cap of ${output} tokens`;
    throw createInputError("output_cap_too_low", `${getLocation()}: ${cause}`);
  }
  // Engines reject an output length of 0.
  return { input, output: output === Infinity ? null : Math.max(1, output) };
}
