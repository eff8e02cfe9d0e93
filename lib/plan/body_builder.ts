import { Buffer } from "node:buffer";
import { type Bytes, encodeUtf8 } from "../util/hash.ts";
import type {
  ApiRequest,
  EncodedBody,
  EncodeOptions,
  HistoryTurn,
  Protocol,
} from "../protocols/protocol.ts";
import { getProtocol } from "../protocols/registry.ts";
import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { Workload } from "../schema/manifest.ts";
import { DEFAULT_IMAGE_SIZE } from "../schema/workload_values.ts";
import { applyEngineFields, applyOverrides, splitExtra } from "./body_overrides.ts";
import { ImageGenerator } from "./image_generator.ts";
import { getImageCount } from "./images.ts";
import { createModelSelector } from "./model_mix.ts";
import { hasModelOverride } from "./requested_models.ts";
import {
  countSharedBlocks,
  createUniqueBlock,
  getPromptByteLength,
  type PromptBlocks,
  PromptGenerator,
} from "./prompt_generator.ts";
import type { PlannedRequest } from "./request_source.ts";
import type { PlannedStep, RunPlan } from "./run_plan.ts";
import { WORD_BYTES } from "./vocabulary.ts";

/** An earlier request of a session, with the engine's reply. */
export interface HistoryEntry extends Omit<HistoryTurn, "prompt"> {
  request: PlannedRequest;
  /** The tokens of the prompt and the reply that the engine has processed, if known. */
  contextTokens?: number | null;
}

interface RequestBody {
  /** Valid until the next call of `buildBody`. */
  bytes: Bytes;
  /** This many leading bytes equal those of the previous body. */
  unchangedByteCount?: number;
  input_tokens: number | null;
  output_tokens: number | null;
  items?: EncodedBody["items"];
}

const SALT_WORD_COUNT = 6;
const WARM_UP_OUTPUT_TOKENS = 8;
const PLACEHOLDER = "\0prompt\0";
const ESCAPED_PLACEHOLDER = JSON.stringify(PLACEHOLDER).slice(1, -1);
/** Above the block id of any generated prompt. */
const REPLY_ID_BASE = 2 ** 52;
const MAX_TEMPLATES = 4096;

/** Encodes a step's planned requests in the engine's protocol, for preflight and for execution. */
export class BodyBuilder {
  readonly #protocol: Protocol;
  readonly #options: EncodeOptions;
  readonly #engine: RunPlan["manifest"]["engines"][string];
  readonly #removedFields: string[];
  readonly #selectModel?: (sessionIndex: number) => string;
  readonly #hasModelOverride: boolean;
  readonly #generator: PromptGenerator;
  /** By output token limit and, in a mix, model: the bytes around a prompt's text and images. */
  readonly #templates = new Map<string | number | null, Bytes[]>();
  readonly #workload: Workload;
  readonly #salt: string;
  #imageGenerator?: ImageGenerator;
  #buffer: Bytes = new Uint8Array(0);
  /** The previous body's prompt and the bytes before it, if that body is in `#buffer`. */
  #bufferedBlocks?: PromptBlocks;
  #bufferedPrefix: Bytes = this.#buffer;

  constructor(plan: RunPlan, step: Pick<PlannedStep, "engine" | "salt">) {
    const { api, model } = plan.targets[step.engine];
    this.#protocol = getProtocol(api, plan.manifest.workload);
    this.#generator = new PromptGenerator(plan.vocabulary, step.salt);
    const salt = step.salt ? this.#createSalt(0) : undefined;
    const workload = getEngineWorkload(plan.manifest, step.engine);
    const { extra, removedFields } = plan.data.kind === "audio"
      // A form is not JSON, so its protocol omits the null fields.
      ? { extra: workload.extra, removedFields: [] }
      : splitExtra(workload.extra);
    this.#options = { ...workload, extra, model, salt };
    this.#engine = plan.manifest.engines[step.engine];
    this.#removedFields = removedFields;
    this.#workload = workload;
    this.#salt = step.salt;
    this.#selectModel = createModelSelector(workload);
    this.#hasModelOverride = hasModelOverride(plan.manifest);
  }

