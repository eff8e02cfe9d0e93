import { AUDIO_FILE_NAME, formatAudioRow } from "../../../../schema/audio_clip.ts";
import { createElement as h } from "../../ui/dom.ts";

/** Creates a control that joins the selected audio files, in name order, into an `audio` trace. */
export function createAudioUpload(onTrace: (trace: File) => void): HTMLElement {
  const onChange = async (): Promise<void> => {
    const files = [...input.files ?? []].filter(({ name }) => AUDIO_FILE_NAME.test(name))
      .sort((a, b) => a.name < b.name ? -1 : 1);
    const rows = await Promise.all(files.map(async (file) => formatAudioRow(await file.bytes())));
    input.value = "";
    onTrace(new File(rows, `audio files (${files.length})`));
  };
  const input = h("input", { type: "file", multiple: true, accept: "audio/*", change: onChange });
  const hint = h("span.muted", "Select WAV, FLAC, MP3, M4A, Ogg or WebM files");
  return h("label.drop-zone", h("strong", "Upload audio files"), hint, input);
}
