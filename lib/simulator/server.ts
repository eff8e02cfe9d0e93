import { createInputError, getErrorMessage, RunbindError } from "../util/error.ts";
import { VERSION } from "../util/version.ts";
import { readAllBytes } from "../util/read_all.ts";
import { SIMULATOR_OWNER } from "../executor/calibration_frames.ts";
import { type GenerationApiName, handleCompletion, type RecordedTokenIds } from "./completions.ts";
import { NON_GENERATIVE_HANDLERS } from "./non_generative.ts";
import { SimulatedEngine } from "./simulated_engine.ts";
import type { SimulatorSettings } from "./settings.ts";

const MAX_BODY_BYTES = 64 * 1024 * 1024;

/** Uses vLLM's metric names, so that scrapers need no support for the simulator. */
function formatMetrics({ queueLength, runningCount, totals, settings }: SimulatedEngine): string {
  return Object.entries({
    num_requests_waiting: queueLength,
    num_requests_running: runningCount,
    kv_cache_usage_perc: runningCount / settings.slots,
    prefix_cache_queries_total: totals.promptTokens,
    prefix_cache_hits_total: totals.cachedTokens,
  }).map(([name, value]) => `vllm:${name} ${value}\n`).join("");
}

function createErrorResponse(error: unknown): Response {
  const code = error instanceof RunbindError ? error.code : "invalid_request";
  const status = code.endsWith("not_found") ? 404 : 400;
  return Response.json({ error: { message: getErrorMessage(error), code } }, { status });
}

/** Starts an OpenAI-compatible server on the calling thread, which must not also run a client. */
export function startSimulator(
  settings: SimulatorSettings,
  options: { hostname?: string; port?: number; recorded?: RecordedTokenIds } = {},
): Deno.HttpServer<Deno.NetAddr> {
  const { hostname = "127.0.0.1", port = 0, recorded } = options;
  const engine = new SimulatedEngine(settings);
  const { model: id, context_length: max_model_len } = settings;
  const model = { id, object: "model", owned_by: SIMULATOR_OWNER, max_model_len };
  const createHandler = (api: GenerationApiName) => async ({ body }: Request) => {
    const bytes = body && await readAllBytes(body, "the body", MAX_BODY_BYTES);
    const json = bytes && JSON.parse(new TextDecoder().decode(bytes));
    return handleCompletion(engine, json, api, recorded);
  };
  const routes: Record<string, (request: Request) => Response | Promise<Response>> = {
    "POST /v1/chat/completions": createHandler("chat"),
    "POST /v1/completions": createHandler("completions"),
    "POST /v1/responses": createHandler("responses"),
    "POST /v1/messages": createHandler("messages"),
    "POST /reset_prefix_cache": () => (engine.cache.clear(), new Response()),
    "GET /v1/models": () =>
      Response.json({
        object: "list",
        data: [id, ...settings.adapters].map((id) => ({ ...model, id })),
      }),
    "GET /version": () => Response.json({ version: `runbind simulator ${VERSION}` }),
    "GET /metrics": () => new Response(formatMetrics(engine)),
    "GET /health": () => new Response(),
  };
  for (const [route, handleBody] of Object.entries(NON_GENERATIVE_HANDLERS)) {
    routes[route] = async ({ body, headers }) => {
      const bytes = body && await readAllBytes(body, "the body", MAX_BODY_BYTES);
      return handleBody(engine, new Response(bytes, { headers }));
    };
  }
  const serveOptions = { hostname, port, tcpBacklog: 16_384, onListen() {} };
  return Deno.serve({ ...serveOptions, onError: createErrorResponse }, (request) => {
    const route = routes[`${request.method} ${new URL(request.url).pathname}`];
    return route?.(request) ?? createErrorResponse(createInputError("not_found", "no such route"));
  });
}
