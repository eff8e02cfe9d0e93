import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { sendEngineRequest } from "../../lib/engines/engine_request.ts";
import type { ServerTiming } from "../../lib/executor/calibration_server.ts";
import { getOutputTail, pinToCores, type RunningProcess, startProcess } from "./process.ts";
import type { Workload } from "./workloads.ts";

function createServerCommand(fileName: string): string[] {
  return [Deno.execPath(), "run", "--allow-all", join(import.meta.dirname!, fileName)];
}

export const BUILT_IN_SERVER_COMMAND: string[] = createServerCommand("server_main.ts");

/** `referenceCommand` serves the workloads that need no server of their own. */
export function selectServerCommand(workload: Workload, referenceCommand: string[]): string[] {
  if (workload.batch_size) return createServerCommand("embeddings_server.ts");
  if (workload.api) return BUILT_IN_SERVER_COMMAND;
  return workload.usesTls ? createServerCommand("tls_server.ts") : referenceCommand;
}

export function findFreePort(): number {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  return listener.addr.port;
}

export async function waitUntilReady(process: RunningProcess, endpoint: string, path: string) {
  while ((await sendEngineRequest({ endpoint, headers: {} }, path)).error) {
    if (process.hasExited()) {
      throw new Error(`the server did not start: ${getOutputTail(await process.exited)}`);
    }
    await sleep(10);
  }
}

/** `command` takes PORT TTFT_MS ITL_MS SECONDS PROCESSES, and answers `GET /stats`. */
export async function startServer(
  command: string[],
  cores: number[],
  { ttft_ms, itl_ms }: ServerTiming,
  options: { cwd?: string; seconds: number },
): Promise<RunningProcess & { url: string }> {
  const port = findFreePort();
  const args = [port, ttft_ms, itl_ms, options.seconds, cores.length].map(String);
  const process = startProcess({ command: pinToCores(cores, [...command, ...args]) }, {
    ...options,
    isSampled: false,
  });
  const url = `http://127.0.0.1:${port}`;
  await waitUntilReady(process, url, "/stats");
  return { ...process, url };
}
