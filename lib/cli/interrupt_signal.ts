import { printToStderr } from "./terminal.ts";

/** A terminal and a task runner both forward one Ctrl-C, so signals this close count as one. */
const DEBOUNCE_MS = 1000;

/**
 * Returns a signal that is aborted by Ctrl-C, SIGTERM or a terminal hang-up, and prints `message` on
 * the first two. A second Ctrl-C or SIGTERM exits immediately.
 */
export function createInterruptSignal(message = ""): AbortSignal {
  const controller = new AbortController();
  let firstSignalMs = Infinity;
  const handleSignal = (reason: string): void => {
    if (performance.now() - firstSignalMs > DEBOUNCE_MS) Deno.exit(130);
    firstSignalMs = Math.min(firstSignalMs, performance.now());
    if (message && !controller.signal.aborted) printToStderr(`\n${message}\n`);
    controller.abort(reason);
  };
  Deno.addSignalListener("SIGINT", () => handleSignal("the run was cancelled"));
  if (Deno.build.os === "windows") return controller.signal;
  Deno.addSignalListener("SIGTERM", () => handleSignal("the process received SIGTERM"));
  // A listener overrides the SIG_IGN that nohup sets, and the runtime cannot query that disposition.
  // nohup also redirects both streams, so a process that writes to no terminal ignores SIGHUP.
  const hasTerminal = Deno.stdout.isTerminal() || Deno.stderr.isTerminal();
  Deno.addSignalListener("SIGHUP", () => {
    if (hasTerminal) controller.abort("the process received SIGHUP");
  });
  return controller.signal;
}
