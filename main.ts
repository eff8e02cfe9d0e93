// The command-line entry point. edge.ts exports a fetch handler, and mod.ts the library.
import { runCli } from "./lib/cli/program.ts";

const env = Deno.env.toObject();
// `deno task` changes to this directory and stores the user's in INIT_CWD. In any other directory,
// INIT_CWD was inherited from an unrelated task runner and is ignored.
const isInCheckout = Deno.cwd() === import.meta.dirname;

Deno.exit(
  await runCli(Deno.args, {
    env,
    cwd: isInCheckout && env.INIT_CWD || Deno.cwd(),
    loadApp: async () => (await import("./routes/app.ts")).createApp,
  }),
);
