// Parses and validates request bodies, on the HTTP thread or, if they are large, a task thread.
import { RunbindError } from "../util/error.ts";
import { formatCount } from "../util/format.ts";
import { isObject } from "../util/json.ts";
import { decodeUtf8, parseStrictJson } from "../util/strict_json.ts";
import {
  CompareRequest,
  RerunRequest,
  RunRequest,
  SampleRequest,
  VerifyRequest,
} from "../schema/api.ts";
import { GateRequest, PruneRequest } from "../schema/history.ts";
import { parseWithSchema } from "../schema/parse.ts";
import { RunPatch } from "../schema/run_metadata.ts";

const DESCRIPTION = "the request body";
const PARSE_OPTIONS = { label: DESCRIPTION, code: "invalid_request" };

/** `limitReportSize` keeps every report below this, as a JSON string. */
export const MAX_JSON_TOKENS = 13_000_000;
const MAX_INDENT_BYTES = 256;
const [COMMA, BRACKET, BRACE, BACKSLASH, SPACE] = new TextEncoder().encode(",[{\\ ");

/**
 * The parser allocates tens of bytes for each value, escape and byte of a whitespace run, so a body's
 * size alone does not bound its memory. Strings count too, since one may contain a document.
 */
function decodeBody(bytes: Uint8Array): string {
  let tokenCount = 0;
  for (let index = 0, runLength = 0; index < bytes.length; index++) {
    const byte = bytes[index];
    runLength = byte <= SPACE ? runLength + 1 : 0;
    if (
      byte === COMMA || byte === BRACKET || byte === BRACE || byte === BACKSLASH ||
      runLength > MAX_INDENT_BYTES
    ) tokenCount++;
  }
  if (tokenCount <= MAX_JSON_TOKENS) return decodeUtf8(bytes, DESCRIPTION);
  const message = `${DESCRIPTION} has more than ${formatCount(MAX_JSON_TOKENS)} ` +
    "values, escapes and bytes of padding; use the command line, which has no such limit";
  throw new RunbindError("too_large", "too_large", message);
}

/** Returns undefined for undefined, as `JSON.stringify` does. */
function toJsonText(document: unknown): string {
  return typeof document === "string" ? document : JSON.stringify(document);
}

function parseJsonBody(bytes: Uint8Array, keepAsText?: string): unknown {
  return parseStrictJson(decodeBody(bytes), DESCRIPTION, { keepAsText });
}

/** `manifest` is the source text, because a float's notation (`0.0` or `0`) can affect a digest. */
export type RunBody = RunRequest & { manifest: string };

export const BODY_PARSERS = {
  run: (bytes: Uint8Array): RunBody =>
    parseWithSchema(RunRequest, parseJsonBody(bytes, "manifest"), PARSE_OPTIONS) as RunBody,

  rerun: (bytes: Uint8Array): RerunRequest =>
    parseWithSchema(RerunRequest, bytes.length > 0 ? parseJsonBody(bytes) : {}, PARSE_OPTIONS),

  edit: (bytes: Uint8Array): RunPatch =>
    parseWithSchema(RunPatch, parseJsonBody(bytes), PARSE_OPTIONS),

  prune: (bytes: Uint8Array): PruneRequest =>
    parseWithSchema(PruneRequest, parseJsonBody(bytes), PARSE_OPTIONS),

  gate: (bytes: Uint8Array): GateRequest =>
    parseWithSchema(GateRequest, parseJsonBody(bytes), PARSE_OPTIONS),

  sample: (bytes: Uint8Array): SampleRequest =>
    parseWithSchema(SampleRequest, bytes.length > 0 ? parseJsonBody(bytes) : {}, PARSE_OPTIONS),

  verify(bytes: Uint8Array): { report: string; results?: string; manifest?: string; key?: string } {
    const text = decodeBody(bytes);
    const body = /^\s*</.test(text)
      ? null
      : parseStrictJson(text, DESCRIPTION, { keepAsText: "report" });
    if (!isObject(body) || !("report" in body) || "envelope" in body) return { report: text };
    const { report, key, ...texts } = parseWithSchema(VerifyRequest, body, PARSE_OPTIONS);
    return { ...texts, report: toJsonText(report), key: toJsonText(key) };
  },

  compare(bytes: Uint8Array): CompareRequest & { reports?: string[]; key?: string } {
    const body = parseWithSchema(CompareRequest, parseJsonBody(bytes), PARSE_OPTIONS);
    return { ...body, reports: body.reports?.map(toJsonText), key: toJsonText(body.key) };
  },
};

export type BodyName = keyof typeof BODY_PARSERS;
export type ParsedBody<Name extends BodyName> = ReturnType<typeof BODY_PARSERS[Name]>;
