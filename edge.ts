// The service as a bare fetch handler, for `deno serve edge.ts` and Deno Deploy.
import "./lib/util/polyfills.ts";
import {
  openServiceFromEnvironment,
  printServiceDefaults,
  waitForShutdownSignal,
} from "./lib/cli/service_environment.ts";
import { createApp } from "./routes/app.ts";

/** Time for a client that is waiting on a run to receive its partial report before exit. */
const SHUTDOWN_GRACE_MS = 1000;

const env = Deno.env.toObject();
const service = await openServiceFromEnvironment({ env, cwd: Deno.cwd() }, null);
const app = createApp(service);
const fetch = (request: Request) => app.fetch(request);

printServiceDefaults(service, env);
waitForShutdownSignal().then(service.close).then(() =>
  setTimeout(() => Deno.exit(), SHUTDOWN_GRACE_MS)
);
// Deno Deploy executes the entry point with `deno run`, so the module must start the server.
if (env.DENO_DEPLOY) Deno.serve(fetch);

export default { fetch } satisfies Deno.ServeDefaultExport;
