import type { Manifest } from "../schema/manifest.ts";
import type { RunPlan } from "../plan/run_plan.ts";
import { createLoadProfile } from "../load/profiles.ts";
import { findEpollLimitation } from "../transports/epoll/self_test.ts";
import { createInputError } from "../util/error.ts";
import { canUseSockets } from "../transports/runtime_settings.ts";

/** Above this concurrency, `fetch` times responses less accurately than `socket`. */
const MAX_FETCH_STREAMS = 16;

/** Applies to the whole run. `findLimitation` returns why `epoll` is unavailable, if it is. */
export async function selectTransport(
  { client, engines, load, search, workload }: Manifest,
  findLimitation: () => Promise<string | undefined> | string | undefined = findEpollLimitation,
): Promise<RunPlan["transport"]> {
  const limitation = client?.transport === "epoll" && await findLimitation();
  if (limitation) {
    const message = `the epoll transport is unavailable: ${limitation}`;
    throw createInputError("transport_unavailable", message)
      .withAdvice({ action: "set", field: "client.transport", value: "socket" });
  }
  if (client?.transport && client.transport !== "auto") return client.transport;
  const endpoints = Object.values(engines).map(({ endpoint }) => endpoint);
  if (!endpoints.every(canUseSockets)) return "fetch";
  const isSmallClosedLoop = !search &&
    load!.map(createLoadProfile).every(({ isClosedLoop, getPeakLoad }) =>
      isClosedLoop && getPeakLoad().concurrency! <= MAX_FETCH_STREAMS
    );
  const isPlainHttp = endpoints.every((url) => url.startsWith("http:"));
  // `fetch` takes more CPU to read a response of a megabyte, which delays its last byte.
  const hasLargeResponses = Object.values(engines)
    .some(({ api = workload?.api }) => api === "embeddings");
  if (isSmallClosedLoop && isPlainHttp && !hasLargeResponses) return "fetch";
  return await findLimitation() ? "socket" : "epoll";
}
