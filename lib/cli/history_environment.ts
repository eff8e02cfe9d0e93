import { type History, openHistory } from "../library/history.ts";
import type { CliContext } from "./context.ts";
import { readStoreOptions } from "./store_environment.ts";

export function openHistoryFromEnvironment(context: CliContext): Promise<History> {
  const { directory, signingKey } = readStoreOptions(context);
  return openHistory({ storeDirectory: directory, signingKey });
}