  /** `history` is empty unless `request` appends to its session's history. */
  buildBody(request: PlannedRequest, history: HistoryEntry[], sessionIndex = 0): RequestBody {
    if (this.#selectModel) this.#options.model = this.#selectModel(sessionIndex);
    const { prompt, input_tokens, output_tokens } = request;
    const previousBlocks = this.#bufferedBlocks;
    this.#bufferedBlocks = undefined;
    if (prompt.kind === "raw") {
      return { bytes: encodeUtf8(prompt.body), input_tokens, output_tokens };
    }
    if (
      prompt.kind !== "blocks" || history.length > 0 || request.extra || request.replay_key ||
      request.batch
    ) {
      const turns = history.map((entry) => ({ ...entry, ...this.#resolvePrompt(entry.request) }));
      const options = request.play_index
        ? { ...this.#options, salt: this.#createSalt(request.play_index) }
        : this.#options;
      const apiRequest = applyEngineFields(this.#resolvePrompt(request), this.#engine);
      const body = this.#protocol.encodeRequest(apiRequest, turns, options);
      const saltedTokens = input_tokens && input_tokens + body.saltTokenCount;
      return {
        bytes: this.#applyOverrides(body.bytes, request),
        input_tokens: saltedTokens,
        output_tokens: body.outputTokenLimit,
        items: body.items,
      };
    }
    const template = this.#getTemplate(request), prefix = template[0];
    let offset = prefix.length + getPromptByteLength(prompt.blocks);
    let byteLength = offset + template[1].length;
    for (let index = 2; index < template.length; index++) {
      byteLength += this.#getImageGenerator().byteLength + template[index].length;
    }
    // Consecutive requests of an agent share most of their prompt, which is not generated again.
    let sharedCount = previousBlocks ? countSharedBlocks(previousBlocks, prompt.blocks) : 0;
    if (sharedCount > 0 && Buffer.compare(prefix, this.#bufferedPrefix) !== 0) sharedCount = 0;
    if (this.#buffer.length < byteLength) {
      this.#buffer = new Uint8Array(2 * byteLength);
      sharedCount = 0;
    }
    this.#buffer.set(this.#bufferedPrefix = prefix);
    this.#generator.writeBytes(prompt.blocks, this.#buffer, prefix.length, sharedCount);
    this.#bufferedBlocks = prompt.blocks;
    for (let index = 1; index < template.length; index++) {
      if (index > 1) {
        const image = this.#getImageGenerator().generateImage(prompt.blocks, index - 2);
        this.#buffer.set(image, offset);
        offset += image.length;
      }
      this.#buffer.set(template[index], offset);
      offset += template[index].length;
    }
    const bytes = this.#buffer.subarray(0, byteLength);
    const unchangedByteCount = sharedCount * prompt.blocks.block_size * WORD_BYTES;
    return { bytes, unchangedByteCount, input_tokens, output_tokens };
  }

  /** A short request with the fields of `sample`, and a prompt that is unique to `index`. */
  buildWarmUpBody(sample: PlannedRequest, index: number): Bytes {
    const text = this.#generator.generateText(createUniqueBlock(index, 2 * WARM_UP_OUTPUT_TOKENS));
    const request = { ...this.#resolvePrompt(sample, text), output_tokens: WARM_UP_OUTPUT_TOKENS };
    return this.#applyOverrides(
      this.#protocol.encodeWarmUpRequest(
        applyEngineFields(request, this.#engine),
        text,
        this.#options,
      ),
      sample,
    );
  }

  /** Removes the fields that are null in `extra`. An override also replaces the row's model. */
  #applyOverrides(bytes: Bytes, { prompt, extra, audio }: PlannedRequest): Bytes {
    if (audio) return bytes;
    const replacesModel = this.#hasModelOverride && (prompt.kind === "payload" || extra?.model);
    return applyOverrides(
      bytes,
      this.#removedFields,
      replacesModel ? this.#options.model : undefined,
    );
  }

  /** Text that replaces the reply to the request at plan index `index`, which was skipped. */
  generateReply(index: number, tokenCount: number): string {
    return ` ${this.#generator.generateText(createUniqueBlock(REPLY_ID_BASE + index, tokenCount))}`;
  }

  #createSalt(playIndex: number): EncodeOptions["salt"] {
    const text = this.#generator.generateText(createUniqueBlock(-2 - playIndex, SALT_WORD_COUNT));
    return { text: `${text}\n`, tokenCount: SALT_WORD_COUNT + 1 };
  }

  /** Replaces prompt blocks with `text`, by default the text that they generate. */
  #resolvePrompt(request: PlannedRequest, text?: string): ApiRequest {
    if (request.batch) {
      const rows = request.batch.rows.map((row) => this.#resolvePrompt(row));
      const query = request.batch.query && this.#generator.generateText(request.batch.query);
      return { ...rows[0], batch: { rows, query } };
    }
    if (request.prompt.kind !== "blocks") return request as ApiRequest;
    const { blocks } = request.prompt;
    const images = Array.from(
      { length: getImageCount(this.#workload, request) },
      (_, index) =>
        text === PLACEHOLDER
          ? text
          : this.#getImageGenerator().generateImage(blocks, index).toString("latin1"),
    );
    text ??= this.#generator.generateText(blocks);
    return { ...request, prompt: { kind: "synthetic", text, images } } as ApiRequest;
  }

  #getImageGenerator(): ImageGenerator {
    const { image_size = DEFAULT_IMAGE_SIZE, seed } = this.#workload;
    return this.#imageGenerator ??= new ImageGenerator(image_size, seed, this.#salt);
  }

  #getTemplate(request: PlannedRequest): Bytes[] {
    const limit = request.output_tokens;
    const imageCount = getImageCount(this.#workload, request);
    const key = this.#selectModel || imageCount > 0
      ? `${limit} ${imageCount} ${this.#options.model}`
      : limit;
    let template = this.#templates.get(key);
    if (template) return template;
    const placeholder = this.#resolvePrompt(request, PLACEHOLDER);
    const body = this.#protocol.encodeRequest(placeholder, [], this.#options);
    const bytes = this.#applyOverrides(body.bytes, request);
    template = [];
    const buffer = Buffer.from(bytes);
    let start = 0;
    while (template.length <= imageCount) {
      const end = buffer.indexOf(ESCAPED_PLACEHOLDER, start);
      template.push(bytes.subarray(start, end));
      start = end + ESCAPED_PLACEHOLDER.length;
    }
    template.push(bytes.subarray(start));
    if (this.#templates.size < MAX_TEMPLATES) this.#templates.set(key, template);
    return template;
  }
}
