import { Buffer } from "node:buffer";
import * as fc from "fast-check";
import { getRedactor } from "../../lib/transports/redactor.ts";
import { assert, test } from "../support/test.ts";

const KEY = "sk-Zq8/Lm3+Vx7Rt1Bn5Kd9Wp2";
const redactor = getRedactor({ authorization: `Bearer ${KEY}` });

test("a partial echo of a key is redacted", () => {
  assert.equal(
    redactor.redactMessage(`bad key ${KEY.slice(0, -4)}****.`),
    "bad key [redacted]****.",
  );
  assert.equal(redactor.redactMessage(`…${KEY.slice(9, 17)}…`), "…[redacted]…");
  assert.equal(
    redactor.redactMessage(`${KEY} and ${KEY.toUpperCase()}`),
    "[redacted] and [redacted]",
  );
  assert.equal(redactor.redactName(`model-${KEY.slice(0, -4)}`), "model-[redacted]");
  assert.equal(
    getRedactor({ "api-key": "hunter2xy" }).redactText("got hunte****"),
    "got [redacted]****",
  );
});

test("a key that spans the length limit of a message is redacted", () => {
  assert.equal(redactor.redactMessage(".".repeat(490) + KEY), `${".".repeat(490)}[redacted]`);
});

test("decoded Basic credentials are redacted", () => {
  // The example of RFC 7617.
  const { redactText } = getRedactor({ authorization: "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==" });
  assert.equal(redactText("got Aladdin:open sesame"), "got [redacted]");
  assert.equal(redactText("Aladdin gave 'open sesame'"), "[redacted] gave '[redacted]'");
  const short = getRedactor({ "proxy-authorization": `Basic ${btoa("me:pw1")}` });
  assert.equal(short.redactText("some me:pw1, pw1"), "some [redacted], [redacted]");
});

test("an encoded key is redacted", () => {
  const hex = Buffer.from(KEY).toString("hex");
  const escaped = KEY.replace("/", "\\/");
  for (const echo of [encodeURIComponent(KEY), escaped, hex, hex.replace(/../g, "%$&")]) {
    assert.equal(redactor.redactText(`<${echo}>`), "<[redacted]>", echo);
  }
  for (const prefix of ["", "a", "Bearer  "]) {
    for (const encoding of ["base64", "base64url"]) {
      const remainder = redactor.redactText(Buffer.from(prefix + KEY).toString(encoding));
      assert.match(remainder, /^.{0,11}\[redacted\].{0,3}$/);
    }
  }
});

test("text that shares only ordinary words with a header is unchanged", () => {
  const { redactText, redactName } = getRedactor({
    "x-team": "performance-lab",
    "x-zone": "1",
    "api-key": "test",
  });
  assert.equal(redactText("performance of 1 model"), "performance of 1 model");
  assert.equal(redactName("test-model"), "test-model");
});

test("no eight consecutive characters of any key remain after redaction", async () => {
  const property = fc.property(
    fc.stringMatching(/^[!-~]{8,40}$/),
    fc.nat(),
    fc.string({ unit: "grapheme" }),
    (key, offset, context) => {
      const fragment = key.substr(offset % (key.length - 7), 8);
      const redacted = getRedactor({ "x-api-key": key }).redactText(context + fragment + context);
      assert.ok(!redacted.includes(fragment), redacted);
    },
  );
  await fc.assert(property, { seed: 13, numRuns: 200 });
});

test("a cookie value that is echoed without its name is redacted", () => {
  const { redactText } = getRedactor({ cookie: 'theme=dark; sid=Zq7pW2x; csrf="k9Lm2Q"' });
  assert.equal(redactText("Zq7pW2x, k9Lm2Q, dark"), "[redacted], [redacted], dark");
});
