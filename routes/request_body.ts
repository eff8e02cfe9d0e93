// Reads request bodies within the limits on their size, total size and transfer rate.
import type { Context, MiddlewareHandler } from "hono";
import { createInputError, RunbindError } from "../lib/util/error.ts";
import { formatCount } from "../lib/util/format.ts";
import type { Bytes } from "../lib/util/hash.ts";
import { createSizeError } from "../lib/util/read_all.ts";
import { BODY_PARSERS, type BodyName, type ParsedBody } from "../lib/service/body_parsers.ts";
import type { Limits } from "../lib/service/limits.ts";
import type { Service } from "../lib/service/service.ts";

const DESCRIPTION = "the request body";
/** Parsing this size takes a few milliseconds at most, which is less than starting a thread. */
const MAX_INLINE_PARSE_BYTES = 128 * 1024;

/** Throws as soon as the body or its Content-Length exceeds `maxBytes`, or the body times out. */
export async function* readBodyChunks(
  c: Context,
  { body_idle_seconds, body_bytes_per_second }: Limits,
  maxBytes: number,
): AsyncGenerator<Uint8Array> {
  if (Number(c.req.header("Content-Length")) > maxBytes) {
    throw createSizeError(DESCRIPTION, maxBytes);
  }
  const reader = c.req.raw.body?.getReader();
  if (!reader) return;
  const timeoutError = new RunbindError(
    "timeout",
    "body_timeout",
    `${DESCRIPTION} fell ${body_idle_seconds} seconds behind the minimum rate of ` +
      `${formatCount(body_bytes_per_second)} bytes per second`,
  );
  try {
    // Each chunk extends the deadline, capped at `body_idle_seconds` to bound a later stall.
    for (let byteCount = 0, remainingMs = body_idle_seconds * 1000;;) {
      const startMs = performance.now();
      const read = Promise.withResolvers<ReadableStreamReadResult<Uint8Array>>();
      const timer = setTimeout(() => read.reject(timeoutError), Math.max(0, remainingMs));
      reader.read().then(
        read.resolve,
        () => read.reject(createInputError("body_cut", `${DESCRIPTION} is truncated`)),
      );
      const { value: chunk } = await read.promise.finally(() => clearTimeout(timer));
      if (!chunk) return;
      byteCount += chunk.length;
      if (byteCount > maxBytes) throw createSizeError(DESCRIPTION, maxBytes);
      remainingMs += chunk.length / body_bytes_per_second * 1000 - (performance.now() - startMs);
      remainingMs = Math.min(remainingMs, body_idle_seconds * 1000);
      yield chunk;
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** A body counts towards `bufferedBytes` until its handler returns and frees the parsed form. */
export function releaseBodyBytes(service: Service): MiddlewareHandler {
  return async (c, next) => {
    await next().finally(() => service.bufferedBytes -= c.get("bufferedBytes") ?? 0);
  };
}

export async function bufferBody(c: Context, service: Service, maxBytes: number): Promise<Bytes> {
  const { limits } = service;
  const checkCapacity = (byteCount: number): void => {
    if (service.bufferedBytes + byteCount <= limits.buffered_body_bytes) return;
    const message = "the request bodies in progress would exceed the limit of " +
      `${formatCount(limits.buffered_body_bytes)} bytes in total; retry shortly`;
    throw new RunbindError("busy", "too_many_bytes", message);
  };
  const declaredBytes = Number(c.req.header("Content-Length"));
  if (declaredBytes <= maxBytes) checkCapacity(declaredBytes);
  // A resizable buffer grows without copying, and `resize(0)` frees it before garbage collection.
  const buffer = new ArrayBuffer(0, { maxByteLength: maxBytes });
  try {
    for await (const chunk of readBodyChunks(c, limits, maxBytes)) {
      checkCapacity(chunk.length);
      const offset = buffer.byteLength;
      buffer.resize(offset + chunk.length);
      new Uint8Array(buffer).set(chunk, offset);
      service.bufferedBytes += chunk.length;
      c.set("bufferedBytes", buffer.byteLength);
    }
    return new Uint8Array(buffer.slice());
  } finally {
    buffer.resize(0);
  }
}

export async function readBody<Name extends BodyName>(
  c: Context,
  service: Service,
  name: Name,
  maxBytes: number,
): Promise<ParsedBody<Name>> {
  const bytes = await bufferBody(c, service, maxBytes);
  const body = bytes.length <= MAX_INLINE_PARSE_BYTES
    ? BODY_PARSERS[name](bytes)
    : await service.taskPool.runTask("parse", { name, bytes });
  return body as ParsedBody<Name>;
}
