import { readdirSync } from "node:fs";
import { appendAdvice } from "../../lib/util/advice.ts";
import { RunbindError } from "../../lib/util/error.ts";
import { encodeUtf8 } from "../../lib/util/hash.ts";
import { readTrace } from "../../lib/traces/read.ts";
import { writeSample } from "../../lib/traces/write_sample.ts";
import { assert } from "../support/test.ts";

export const EXAMPLES = readdirSync(new URL("../../examples/traces", import.meta.url)).sort();

export const getExample = (name) =>
  Deno.readTextFileSync(new URL(`../../examples/traces/${name}`, import.meta.url));

export const getFixture = (name) =>
  Deno.readTextFileSync(new URL(`../fixtures/${name}`, import.meta.url));

export const parseLines = (text) => text.trim().split("\n").map((line) => JSON.parse(line));

/** Accepts bytes, text, or an array of lines, each a string or an object. */
export function toSource(trace) {
  if (trace instanceof Uint8Array) return { bytes: trace };
  if (typeof trace === "string") return { bytes: encodeUtf8(trace) };
  return toSource(
    trace.map((row) => typeof row === "string" ? row : JSON.stringify(row)).join("\n"),
  );
}

export async function readAllRows(trace, options = {}) {
  const rows = [];
  const info = await readTrace(toSource(trace), options, (row) => rows.push(row));
  return { rows, info };
}

export async function sampleToText(trace, options = {}, readOptions = {}) {
  let text = "";
  const summary = await writeSample(toSource(trace), readOptions, options, (part) => {
    text += part;
  });
  return { text, summary };
}

/** `message` is matched against the error's message and its advice. */
export function assertTraceError(promise, code, message = /./) {
  return assert.rejects(promise, (error) => {
    assert.ok(error instanceof RunbindError, String(error));
    assert.match(appendAdvice(error.message, error.advice), message);
    assert.equal(error.code, code);
    return true;
  });
}

/** A Bailian row whose `input_length` is a multiple of the block size. */
export function createBailianRow(
  chat_id,
  parent_chat_id,
  timestamp,
  hash_ids = [1],
  overrides = {},
) {
  const input_length = hash_ids.length * 16;
  return {
    chat_id,
    parent_chat_id,
    timestamp,
    input_length,
    output_length: 1,
    turn: 1,
    hash_ids,
    ...overrides,
  };
}
