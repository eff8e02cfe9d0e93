import { createInputError, RunbindError } from "../util/error.ts";
import { isLoopback } from "../util/loopback.ts";
import { generateRandomHex } from "../util/random.ts";
import type { Manifest } from "../schema/manifest.ts";

/** Who may call the service, and where it may send load. */
export interface AccessPolicy {
  /** The service is known to listen on loopback only. */
  loopback: boolean;
  token: string | null;
  /** The token was made just now, so somebody must be told it. */
  isTokenGenerated: boolean;
  /** Origins; null allows any. */
  targets: string[] | null;
}

export function parseTargets(list: string): string[] {
  return list.split(/[\s,]+/).filter(Boolean).map((entry, index) => {
    const url = URL.parse(entry);
    // An endpoint pasted whole is fine; any other path would promise a restriction we do not make.
    if (url && /^https?:\/\/[^/@*?#]+(\/(v1\/?)?)?$/i.test(entry)) return url.origin;
    const message = `entry ${index + 1} of RUNBIND_ALLOWED_TARGETS must be an origin, such as ` +
      "http://gpu-1:8000, with no path, user or wildcard";
    throw createInputError("invalid_setting", message);
  });
}

/** `hostname` is null for a bare fetch handler, which cannot know where it listens. */
export function createAccessPolicy(
  env: Record<string, string | undefined>,
  hostname: string | null,
): AccessPolicy {
  const loopback = hostname !== null && isLoopback(hostname);
  const given = env.RUNBIND_TOKEN?.trim();
  if (given && !/^[!-~]+$/.test(given)) {
    throw createInputError(
      "invalid_setting",
      "RUNBIND_TOKEN must be visible ASCII, with no spaces",
    );
  }
  const targets = parseTargets(env.RUNBIND_ALLOWED_TARGETS ?? "");
  return {
    loopback,
    token: given || (loopback ? null : generateRandomHex(24)),
    isTokenGenerated: !given && !loopback,
    targets: loopback && targets.length === 0 ? null : targets,
  };
}

export function checkTargets({ engines }: Manifest, { targets }: AccessPolicy): void {
  const problems = Object.entries(engines)
    .filter(([, { endpoint }]) => targets && !targets.includes(new URL(endpoint).origin))
    .map(([name]) => ({ path: `engines.${name}.endpoint`, message: "is not an allowed target" }));
  if (problems.length === 0) return;
  const message = `${problems.map(({ path }) => path).join(", ")}: this service sends load only ` +
    "to the origins that its RUNBIND_ALLOWED_TARGETS lists";
  throw new RunbindError("forbidden", "target_not_allowed", message, problems);
}
