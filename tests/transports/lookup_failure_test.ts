import { Connection } from "../../lib/transports/connection.ts";
import { SocketTransport } from "../../lib/transports/socket_transport.ts";
import { createConnectFailure } from "../../lib/transports/transport.ts";
import { assert, test } from "../support/test.ts";
import { sendRequest } from "../support/transport.ts";

/** The outcome of a request whose connection fails with `message`, after `openCount` have opened. */
async function getOutcome(openCount, message) {
  let attemptCount = 0;
  const transport = new SocketTransport(new URL("http://engine.test"), {});
  transport.ConnectionType = class extends Connection {
    constructor(_url, observer) {
      super(observer);
      queueMicrotask(() => {
        if (attemptCount++ < openCount) observer.onOpen(this);
        else observer.onOpenError(createConnectFailure(new Error(message)));
      });
    }
    writeRequest() {
      return performance.now();
    }
    destroy() {}
  };
  for (let index = 0; index < openCount; index++) sendRequest(transport);
  const { failure } = await sendRequest(transport).ended;
  transport.close();
  return failure.outcome;
}

test("a lookup failure is a client error only if the host resolved earlier", async () => {
  assert.equal(await getOutcome(0, "getaddrinfo ENOTFOUND engine.test"), "connect_error");
  assert.equal(await getOutcome(1, "getaddrinfo ENOTFOUND engine.test"), "client_error");
  assert.equal(await getOutcome(1, "connect ECONNREFUSED 127.0.0.1:80"), "connect_error");
});
