import { createHash } from "node:crypto";
import { DONE, formatEvent, startMockEngine } from "../support/mock_engine.ts";

export const readFixture = (name) =>
  Deno.readTextFileSync(new URL(`../fixtures/${name}`, import.meta.url));

export const computeSha256Hex = (data) => createHash("sha256").update(data).digest("hex");

/** Manifests, each with the body and bindings that szl-engine-bench computes, or `refused`. */
export const VECTORS = readFixture("manifests.jsonl").trim().split("\n").map((line) =>
  JSON.parse(line)
);

const createTextEvent = (finish_reason = null) =>
  formatEvent({ choices: [{ text: " x", finish_reason }] });

export const sendTwoEvents = (reply) =>
  reply.end(createTextEvent() + createTextEvent("length") + DONE);
export const sendOneEvent = (reply) => reply.end(createTextEvent("length") + DONE);

/** Starts two engines on free ports. `useLocalEndpoints` substitutes them for a vector's URLs. */
export async function startTwoEngines(first = sendTwoEvents, second = first) {
  const engines = [await startMockEngine(first), await startMockEngine(second)];
  const replacements = [engines[0].url, engines[1].url, `${engines[0].url}/other`]
    .map((url, index) => [`http://127.0.0.1:${18001 + index}`, url]);
  const replaceEndpoints = (text) =>
    replacements.reduce(
      (result, [from, to]) =>
        result.replace(from, to).replace(computeSha256Hex(from), computeSha256Hex(to)),
      text,
    );
  return {
    engines,
    useLocalEndpoints: (vector) => ({
      ...vector,
      manifest_text: replaceEndpoints(vector.manifest_text),
      endpoints: JSON.parse(replaceEndpoints(JSON.stringify(vector.endpoints))),
    }),
    /** Returns and clears each engine's received requests. */
    takeRequests: () =>
      engines.map(({ posts, controlRequests }) =>
        [...posts.splice(0), ...controlRequests.splice(0)].map(({ path, text }) => [path, text])
      ),
    [Symbol.asyncDispose]: () => Promise.all(engines.map((engine) => engine.close())),
  };
}

export const toUrlFlags = (endpoints) =>
  Object.entries(endpoints).flatMap(([name, url]) => ["--url", `${name}=${url}`]);
