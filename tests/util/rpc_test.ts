import { createInputError, toErrorData } from "../../lib/util/error.ts";
import { handleRpcRequest, RpcClient } from "../../lib/util/rpc.ts";
import { assert, test } from "../support/test.ts";

/** A client whose messages pass through JSON, as they do in a fleet. */
function connectClient(methods) {
  const cloneMessage = (message) => JSON.parse(JSON.stringify(message));
  const client = new RpcClient((request) =>
    handleRpcRequest(
      methods,
      cloneMessage(request),
      (response) => client.receive(cloneMessage(response)),
    )
  );
  return client;
}

test("concurrent calls receive their own events and results", async () => {
  const client = connectClient({
    async double(value, emitEvent) {
      await new Promise((resolve) => setTimeout(resolve, value));
      emitEvent(value);
      return 2 * value;
    },
  });
  const events = [[], []];
  const calls = [9, 1].map((value, index) =>
    client.call("double", value, (event) => events[index].push(event))
  );
  assert.ok(client.hasPendingCall(["double"]));
  assert.deepEqual([await Promise.all(calls), events], [[18, 2], [[9], [1]]]);
  assert.ok(!client.hasPendingCall(["double"]));
});

test("a remote error keeps its kind, code, problems and advice", async () => {
  const expected = createInputError("invalid", "too long", [{ path: "a.b", message: "is 3" }])
    .withAdvice({ action: "decrease", field: "load.rate" });
  const client = connectClient({ fail: () => Promise.reject(expected) });
  assert.deepEqual(await client.call("fail").catch(toErrorData), toErrorData(expected));
  assert.ok(client.closeSignal.aborted);
});

test("a callback that throws rejects the call and receives no more events", async () => {
  const client = connectClient({ count: (_, emitEvent) => [1, 2].forEach((n) => emitEvent(n)) });
  const events = [];
  const onEvent = (event) => {
    events.push(event);
    throw new Error("disk full");
  };
  await assert.rejects(client.call("count", null, onEvent), /disk full/);
  assert.deepEqual(events, [1]);
});

test("a failed notification rejects pending and later calls with its error", async () => {
  const client = connectClient({
    hang: () => new Promise(() => {}),
    fail: () => Promise.reject(createInputError("first", "failed")),
  });
  const pendingCall = client.call("hang");
  client.notify("fail");
  await assert.rejects(pendingCall, { code: "first" });
  client.close(new Error("second"));
  await assert.rejects(client.call("hang"), { code: "first" });
});

test("an inherited method cannot be called", () =>
  assert.rejects(connectClient({}).call("constructor"), /unknown RPC method constructor/));
