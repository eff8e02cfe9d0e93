import type { AudioClip } from "../schema/audio_clip.ts";
import { createUniformSessions, type RequestSource } from "./request_source.ts";

export interface AudioData {
  kind: "audio";
  clips: AudioClip[];
  /** Infinity if the clips repeat until the step ends. */
  requestCount: number;
}

export function createAudioSource({ clips, requestCount }: AudioData): RequestSource {
  return {
    ...createUniformSessions(requestCount, 1),
    getRequest: (index) => ({
      at_ms: NaN,
      delay_ms: 0,
      input_tokens: null,
      output_tokens: null,
      prompt: { kind: "payload", body: {} },
      audio: { clip: clips[index % clips.length], index },
    }),
  };
}
