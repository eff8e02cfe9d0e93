import { formatCurlCommand } from "../../lib/web/browser/page/curl_command.ts";
import { assert, test } from "../support/test.ts";

test("the command survives shell quoting, reads the token from the environment and omits keys", () => {
  const manifest = { model: 'it\'s $(echo x) `echo y` \\ "z"\n!' };
  const command = formatCurlCommand(
    "http://127.0.0.1:1/?a&b",
    { manifest, api_keys: { a: "sk-1" } },
    true,
  );
  const { stdout } = new Deno.Command("sh", {
    args: ["-c", `curl() { printf '%s\\0' "$@"; }\n${command}`],
    env: { RUNBIND_TOKEN: "t" },
  }).outputSync();
  const [url, , authorization, , , , body] = new TextDecoder().decode(stdout).split("\0");
  assert.equal(url, "http://127.0.0.1:1/?a&b");
  assert.equal(authorization, "Authorization: Bearer t");
  assert.deepEqual(JSON.parse(body), { manifest, api_keys: { a: "KEY" } });
});
