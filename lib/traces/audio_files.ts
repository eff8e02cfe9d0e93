import { Buffer } from "node:buffer";
import { readdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { AUDIO_FILE_NAME, type AudioClip, formatAudioRow } from "../schema/audio_clip.ts";
import { createInputError, getOsErrorCause } from "../util/error.ts";
import { encodeUtf8 } from "../util/hash.ts";

/** The base64 of a file must fit in one line of a trace. */
const MAX_FILE_BYTES = 12_000_000;
export const MAX_AUDIO_BYTES = 1_000_000_000;

/** By the container name of `music-metadata`. */
const EXTENSIONS = Object.entries({
  wav: /^WAVE/,
  flac: /^FLAC/,
  mp3: /^MPEG/,
  ogg: /^Ogg/,
  webm: /^EBML/,
  m4a: /M4A|mp4|isom/i,
});

/** The range of a WAV file's `data` chunk. A streaming encoder declares more than it writes. */
function findSampleRange(bytes: Uint8Array): { start: number; end: number } {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let start = 20; start <= file.length;) {
    const size = file.readUInt32LE(start - 4);
    const isData = file.toString("latin1", start - 8, start - 4) === "data";
    if (isData) return { start, end: Math.min(start + size, file.length) };
    start += size + size % 2 + 8;
  }
  return { start: 0, end: 0 };
}

/** Reads the container and the duration of an audio file, which `location` names in an error. */
export async function parseAudioClip(bytes: Uint8Array, location: string): Promise<AudioClip> {
  const { parseBuffer } = await import("music-metadata");
  const metadata = await parseBuffer(bytes, undefined, { duration: true, skipCovers: true })
    .catch(() => undefined);
  const { container = "", codec = "", duration, bitsPerSample = 0 } = metadata?.format ?? {};
  const [extension] = EXTENSIONS.find(([, pattern]) => pattern.test(container)) ?? [];
  if (!extension || !duration || !Number.isFinite(duration)) {
    const message = `${location} is not WAV, FLAC, MP3, M4A, Ogg or WebM audio of a known duration`;
    throw createInputError("invalid_audio", message);
  }
  const isPcm = extension === "wav" && /^(PCM|IEEE_FLOAT)$/.test(codec) && bitsPerSample >= 16;
  const pcm = isPcm && { ...findSampleRange(bytes), sampleBytes: Math.ceil(bitsPerSample / 8) };
  return { bytes, extension, seconds: duration, ...(pcm && { pcm }) };
}

function throwReadError(error: unknown): never {
  throw createInputError("unreadable_file", `cannot read the audio: ${getOsErrorCause(error)}`);
}

/**
 * Returns an `audio` trace of the file at `path`, or of the audio files below that directory in path
 * order. It holds no file names, so its digest depends only on the contents and their order.
 */
export async function createAudioTrace(path: string): Promise<Uint8Array<ArrayBuffer>> {
  const { isDirectory } = await Deno.stat(path).catch(throwReadError);
  const paths = isDirectory
    ? (await readdir(path, { recursive: true }).catch(throwReadError))
      .filter((name) => AUDIO_FILE_NAME.test(basename(name))).sort().map((name) => join(path, name))
    : [path];
  if (paths.length === 0) {
    const message = "the audio directory has no WAV, FLAC, MP3, M4A, Ogg or WebM file";
    throw createInputError("empty_workload", message);
  }
  let totalBytes = 0;
  for (const filePath of paths) {
    const { size } = await Deno.stat(filePath).catch(throwReadError);
    if (size <= MAX_FILE_BYTES && (totalBytes += size) <= MAX_AUDIO_BYTES) continue;
    const limits = `${MAX_FILE_BYTES} bytes per file or ${MAX_AUDIO_BYTES} bytes in total`;
    throw createInputError("invalid_audio", `${basename(filePath)} exceeds the limit of ${limits}`);
  }
  const rows: Uint8Array[] = [];
  for (const filePath of paths) {
    const bytes = await Deno.readFile(filePath).catch(throwReadError);
    await parseAudioClip(bytes, basename(filePath));
    rows.push(encodeUtf8(formatAudioRow(bytes)));
  }
  return Buffer.concat(rows);
}
