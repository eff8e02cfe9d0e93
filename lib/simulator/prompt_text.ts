import { crc32 } from "node:zlib";
import { isObject } from "../util/json.ts";

/** The prompt tokens that each image counts as, whatever its size. */
const IMAGE_TOKENS = 256;

/** The texts of messages or content blocks of any API. An image is words that identify it. */
export function listPromptTexts(value: unknown): string[] {
  if (typeof value === "string") return [value];
  if (Array.isArray(value)) return value.flatMap(listPromptTexts);
  if (!isObject(value)) return [];
  const image = value.image_url ?? (value.type === "image" ? value.source : undefined);
  if (!image) return listPromptTexts(value.text ?? value.content ?? value.output);
  const source = isObject(image) ? image.url ?? image.data : image;
  return [`${crc32(String(source))} `.repeat(IMAGE_TOKENS)];
}
