import { resolve } from "node:path";
import type { CreateApp } from "../service/service.ts";

/** The process state that commands read. */
export interface CliContext {
  env: Record<string, string | undefined>;
  /** The user's working directory, which differs from `Deno.cwd()` under `deno task`. */
  cwd: string;
  /** Injected because lib/ cannot import routes/, and lazy because only `serve` needs it. */
  loadApp?: () => Promise<CreateApp>;
}

export function resolveUserPath(context: CliContext, path: string): string {
  return resolve(context.cwd, path);
}
