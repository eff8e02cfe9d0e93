import { IMAGE_TOKEN_ALLOWANCE } from "../plan/images.ts";
import { TEMPLATE_MARGIN_TOKENS } from "../plan/token_estimate.ts";
import { getRecordedBody } from "../plan/request_source.ts";
import type { BuiltRequest } from "./request_builder.ts";
import type { ResponseHandler } from "./response_handler.ts";
import { getPromptTokens } from "./usage_validation.ts";

/** The allowance for another tokenizer, until the engine has counted a prompt. */
const INITIAL_INPUT_RATIO = 1.25;

type RequestSize = Pick<
  BuiltRequest,
  "planned" | "inputTokens" | "outputTokens" | "byteCount" | "imageCount"
>;

/** One shard's part of `max_total_tokens`. A request reserves its worst case before it is sent. */
export class TokenBudget {
  /** The usage of the ended requests, plus the reservations of the others. */
  usedTokens = 0;
  isExhausted = false;
  #plannedInputSum = 0;
  #countedInputSum = 0;
  #maxInputExcess = 0;
  #maxImageTokens: number | undefined;

  constructor(readonly limit: number, readonly hasOutputTokens: boolean) {}

  /** Returns the reserved tokens, or undefined if the request could exceed the limit. */
  reserveTokens(request: RequestSize): number | undefined {
    const { planned, outputTokens } = request;
    const choiceCount = Number(planned.extra?.n ?? getRecordedBody(planned).n) || 1;
    const tokens = this.#getInputBound(request) +
      request.imageCount * (this.#maxImageTokens ?? IMAGE_TOKEN_ALLOWANCE) +
      (this.hasOutputTokens ? choiceCount * (outputTokens ?? Infinity) : 0);
    this.isExhausted ||= this.usedTokens + tokens > this.limit;
    if (this.isExhausted) return undefined;
    this.usedTokens += tokens;
    return tokens;
  }

  /** Replaces a reservation with the usage. A request without a complete usage keeps it. */
  settleTokens(request: BuiltRequest, handler: ResponseHandler, reservedTokens: number): void {
    const { response, status, sentAt } = handler;
    const input = getPromptTokens(response, request);
    const output = this.hasOutputTokens ? response.outputTokens : 0;
    let tokens = Math.max(reservedTokens, (input ?? 0) + (output ?? 0));
    if (sentAt === null || status >= 400 && status < 500) tokens = 0;
    else if (input && output !== null && !handler.getFailure()) tokens = input + output;
    this.usedTokens += tokens - reservedTokens;
    if (!input || !request.inputTokens) return;
    if (request.imageCount > 0) {
      const imageTokens = Math.ceil((input - request.inputTokens) / request.imageCount);
      this.#maxImageTokens = Math.max(this.#maxImageTokens ?? 0, imageTokens);
      return;
    }
    this.#plannedInputSum += request.inputTokens;
    this.#countedInputSum += input;
    this.#maxInputExcess = Math.max(this.#maxInputExcess, input - request.inputTokens);
  }

  #getInputBound({ inputTokens, byteCount }: RequestSize): number {
    // A token covers at least one byte.
    if (inputTokens === null) return byteCount + TEMPLATE_MARGIN_TOKENS + this.#maxInputExcess;
    if (this.#plannedInputSum === 0) {
      return Math.ceil(inputTokens * INITIAL_INPUT_RATIO) + TEMPLATE_MARGIN_TOKENS;
    }
    const scaledTokens = Math.ceil(inputTokens * this.#countedInputSum / this.#plannedInputSum);
    return Math.max(scaledTokens, inputTokens + this.#maxInputExcess);
  }
}
