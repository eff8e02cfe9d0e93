import type { EngineChecks } from "../schema/engine_check.ts";
import { requireSecrets } from "../transports/secrets.ts";
import type { RunBody } from "./body_parsers.ts";
import type { Service } from "./service.ts";
import { createHeaders } from "./submit.ts";
import { validateRunRequest } from "./validate_run.ts";

/** Checks the engines of `body`, under the same target restrictions and limits as a run. */
export async function checkRunEngines(service: Service, body: RunBody): Promise<EngineChecks> {
  const { store, taskPool, limits, fleet } = service;
  const { input, manifest } = await validateRunRequest(service, body);
  const headers = createHeaders(body, manifest);
  if (!fleet) requireSecrets(manifest, headers, (name, engine) => `secrets.${engine}.${name}`);
  // A queued run may start during the check.
  const { running, queued } = store.runs.countByState();
  return await taskPool.runTask("check", {
    input,
    headers,
    maxRequests: limits.requests,
    isMeasuring: Boolean(running || queued),
    hasFleet: Boolean(fleet),
  });
}
