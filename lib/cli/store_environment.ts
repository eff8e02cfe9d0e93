import { join } from "node:path";
import { openStore, type Store, type StoreOptions } from "../store/store.ts";
import { createInputError } from "../util/error.ts";
import { type CliContext, resolveUserPath } from "./context.ts";

function getUserDataDirectory(env: CliContext["env"]): string {
  const { os } = Deno.build;
  if (env.XDG_DATA_HOME) return env.XDG_DATA_HOME;
  if (os === "windows" && env.LOCALAPPDATA) return env.LOCALAPPDATA;
  if (!env.HOME) {
    const message = "HOME is not set; set RUNBIND_DATA to a directory, or to :memory:";
    throw createInputError("no_store", message);
  }
  return join(env.HOME, os === "darwin" ? "Library/Application Support" : ".local/share");
}

/** `RUNBIND_SIGNING_KEY` is either PEM text or the path of a PEM file. */
export function readStoreOptions(context: CliContext): StoreOptions {
  const { RUNBIND_DATA: data, RUNBIND_SIGNING_KEY: key } = context.env;
  const directory = data === ":memory:"
    ? null
    : resolveUserPath(context, data || join(getUserDataDirectory(context.env), "runbind"));
  const isKeyPath = key && !key.includes("-----BEGIN");
  const signingKey = isKeyPath ? { path: resolveUserPath(context, key) } : key;
  return { directory, signingKey };
}

export function openStoreFromEnvironment(context: CliContext): Store {
  return openStore(readStoreOptions(context));
}
