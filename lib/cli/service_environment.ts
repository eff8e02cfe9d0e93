import { once } from "node:events";
import { createAccessPolicy } from "../service/access.ts";
import { openService, type Service } from "../service/service.ts";
import type { CliContext } from "./context.ts";
import { createInterruptSignal } from "./interrupt_signal.ts";
import { readNatsAuth } from "./network_environment.ts";
import { openStoreFromEnvironment } from "./store_environment.ts";

/** `hostname` is the listen address, or null for a fetch handler. */
export function openServiceFromEnvironment(
  context: CliContext,
  hostname: string | null,
  fleet?: Service["fleet"],
): Promise<Service> {
  const { RUNBIND_TOKEN: token, RUNBIND_ALLOWED_TARGETS: allowedTargets } = context.env;
  const access = createAccessPolicy({ hostname, token: token?.trim(), allowedTargets });
  return openService({
    store: openStoreFromEnvironment(context),
    access,
    fleet: fleet && { ...fleet, auth: readNatsAuth(context.env) },
  });
}

/** Prints the effect of each unset variable that the operator must know about. */
export function printServiceDefaults({ access, store }: Service, env: CliContext["env"]): void {
  const { token, isTokenGenerated, targets } = access;
  if (isTokenGenerated) {
    console.log(`Token: ${token} (set RUNBIND_TOKEN to keep one across restarts)`);
  }
  if (targets?.length === 0) {
    console.log("Only the demo can run until RUNBIND_ALLOWED_TARGETS lists your engines.");
  }
  if (!store.directory && !env.RUNBIND_SIGNING_KEY) {
    console.log(
      "The signing key is lost when this process exits; set RUNBIND_SIGNING_KEY to keep one.",
    );
  }
}

/** Resolves at SIGINT or SIGTERM. It prints no message, because stderr is the JSON log. */
export function waitForShutdownSignal(): Promise<unknown> {
  return once(createInterruptSignal(""), "abort");
}
