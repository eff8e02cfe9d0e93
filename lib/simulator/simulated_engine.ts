import Denque from "denque";
import { OutputModel } from "./output_model.ts";
import { PrefixCache, type TokenizedPrompt } from "./prefix_cache.ts";
import type { SimulatorSettings } from "./settings.ts";

export interface Generation {
  prompt: TokenizedPrompt;
  outputTokens: number;
  /** Set when the client disconnects; the slot is then released at the next decode step. */
  isCancelled?: boolean;
  onToken?(index: number): void;
  onComplete(cachedTokens: number): void;
}

/** A timing model of an engine: slots, a prefix cache, and an ITL that grows with batch size. */
export class SimulatedEngine {
  readonly cache: PrefixCache;
  readonly outputModel: OutputModel;
  readonly totals = { promptTokens: 0, cachedTokens: 0 };
  runningCount = 0;
  readonly #queue = new Denque<{ generation: Generation; arrivedAt: number }>();

  constructor(readonly settings: SimulatorSettings) {
    this.cache = new PrefixCache(settings.cache_tokens);
    this.outputModel = new OutputModel(settings);
  }

  get queueLength(): number {
    return this.#queue.length;
  }

  submitGeneration(generation: Generation): void {
    this.#queue.push({ generation, arrivedAt: performance.now() });
    if (this.runningCount < this.settings.slots) this.#startNextGeneration(0);
  }

  /** Each due time is computed from the previous one, so timer delays do not accumulate. */
  #startNextGeneration(slotReleasedAt: number): void {
    const next = this.#queue.shift();
    if (!next) return;
    const { generation, arrivedAt } = next;
    const { ttft_ms, prefill_ms_per_token, itl_ms, itl_ms_per_request } = this.settings;
    const cachedTokens = this.cache.insertPrompt(generation.prompt);
    this.totals.promptTokens += generation.prompt.tokenCount;
    this.totals.cachedTokens += cachedTokens;
    this.runningCount++;
    let dueAt = Math.max(slotReleasedAt, arrivedAt) + ttft_ms +
      (generation.prompt.tokenCount - cachedTokens) * prefill_ms_per_token;
    let index = 0;
    const runDecodeStep = (): void => {
      while (!generation.isCancelled) {
        const waitMs = dueAt - performance.now();
        if (waitMs > 0) return void setTimeout(runDecodeStep, Math.ceil(waitMs));
        if (index < generation.outputTokens) generation.onToken?.(index);
        if (++index >= generation.outputTokens) break;
        dueAt += itl_ms + itl_ms_per_request * (this.runningCount - 1);
      }
      // A stream can be cancelled while its last token is enqueued.
      if (!generation.isCancelled) generation.onComplete(cachedTokens);
      this.runningCount--;
      this.#startNextGeneration(Math.min(dueAt, performance.now()));
    };
    setTimeout(runDecodeStep, generation.isCancelled ? 0 : Math.max(0, dueAt - performance.now()));
  }
}
