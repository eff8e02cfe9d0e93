import { chat } from "./chat.ts";
import { completions } from "./completions.ts";
import { embeddings } from "./embeddings.ts";
import { messages } from "./messages.ts";
import type { Protocol } from "./protocol.ts";
import { rerank, rerankTei } from "./rerank.ts";
import { responses } from "./responses.ts";
import { transcription } from "./transcription.ts";

/** By the manifest's `workload.api`; the type check fails if a value of it has no entry. */
export const PROTOCOLS: Record<Protocol["name"], Protocol> = {
  chat,
  completions,
  responses,
  messages,
  embeddings,
  rerank,
  "rerank-tei": rerankTei,
  transcription,
};

/** The protocol for `api`, in its non-streamed form if the workload's `stream` is false. */
export function getProtocol(api: Protocol["name"], { stream }: { stream?: boolean }): Protocol {
  return stream === false && PROTOCOLS[api].nonStreaming || PROTOCOLS[api];
}
