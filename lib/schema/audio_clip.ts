/** An audio file of a transcription workload. */
export interface AudioClip {
  /** The whole file, in shared memory. */
  bytes: Uint8Array;
  /** The file name extension of its container, by which engines select a decoder. */
  extension: string;
  seconds: number;
  /** Only for uncompressed WAV: the byte range of its little-endian samples, and their size. */
  pcm?: { start: number; end: number; sampleBytes: number };
}

/** The names of the files that belong to an audio trace. A hidden file does not. */
export const AUDIO_FILE_NAME = /^[^.].*\.(wav|flac|mp3|mpga|m4a|mp4|ogg|oga|opus|webm)$/i;

/** The line of an `audio` trace for one file. */
export function formatAudioRow(bytes: Uint8Array): string {
  return `{"audio_base64":"${bytes.toBase64()}"}\n`;
}
