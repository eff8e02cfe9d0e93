import { rejectRow } from "../fields.ts";
import type { Format } from "../format.ts";

/** One audio file per row, for transcription. */
export const audio: Format = {
  keyFields: ["audio_base64"],
  matchesRecord: (record) => "audio_base64" in record,
  createReader: () => ({ audio_base64 }, line) => {
    if (typeof audio_base64 !== "string" || !/^[A-Za-z0-9+/]+=*$/.test(audio_base64)) {
      rejectRow("audio_base64 must be an audio file in base64");
    }
    return [{ line, prompt: { kind: "payload", body: { audio_base64 } } }];
  },
};
