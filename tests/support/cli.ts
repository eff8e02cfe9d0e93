import { delimiter, dirname, join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

/** Spawns the CLI in `directory`, with its store in `directory`/data. */
export function spawnCli(directory, args, env = {}) {
  return new Deno.Command(Deno.execPath(), {
    args: ["run", "--quiet", "--allow-all", join(ROOT, "main.ts"), ...args.map(String)],
    cwd: directory,
    env: { RUNBIND_DATA: join(directory, "data"), NO_COLOR: "1", ...env },
    stdin: "null",
    stdout: "piped",
    stderr: "piped",
  }).spawn();
}

/** Waits for `child` to exit. `json` parses stdout, for a command run with --json. */
export async function collectOutput(child) {
  const { code, ...streams } = await child.output();
  const [stdout, stderr] = [streams.stdout, streams.stderr].map((bytes) =>
    new TextDecoder().decode(bytes)
  );
  return {
    code,
    stdout,
    stderr,
    get json() {
      return JSON.parse(stdout);
    },
  };
}

/** A temporary working directory for CLI commands, deleted on disposal. */
export function createWorkspace() {
  const directory = Deno.makeTempDirSync({ prefix: "runbind-test-" });
  const resolvePath = (name) => join(directory, name);
  return {
    directory,

    path: resolvePath,
    run: (args, env) => collectOutput(spawnCli(directory, args, env)),
    /** Writes text or bytes unchanged, an array as JSON Lines, and any other value as JSON. */
    write(name, content) {
      const text = Array.isArray(content)
        ? content.map((row) => `${JSON.stringify(row)}\n`).join("")
        : typeof content === "string"
        ? content
        : JSON.stringify(content);
      Deno.writeFileSync(
        resolvePath(name),
        content instanceof Uint8Array ? content : new TextEncoder().encode(text),
      );
      return name;
    },
    read: (name) => Deno.readTextFileSync(resolvePath(name)),
    [Symbol.dispose]: () => Deno.removeSync(directory, { recursive: true }),
  };
}

/** Runs a shell script with the current `deno` on its PATH, and stops at the first failure. */
export function runShell(script, cwd, env = {}) {
  const PATH = dirname(Deno.execPath()) + delimiter + Deno.env.get("PATH");
  const options = { cwd, env: { PATH, ...env }, stdin: "null", stdout: "piped", stderr: "piped" };
  return collectOutput(new Deno.Command("sh", { args: ["-ec", script], ...options }).spawn());
}
