import { isObject } from "../util/json.ts";
import { createBatchProtocol, decodeBatchUsage } from "./batch_protocol.ts";
import { BodyDecoder } from "./body_decoder.ts";
import type { Protocol, ResponseSink } from "./protocol.ts";

/** Accepts every reply form for either request form: SGLang answers Cohere's with TEI's. */
function decodeBody(body: unknown, sink: ResponseSink): void {
  const results = isObject(body) ? body.results ?? body.data : body;
  if (!Array.isArray(results)) return sink.onError("the response has no results list");
  const isValid = results.every((result) =>
    Number.isInteger(result?.index) && Number.isFinite(result.relevance_score ?? result.score)
  );
  if (!isValid) return sink.onError("a result lacks an integer index or a finite score");
  if (new Set(results.map(({ index }) => index)).size < results.length) {
    return sink.onError("the results repeat an index");
  }
  sink.onItems(results.length);
  decodeBatchUsage(body, sink);
}

const SHARED_MEMBERS = {
  batch: { defaultSize: 10, hasQuery: true },
  createDecoder: (sink: ResponseSink) => new BodyDecoder(sink, decodeBody),
};

/** Cohere's rerank, which Jina, vLLM, SGLang and llama.cpp also serve. */
export const rerank: Protocol = createBatchProtocol({
  ...SHARED_MEMBERS,
  name: "rerank",
  path: "/v1/rerank",
  itemField: "documents",
  createFields: (model, query) => ({ model, query }),
});

/** The rerank of Text Embeddings Inference, which serves one model and takes no name. */
export const rerankTei: Protocol = createBatchProtocol({
  ...SHARED_MEMBERS,
  name: "rerank-tei",
  path: "/rerank",
  itemField: "texts",
  createFields: (_model, query) => ({ query }),
});
