import { formatAdvice, formatMessage } from "../../lib/web/browser/ui/advice.ts";
import { assert, test } from "../support/test.ts";

const CHECK_ENDPOINT = { action: "check", field: "engines.endpoint" };

test("advice names a field by its form label, or else by its manifest path", () => {
  const setTransport = { action: "set", field: "client.transport", value: "socket" };
  const removeStages = { action: "remove", field: "load.stages" };
  assert.equal(
    formatAdvice([CHECK_ENDPOINT, setTransport, removeStages]),
    'Check "Base URL", or set "Transport" to "socket", or remove the manifest\'s load.stages.',
  );
});

test("advice about a setting that the page cannot change is omitted", () => {
  assert.equal(formatAdvice([{ action: "set", field: "fleet.url" }]), "");
  assert.equal(formatAdvice(undefined), "");
});

test("advice appears once, whether or not the API has appended it to the message", () => {
  for (const message of ["connection refused", "connection refused; check engines.endpoint"]) {
    assert.equal(
      formatMessage({ message, advice: [CHECK_ENDPOINT] }),
      'Connection refused; check "Base URL".',
    );
  }
});
