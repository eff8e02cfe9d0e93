import { readSource, type Source } from "../util/source.ts";
import { decodeUtf8 } from "../util/strict_json.ts";
import { readAllBytes } from "../util/read_all.ts";

export async function readStoredText(source: Source, maxBytes = Infinity): Promise<string> {
  const label = "a stored file";
  return decodeUtf8(await readAllBytes(readSource(source, label), label, maxBytes), label);
}
