// The input files of the tools, generated from a fixed seed.
import { createSeededRandom, sampleNormal } from "../../lib/util/random.ts";
import { DEFAULT_VOCABULARY } from "../../lib/plan/vocabulary.ts";

export const BLOCK_TOKENS = 512;
/** The size of the public Mooncake conversation trace. */
export const LARGE_TRACE = { rows: 12_031, mean_input_tokens: 12_000 };
export const GROWTH_INPUT_TOKENS = 1000;

/** Tools that read prompts from a file tokenize each once, and then repeat them. */
export const DISTINCT_PROMPTS = 16;

const MAX_INPUT_TOKENS = 126_000;
const ROWS_PER_SECOND = 3.4;
const PREFIX_REUSE_PROBABILITY = 0.6;

function formatJsonLines(rows: object[]): string {
  return rows.map((row) => `${JSON.stringify(row)}\n`).join("");
}

export function generatePromptLines(tokens: number): string {
  const random = createSeededRandom(tokens);
  const sampleWord = (): string =>
    DEFAULT_VOCABULARY[Math.floor(random() * DEFAULT_VOCABULARY.length)];
  const createRow = (): object => ({
    prompt: Array.from({ length: tokens }, sampleWord).join(" "),
  });
  return formatJsonLines(Array.from({ length: DISTINCT_PROMPTS }, createRow));
}

/** A Mooncake trace with log-normal lengths, in which most rows share a prefix with a recent row. */
export function generateTrace(count: number, meanInputTokens: number) {
  const random = createSeededRandom(count);
  const sampleLength = (mean: number): number =>
    Math.ceil(mean * Math.exp(sampleNormal(random) - 0.5));
  const rows: { hash_ids: number[] }[] = [];
  let [nextId, hashIdCount] = [0, 0];
  for (let index = 0; index < count; index++) {
    const input_length = Math.min(MAX_INPUT_TOKENS, sampleLength(meanInputTokens));
    const blockCount = Math.ceil(input_length / BLOCK_TOKENS);
    const prefixRow = random() < PREFIX_REUSE_PROBABILITY && rows.at(-Math.ceil(random() * 100));
    // A row's last block is a partial one, and so is never shared.
    const hash_ids = prefixRow ? prefixRow.hash_ids.slice(0, -1).slice(0, blockCount - 1) : [];
    while (hash_ids.length < blockCount) hash_ids.push(nextId++);
    hashIdCount += blockCount;
    const timestamp = Math.round(1000 * index / ROWS_PER_SECOND);
    const row = { timestamp, input_length, output_length: sampleLength(340), hash_ids };
    rows.push(row);
  }
  return { text: formatJsonLines(rows), hashIdCount };
}
