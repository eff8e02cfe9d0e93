import { SIMULATOR_OWNER } from "../executor/calibration_frames.ts";
import type { Report } from "../schema/report.ts";
import { getRedactor } from "../transports/redactor.ts";
import { type EngineEndpoint, parseResponseJson, sendEngineRequest } from "./engine_request.ts";

export const MAX_REPORTED_MODELS = 20;

export interface ListedModel {
  id: string;
  context_length: number | null;
  owner: string | null;
}

export type ServerInfo = Report["engines"][string]["claims"];

export async function listModels(
  engine: EngineEndpoint,
  signal?: AbortSignal,
): Promise<{ models: ListedModel[]; error?: string }> {
  const response = await sendEngineRequest(engine, "/v1/models", { signal });
  const entries = parseResponseJson(response)?.data;
  const parseName = (value: unknown): string | null =>
    value && typeof value === "string" ? getRedactor(engine.headers).redactName(value) : null;
  const models = (Array.isArray(entries) ? entries : []).flatMap((entry) => {
    const id = parseName(entry?.id);
    if (!id) return [];
    const { max_model_len, context_length, context_window, meta, max_input_tokens } = entry;
    const length = [max_model_len, context_length, context_window, meta?.n_ctx, max_input_tokens]
      .find((value) => Number.isSafeInteger(value) && value > 0);
    return { id, context_length: length ?? null, owner: parseName(entry.owned_by) };
  });
  return { models, error: response.error };
}

/** The version, models and context length that the engine reports, and whether it is simulated. */
export async function fetchServerInfo(
  engine: EngineEndpoint,
  modelId: string,
  signal?: AbortSignal,
): Promise<{ claims: ServerInfo; simulated: boolean; listingError?: string }> {
  const { models, error: listingError } = await listModels(engine, signal);
  const model = models.find(({ id }) => id === modelId) ??
    (models.length === 1 ? models[0] : undefined);
  // Only `field` is read, because SGLang's response includes its launch settings and their secrets.
  const [path, field] = model?.owner === "llamacpp"
    ? ["/props", "build_info"]
    : [model?.owner === "sglang" ? "/server_info" : "/version", "version"];
  const version = model &&
    parseResponseJson(await sendEngineRequest(engine, path, { signal }))?.[field];
  const { redactMessage } = getRedactor(engine.headers);
  return {
    claims: {
      version: typeof version === "string" && redactMessage(version) || null,
      models: models.slice(0, MAX_REPORTED_MODELS).map(({ id }) => id),
      context_length: model?.context_length ?? null,
    },
    simulated: model?.owner === SIMULATOR_OWNER,
    listingError,
  };
}
