import { startMockEngine } from "../support/mock_engine.ts";
import { startService } from "../support/service.ts";
import { assert, test } from "../support/test.ts";
import { MARKUP, openTab } from "./browser.ts";

test("a run's page shows an engine's full message as text", async () => {
  await using engine = await startMockEngine((reply, { body }) =>
    reply.respond(400, { error: { message: `cannot parse ${body.messages[0].content}` } })
  );
  await using service = await startService();
  const { headers } = await service.post("/v1/runs?wait=true", {
    manifest: {
      schema: "runbind.benchmark/v1",
      subject: { model_id: "m" },
      workload: { warmup: 0 },
      engines: { a: { endpoint: engine.url } },
    },
    trace: JSON.stringify({ messages: [{ role: "user", content: MARKUP }], max_tokens: 2 }),
  });
  await using tab = await openTab(service.url);
  await tab.page.goto(`${service.url}/#/runs/${headers.get("location").split("/").at(-1)}`);
  const text = await tab.page.getByRole("group", { name: "Engine messages" }).textContent();
  assert.ok(text.includes(MARKUP), text);
});
