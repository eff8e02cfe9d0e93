import { createInputError, RunbindError } from "../util/error.ts";
import { isLoopback } from "../util/loopback.ts";
import type { Manifest } from "../schema/manifest.ts";

/**
 * Returns a check that restricts a worker's load, and therefore its keys, to `allowedOrigins`. An
 * empty list allows loopback engines, and requires every NATS server to be on loopback too.
 */
export function createTargetGuard(allowedOrigins: string[], natsUrls: URL[]) {
  const field = "allowed_targets";
  if (allowedOrigins.length === 0 && !natsUrls.every(({ hostname }) => isLoopback(hostname))) {
    const message = "a worker needs allowed targets, since any NATS user can send it work";
    const purpose = "to the origins of its engines, such as http://gpu-1:8000";
    throw createInputError("invalid_setting", message)
      .withAdvice({ action: "set", field, purpose });
  }
  const isAllowed = ({ origin, hostname }: URL): boolean =>
    allowedOrigins.length > 0 ? allowedOrigins.includes(origin) : isLoopback(hostname);
  return ({ engines }: Manifest): void => {
    const urls = Object.values(engines).map(({ endpoint }) => new URL(endpoint));
    const deniedUrl = urls.find((url) => !isAllowed(url));
    if (!deniedUrl) return;
    const message = `${deniedUrl.origin} is not an allowed target`;
    throw new RunbindError("forbidden", "target_not_allowed", message)
      .withAdvice({ action: "check", field, purpose: "on that worker" });
  };
}
