// Responds to every POST immediately with 64 embeddings of 1,024 floats. It takes the arguments of
// server_main.ts, and its /stats counts each response as one event.
import { createSeededRandom } from "../../lib/util/random.ts";
import { WORKLOADS } from "./workloads.ts";

const DIMENSIONS = 1024;
const { batch_size, input_tokens } = WORKLOADS.embeddings;
const [port, , , seconds] = Deno.args.map(Number);

const random = createSeededRandom(1);
// Engines print each float32 as a double, in about 21 characters.
const data = Array.from({ length: batch_size }, (_, index) => ({
  object: "embedding",
  index,
  embedding: Array.from({ length: DIMENSIONS }, () => Math.fround((random() - 0.5) / 10)),
}));
const usage = { prompt_tokens: batch_size * input_tokens, total_tokens: batch_size * input_tokens };
const body = new TextEncoder().encode(JSON.stringify({ object: "list", data, usage }));

let requests = 0;
Deno.serve({ hostname: "127.0.0.1", port, onListen() {} }, async (request) => {
  if (request.url.endsWith("/stats")) {
    const stats = { requests, events: requests };
    requests = 0;
    return Response.json(stats);
  }
  if (!request.url.endsWith("/v1/embeddings")) return new Response(null, { status: 404 });
  await request.arrayBuffer();
  requests++;
  return new Response(body, { headers: { "content-type": "application/json" } });
});
setTimeout(() => Deno.exit(), seconds * 1000);
