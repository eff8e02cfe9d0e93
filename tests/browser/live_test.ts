import { startEngine, startService } from "../support/service.ts";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { test } from "../support/test.ts";
import { openTab } from "./browser.ts";

const RECONNECT_DELAY_MS = 1000;

test("the live view shows the step and the queue, and continues after a restart", async () => {
  await using engine = startEngine();
  using directory = createTemporaryDirectory();
  const env = { RUNBIND_DATA: directory.path };
  await using first = await startService({ env });
  // Like a reverse proxy, this keeps the page's origin while the service is replaced.
  let app = first.app;
  await using proxy = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    (request) => app?.fetch(request) ?? new Response(null, { status: 502 }),
  );

  const url = `http://127.0.0.1:${proxy.addr.port}`;
  await using tab = await openTab(url);
  const { page, waitForText } = tab;

  // The first step has 4 requests, so the run stops in its second step.
  engine.hold(6);
  const manifest = engine.createManifest({}, { load: [{ concurrency: 1 }, { concurrency: 2 }] });
  const running = (await first.post("/v1/runs", { manifest, name: "sweep" })).json;
  const queued = (await first.post("/v1/runs", { manifest, name: "next" })).json;
  await page.clock.install();
  await page.goto(`${url}/#/runs/${queued.id}`);
  await waitForText(`Queued: waiting for sweep (${running.id})`);
  // A stream that stays silent for longer than the keep-alive interval is replaced.
  await Promise.all([page.waitForRequest("**/events"), page.clock.fastForward(30_000)]);
  await page.route("**/events", (route) => route.abort("connectionreset"), { times: 1 });
  await page.getByRole("link", { name: "sweep" }).click();
  await waitForText("Connection to the service lost");
  await page.clock.fastForward(RECONNECT_DELAY_MS);
  await waitForText("Step 2 of 2: measuring engine a at concurrency 2");
  for (const label of ["Time left", "TTFT p50", "E2E p50"]) await waitForText(label);

  const queuedPage = await page.context().newPage();
  await queuedPage.goto(`${url}/#/runs/${queued.id}`);
  await queuedPage.getByText("Queued: waiting for").waitFor();
  app = undefined;
  await first.close();
  await waitForText("Connection to the service lost");
  await queuedPage.getByText("Connection to the service lost").waitFor();
  engine.release();
  await using second = await startService({ env });
  app = second.app;
  await page.clock.fastForward(RECONNECT_DELAY_MS);
  // The interrupted run has a partial report, and the queued run is executed.
  await waitForText("Signature matches key");
  await queuedPage.getByText("Signature matches key").waitFor();
  const unexpectedErrors = tab.errors.filter((text) =>
    !/ERR_CONNECTION_RESET|status of 502/.test(text)
  );
  tab.errors.splice(0, Infinity, ...unexpectedErrors);
});
