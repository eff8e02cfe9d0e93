// Estimates the size of a request body that has not been built.
import { Buffer } from "node:buffer";
import type { Workload } from "../schema/manifest.ts";
import type { HistoryEntry } from "./body_builder.ts";
import { estimateImageBytes, getImageCount } from "./images.ts";
import type { PlannedRequest } from "./request_source.ts";
import { WORD_BYTES } from "./vocabulary.ts";

function countRecordedBytes({ prompt, extra }: PlannedRequest): number {
  const fields = prompt.kind === "blocks" ? extra : [prompt, extra];
  return fields ? Buffer.byteLength(JSON.stringify(fields)) : 0;
}

/** Includes the prompts, replies and images of the `history` that the request resends. */
export function estimateRequestBytes(
  workload: Pick<Workload, "images" | "image_size">,
  request: PlannedRequest,
  history: HistoryEntry[] = [],
): number {
  const { audio, batch, input_tokens } = request;
  if (audio) return audio.clip.bytes.length;
  if (batch) return batch.rows.reduce((sum, row) => sum + estimateRequestBytes(workload, row), 0);
  let textBytes = countRecordedBytes(request), imageCount = getImageCount(workload, request);
  for (const entry of history) {
    textBytes += countRecordedBytes(entry.request) + entry.reply.length;
    imageCount += getImageCount(workload, entry.request);
  }
  // `input_tokens` includes the earlier turns.
  return Math.max(textBytes, (input_tokens ?? 0) * WORD_BYTES) +
    (imageCount && imageCount * estimateImageBytes(workload));
}
