import { isObject } from "../util/json.ts";
import { createBatchProtocol, decodeBatchUsage } from "./batch_protocol.ts";
import { BodyDecoder } from "./body_decoder.ts";
import type { Protocol, ResponseSink } from "./protocol.ts";
import { VectorScanner } from "./vector_scanner.ts";

/** `body` has passed `VectorScanner`, so each embedding is a list that holds its dimension. */
function decodeBody(body: unknown, sink: ResponseSink): void {
  const data = isObject(body) ? body.data : undefined;
  if (!Array.isArray(data)) return sink.onError("the response has no data list");
  const dimensions = new Set(
    data.map((entry) => Array.isArray(entry?.embedding) ? entry.embedding[0] : 0),
  );
  if (dimensions.has(0)) return sink.onError("an embedding is empty or missing");
  if (dimensions.size > 1) return sink.onError("the embeddings differ in dimension");
  sink.onItems(data.length);
  decodeBatchUsage(body, sink);
}

/** OpenAI's embeddings, as floats or base64. */
export const embeddings: Protocol = createBatchProtocol({
  name: "embeddings",
  path: "/v1/embeddings",
  batch: { defaultSize: 1, hasQuery: false },
  itemField: "input",
  createFields: (model) => ({ model }),
  createDecoder: (sink) => new VectorScanner(new BodyDecoder(sink, decodeBody)),
});
