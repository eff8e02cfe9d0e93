import { basename } from "node:path";
import { createInputError } from "../../util/error.ts";
import { type Bytes, computeSha256, createSha256 } from "../../util/hash.ts";
import { readSource } from "../../util/source.ts";
import { printToStderr, redrawLine, sanitizeText } from "../terminal.ts";

/** The content that one manifest digest covers: files in one directory, or text. */
export interface DigestSource {
  /** Shown to the user. It never includes the text, which may be secret. */
  description: string;
  content: { paths: string[] } | { text: string | Bytes };
}

const MIN_PROGRESS_BYTES = 64 * 1024 * 1024;
const REDRAW_INTERVAL_MS = 100;
const MAX_NAMES_SHOWN = 6;

export function createTextSource(text: string | Bytes, description: string): DigestSource {
  return { description, content: { text } };
}

/** `label` names the files in the error for a missing file or a dangling link. */
export async function createFileSource(paths: string[], label: string): Promise<DigestSource> {
  for (const path of paths) {
    if ((await Deno.stat(path).catch(() => undefined))?.isFile) continue;
    const message = `${label}: ${basename(path)} is missing, or is not a file`;
    throw createInputError("unreadable_file", message);
  }
  const sorted = paths.toSorted();
  const names = sorted.map((path) => basename(path));
  const description = names.length > MAX_NAMES_SHOWN
    ? `${names.length} files, ${names[0]} to ${names.at(-1)}`
    : names.join(", ");
  return { description, content: { paths: sorted } };
}

/** Caches digests, so that a file in several sources is read once. */
export class SourceHasher {
  readonly #digests = new Map<string, string>();

  /** Returns the digest of a single file or, for several files, of their `sha256sum` output. */
  async hashSource({ content }: DigestSource): Promise<string> {
    if ("text" in content) return computeSha256(content.text);
    let listing = "";
    for (const [index, path] of content.paths.entries()) {
      const counterText = content.paths.length > 1
        ? ` (${index + 1} of ${content.paths.length})`
        : "";
      listing += `${await this.hashFile(path, counterText)}  ${basename(path)}\n`;
    }
    return content.paths.length === 1 ? this.hashFile(content.paths[0]) : computeSha256(listing);
  }

  async hashFile(path: string, counterText = ""): Promise<string> {
    if (!this.#digests.has(path)) {
      this.#digests.set(path, await hashFileWithProgress(path, counterText));
    }
    return this.#digests.get(path)!;
  }
}

async function hashFileWithProgress(path: string, counterText: string): Promise<string> {
  const { size } = await Deno.stat(path);
  const sizeGb = (size / 1e9).toFixed(2);
  const title = `Hashing ${sanitizeText(basename(path))}${counterText}, ${sizeGb} GB`;
  const isAnimated = size >= MIN_PROGRESS_BYTES && Deno.stderr.isTerminal();
  if (size >= MIN_PROGRESS_BYTES && !isAnimated) printToStderr(`${title}\n`);
  const hash = createSha256();
  let [hashedBytes, lastDrawMs] = [0, -Infinity];
  try {
    for await (const chunk of readSource({ path }, basename(path))) {
      hash.update(chunk);
      hashedBytes += chunk.length;
      if (!isAnimated || performance.now() - lastDrawMs < REDRAW_INTERVAL_MS) continue;
      lastDrawMs = performance.now();
      redrawLine(`${String(Math.floor(100 * hashedBytes / size)).padStart(3)}%  ${title}`);
    }
  } finally {
    if (isAnimated) redrawLine();
  }
  return hash.digest("hex");
}
