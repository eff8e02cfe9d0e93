// Changes to a body that apply in the same way to every JSON protocol.
import type { ApiRequest } from "../protocols/protocol.ts";
import type { Manifest } from "../schema/manifest.ts";
import { type Bytes, encodeUtf8 } from "../util/hash.ts";
import type { JsonObject } from "../util/json.ts";

const OPENING_BRACE = 0x7b;

/** Separates the fields that `extra` adds from those that it removes with a null. */
export function splitExtra(extra?: JsonObject): { extra?: JsonObject; removedFields: string[] } {
  const entries = Object.entries(extra ?? {});
  return {
    extra: extra && Object.fromEntries(entries.filter(([, value]) => value !== null)),
    removedFields: entries.filter(([, value]) => value === null).map(([field]) => field),
  };
}

/** Undefined if `bytes` is in another format, such as multipart. */
export function parseJsonBody(bytes: Uint8Array): JsonObject | undefined {
  return bytes[0] === OPENING_BRACE ? JSON.parse(new TextDecoder().decode(bytes)) : undefined;
}

/** Removes top-level fields, and replaces the model if `model` is set. Key order is preserved. */
export function applyOverrides(bytes: Bytes, removedFields: string[], model?: string): Bytes {
  const body = (removedFields.length > 0 || model !== undefined) && parseJsonBody(bytes);
  if (!body) return bytes;
  for (const field of removedFields) delete body[field];
  if (model !== undefined) body.model = model;
  return encodeUtf8(JSON.stringify(body));
}

/** Applies an engine's own `extra` and limit field, which override the fields of a trace row. */
export function applyEngineFields(
  request: ApiRequest,
  { extra: engineExtra, max_tokens_field }: Manifest["engines"][string],
): ApiRequest {
  if (request.audio || !engineExtra && !max_tokens_field) return request;
  let { prompt, extra } = request;
  if (engineExtra) extra = { ...extra, ...splitExtra(engineExtra).extra };
  if (max_tokens_field && prompt.kind === "payload") {
    const { max_tokens, max_completion_tokens, ...fields } = prompt.body;
    const limit = max_tokens ?? max_completion_tokens ?? null;
    if (limit !== null) prompt = { ...prompt, body: { ...fields, [max_tokens_field]: limit } };
  }
  return { ...request, prompt, extra };
}
