import type { Manifest } from "../schema/manifest.ts";
import { getSecretKey } from "./secrets.ts";
import type { HeaderMap } from "./transport.ts";
import { createInputError } from "../util/error.ts";

/** These control message framing and routing, so only the transport sets them. */
export const FRAMING_HEADERS = ["content-length", "transfer-encoding", "connection", "host"];
export const PRINTABLE_ASCII = /^[\t -~]*$/;
const HEADER_NAME = /^[\w.-]+$/;

function throwHeaderError(message: string): never {
  throw createInputError("invalid_header", message);
}

/** Validates the headers and secrets, and merges them by engine. Errors never include a value. */
export function buildHeaderMaps(
  { engines }: Manifest,
  { headers = {}, secrets = {} }: Partial<Record<"headers" | "secrets", Record<string, HeaderMap>>>,
): Record<string, HeaderMap> {
  const maps = Object.fromEntries(Object.keys(engines).map((name) => [name, {} as HeaderMap]));
  for (const [option, valuesByEngine] of Object.entries({ headers, secrets })) {
    for (const [engine, values] of Object.entries(valuesByEngine)) {
      if (!Object.hasOwn(maps, engine)) {
        throwHeaderError(`the keys of ${option} must be among ${Object.keys(maps).join(", ")}`);
      }
      for (const [name, value] of Object.entries(values)) {
        if (!HEADER_NAME.test(name) || typeof value !== "string" || !PRINTABLE_ASCII.test(value)) {
          throwHeaderError(`${option}.${engine} must map names to printable ASCII strings`);
        }
        const key = option === "secrets" ? getSecretKey(name) : name.toLowerCase();
        if (FRAMING_HEADERS.includes(key)) throwHeaderError(`headers cannot set ${key}`);
        maps[engine][key] = value;
      }
    }
  }
  return maps;
}
