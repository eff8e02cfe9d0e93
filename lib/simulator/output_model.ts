// The text of the simulator's replies: answers to the output check's probes, and injected faults.
import { CITIES, CODE_PREFIX, FILLER_PREFIX, TOOL_NAME } from "../plan/probe_body.ts";
import { createSeededRandom } from "../util/random.ts";
import type { SimulatorSettings } from "./settings.ts";

/** What a request asks for, beside its prompt. */
export interface OutputRequest {
  promptText: string;
  hasTools: boolean;
  hasJsonFormat: boolean;
  /** The requests that are running or queued, this one included. */
  load: number;
}

export interface Output {
  tokenCount: number;
  getTokenText(index: number): string;
  /** Set if the reply ends before its limit. */
  isComplete?: boolean;
  /** Set if the text is the arguments of a call of this tool. */
  toolName?: string;
}

const CODE_PATTERN = new RegExp(`${CODE_PREFIX} (\\d+)`);
const LOOP_TOKENS = [" and", " then", " again"];

function isProbe(promptText: string): boolean {
  const text = promptText.trimStart();
  return text.startsWith(CODE_PREFIX) || text.startsWith(FILLER_PREFIX) && CODE_PATTERN.test(text);
}

/** Answers a probe from `context`, the part of its prompt that the model sees. */
function createAnswer(request: OutputRequest, context: string, isInvalidCall: boolean): string {
  const ticket = CODE_PATTERN.exec(context)?.[1] ?? "unknown";
  if (!request.hasTools && !request.hasJsonFormat) return `${CODE_PREFIX} ${ticket}.`;
  const city = CITIES.find((name) => context.includes(name));
  return JSON.stringify({ ticket: isInvalidCall ? [ticket] : ticket, city });
}

export class OutputModel {
  readonly #random: () => number;
  #previousOutput: Output | undefined;

  constructor(readonly settings: SimulatorSettings) {
    this.#random = createSeededRandom(settings.fault_seed);
  }

  /** `filler` is the reply to any prompt other than a probe, and is as long as the limit. */
  createOutput(request: OutputRequest, filler: Output): Output {
    const { fault: faults, fault_above, fault_rate, wrong_answer_rate, context_window = Infinity } =
      this.settings;
    const { promptText, hasTools, load } = request;
    const isFaulty = faults.length > 0 && load > fault_above && this.#random() < fault_rate;
    const fault = isFaulty && faults[Math.floor(this.#random() * faults.length)];
    let output = filler;
    if (isProbe(promptText)) {
      const losesCode = fault === "truncate" || this.#random() < wrong_answer_rate;
      const context = losesCode
        ? promptText.replace(CODE_PATTERN, "")
        : promptText.split(/\s+/).slice(-context_window).join(" ");
      // A code spans several tokens, as it does in a real vocabulary.
      const tokens = createAnswer(request, context, fault === "tool-call" && hasTools)
        .match(/\s*(\d{1,4}|\p{L}+|[^\p{L}\d]+)/gu)!;
      output = {
        tokenCount: Math.min(tokens.length, filler.tokenCount),
        getTokenText: (index) => tokens[index],
        isComplete: tokens.length <= filler.tokenCount,
        toolName: hasTools ? TOOL_NAME : undefined,
      };
    }
    const other = this.#previousOutput;
    this.#previousOutput = output;
    if (fault === "swap" && other) return swapOutput(output, other, filler);
    if (fault === "loop") return appendLoop(output, filler.tokenCount);
    if (fault !== "characters") return output;
    return { ...output, getTokenText: (index) => index ? output.getTokenText(index) : "\uFFFD" };
  }
}

/** The reply to another request, padded with `filler` if this request's length is forced. */
function swapOutput(own: Output, other: Output, filler: Output): Output {
  const tokenCount = own.isComplete
    ? Math.min(other.tokenCount, filler.tokenCount)
    : own.tokenCount;
  return {
    tokenCount,
    isComplete: tokenCount < filler.tokenCount,
    getTokenText: (index) => (index < other.tokenCount ? other : filler).getTokenText(index),
  };
}

/** Repeats a phrase until `limit`, after a complete answer or from the middle of any other reply. */
function appendLoop(output: Output, limit: number): Output {
  const startIndex = output.isComplete ? output.tokenCount : output.tokenCount / 2;
  return {
    tokenCount: limit,
    toolName: output.toolName,
    getTokenText: (index) =>
      index < startIndex ? output.getTokenText(index) : LOOP_TOKENS[index % LOOP_TOKENS.length],
  };
}
