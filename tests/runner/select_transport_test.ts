import { selectTransport } from "../../lib/runner/select_transport.ts";
import { assert, test } from "../support/test.ts";

function selectForLoad(load, { endpoint = "http://127.0.0.1:1", limitation, ...fields } = {}) {
  return selectTransport({ engines: { a: { endpoint } }, load, ...fields }, () => limitation);
}

for (const [limitation, expected] of [[undefined, "epoll"], ["it needs Linux", "socket"]]) {
  test(`auto selects ${expected}, except for plain-HTTP closed loops of up to 16 streams`, async () => {
    const selectWithLimitation = (load, options) => selectForLoad(load, { limitation, ...options });
    assert.equal(await selectWithLimitation([{ concurrency: 1 }, { concurrency: 16 }]), "fetch");
    assert.equal(await selectWithLimitation([{ concurrency: 1 }, { concurrency: 17 }]), expected);
    assert.equal(await selectWithLimitation([{ rate: 1, concurrency: 2 }]), expected);
    assert.equal(await selectWithLimitation([{ speedup: 1, concurrency: 2 }]), expected);
    assert.equal(
      await selectWithLimitation([{ concurrency: 1 }], { endpoint: "https://127.0.0.1:1" }),
      expected,
    );
    assert.equal(await selectWithLimitation([{ concurrency: 1 }], { search: {} }), expected);
    assert.equal(
      await selectWithLimitation([{ concurrency: 1 }], { workload: { api: "embeddings" } }),
      expected,
    );
    assert.equal(
      await selectWithLimitation([{ rate: 1 }], { client: { transport: "fetch" } }),
      "fetch",
    );
  });
}

test("an explicit epoll transport is an error if it is unavailable", async () => {
  const client = { transport: "epoll" };
  assert.equal(await selectForLoad([{ concurrency: 1 }], { client }), "epoll");
  await assert.rejects(selectForLoad([{ rate: 1 }], { client, limitation: "it needs Linux" }), {
    code: "transport_unavailable",
    message: "the epoll transport is unavailable: it needs Linux",
    advice: [{ action: "set", field: "client.transport", value: "socket" }],
  });
});
