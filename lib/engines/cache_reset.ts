// A gateway may return 200 for any path, so a reset counts only if the body is an engine's.
import {
  type EngineEndpoint,
  type EngineResponse,
  parseResponseJson,
  sendEngineRequest,
} from "./engine_request.ts";

const VLLM_RESET_PATH = "/reset_prefix_cache";
const SGLANG_FLUSH_PATH = "/flush_cache";
const SGLANG_CLEAR_PATH = "/hicache/storage-backend/clear";

function isResetConfirmed(response: EngineResponse): boolean {
  return response.text === "" || parseResponseJson(response)?.success === true;
}

/** Whether SGLang, its gateway or its router confirms a flush on every worker. */
function isFlushConfirmed(response: EngineResponse): boolean {
  const { status, successful, failed } = parseResponseJson(response) ?? {};
  return response.text?.startsWith("Cache flushed") || status === "success" ||
    (Array.isArray(successful) && successful.length > 0 && failed?.length === 0);
}

function formatError(path: string, { error }: EngineResponse): string {
  return `${path}: ${error ?? "the response does not confirm a reset"}`;
}

/** Clears the prefix cache through vLLM's or SGLang's route. Returns the error, if any. */
export async function resetCache(engine: EngineEndpoint): Promise<string | undefined> {
  const sendPost = (path: string) => sendEngineRequest(engine, path, { method: "POST" });
  if (isResetConfirmed(await sendPost(`${VLLM_RESET_PATH}?reset_external=true`))) return;
  // Some vLLM versions report `reset_external` as a failure if no connector is configured.
  const reset = await sendPost(VLLM_RESET_PATH);
  if (isResetConfirmed(reset)) return;
  const flush = await sendPost(SGLANG_FLUSH_PATH);
  if (!isResetConfirmed(flush) && !isFlushConfirmed(flush)) {
    return `${formatError(VLLM_RESET_PATH, reset)}; ${formatError(SGLANG_FLUSH_PATH, flush)}`;
  }
  // An HTTP error indicates no storage tier. After a timeout, clearing may overlap the step.
  const clear = await sendPost(SGLANG_CLEAR_PATH);
  if (clear.error && !clear.error.startsWith("HTTP ")) return formatError(SGLANG_CLEAR_PATH, clear);
}
