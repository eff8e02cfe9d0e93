import { Buffer } from "node:buffer";
import type { AudioClip } from "../schema/audio_clip.ts";
import type { Manifest } from "../schema/manifest.ts";
import { MAX_AUDIO_BYTES, parseAudioClip } from "../traces/audio_files.ts";
import { readTrace } from "../traces/read.ts";
import { createInputError } from "../util/error.ts";
import type { Source } from "../util/source.ts";
import { type LoadedWorkload, validateApi, validateDigest } from "./load_trace.ts";

/** Reads the clips of an `audio` trace into shared memory. */
export async function loadAudio(
  source: Source,
  { workload, search, load }: Manifest,
): Promise<LoadedWorkload> {
  const { format, skip_bad_rows, requests = Infinity, duration_seconds } = workload;
  const files: { line: number; bytes: Uint8Array }[] = [];
  let totalBytes = 0;
  const info = await readTrace(source, { format, skip_bad_rows }, (row) => {
    validateApi(row, "transcription");
    if (row.prompt.kind !== "payload" || files.length >= requests) return;
    const file = Buffer.from(String(row.prompt.body.audio_base64), "base64");
    if ((totalBytes += file.length) > MAX_AUDIO_BYTES) {
      throw createInputError("invalid_audio", `the audio exceeds ${MAX_AUDIO_BYTES} bytes`)
        .withAdvice({ action: "set", field: "workload.requests" });
    }
    files.push({ line: row.line, bytes: file });
  });
  validateDigest(info, workload);
  const memory = new SharedArrayBuffer(totalBytes);
  const clips: AudioClip[] = [];
  let offset = 0;
  for (const { line, bytes } of files) {
    const clip = await parseAudioClip(bytes, `the trace, line ${line + 1}`);
    clip.bytes = new Uint8Array(memory, offset, bytes.length);
    clip.bytes.set(bytes);
    offset += bytes.length;
    clips.push(clip);
  }
  const isRepeated = requests < Infinity || duration_seconds || search ||
    load?.some(({ stages }) => stages);
  return {
    data: { kind: "audio", clips, requestCount: isRepeated ? Infinity : clips.length },
    workloadInfo: { source: info.format, left_out: info.left_out, sample: null },
    isTimed: false,
  };
}
