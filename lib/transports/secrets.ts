// Substitutes secret values for their placeholders, after the request has been hashed and copied.
import { Buffer } from "node:buffer";
import { PROTOCOLS } from "../protocols/registry.ts";
import { createInputError } from "../util/error.ts";
import { listSecretNames, SECRET_PLACEHOLDER } from "../schema/credentials.ts";
import { getEngineWorkload } from "../schema/engine_settings.ts";
import type { Manifest } from "../schema/manifest.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import type { HeaderMap, Transport } from "./transport.ts";

const JSON_STRING = /"(?:[^"\\]|\\.)*"/g;

/**
 * A secret is kept in its engine's header map under this key, which is not a valid header name. It
 * is therefore passed to threads and redacted like a header, and is never stored.
 */
export function getSecretKey(name: string): string {
  return `{secret:${name}}`;
}

export function isSecretKey(key: string): boolean {
  return key.startsWith("{");
}

/** Throws if a placeholder has no value. `getField` names the field in the error's advice. */
export function requireSecrets(
  manifest: Manifest,
  headers: Record<string, HeaderMap>,
  getField = (name: string, _engine: string): string => `secrets.${name}`,
): void {
  for (const engine of Object.keys(manifest.engines)) {
    const name = listSecretNames(manifest, engine)
      .find((name) => !headers[engine]?.[getSecretKey(name)]);
    if (!name) continue;
    const message = `${getSecretKey(name)} has no value for engine ${engine}`;
    const field = getField(name, engine);
    throw createInputError("secret_missing", message).withAdvice({ action: "set", field });
  }
}

function fillSecrets(text: string, headers: HeaderMap, encode: (value: string) => string): string {
  return text.replace(SECRET_PLACEHOLDER, (key) => key in headers ? encode(headers[key]) : key);
}

/** Preserves every character that is valid in a path, including "/" and "%". */
function encodePath(value: string): string {
  return value.replace(/[^\w!$%&'()*+,./:;=@~-]/g, encodeURIComponent);
}

/** The URL with its secrets substituted, and `headers` without the secrets. */
export function resolveTarget(
  url: string,
  headers: HeaderMap,
): { url: string; headers: HeaderMap } {
  const [, location, query] = /^([^?]*)(.*)$/s.exec(url)!;
  return {
    url: fillSecrets(location, headers, encodePath) +
      fillSecrets(query, headers, encodeURIComponent),
    headers: Object.fromEntries(Object.entries(headers).filter(([key]) => !isSecretKey(key))),
  };
}

/** Opens a transport that fills the placeholders of an engine's URL and of its `extra`. */
export async function openTransportWithSecrets(
  openTransport: (url: string, headers: HeaderMap) => Transport | Promise<Transport>,
  plan: RunPlan,
  engine: string,
  headers: HeaderMap,
): Promise<Transport> {
  const { extra = {} } = getEngineWorkload(plan.manifest, engine);
  const { api, url } = plan.targets[engine];
  const target = resolveTarget(url, { ...PROTOCOLS[api].createHeaders(), ...headers });
  const transport = await openTransport(target.url, target.headers);
  // Whole JSON strings are matched, so a placeholder inside a prompt is not substituted.
  const replacements = [...JSON.stringify(extra).matchAll(JSON_STRING)].flatMap(([literal]) => {
    const filled = fillSecrets(literal, headers, (secret) => JSON.stringify(secret).slice(1, -1));
    return filled === literal ? [] : [[Buffer.from(literal), Buffer.from(filled)]];
  });
  if (replacements.length === 0) return transport;
  const encodeRequest = transport.encodeRequest.bind(transport);
  transport.encodeRequest = (body, requestHeaders) =>
    encodeRequest(
      replacements.reduce((bytes, [literal, filled]) => {
        const index = bytes.indexOf(literal);
        const suffix = bytes.subarray(index + literal.length);
        return index < 0 ? bytes : Buffer.concat([bytes.subarray(0, index), filled, suffix]);
      }, Buffer.from(body.buffer, body.byteOffset, body.length) as Buffer),
      requestHeaders,
    );
  return transport;
}
