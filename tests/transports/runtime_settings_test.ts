import { assert, test } from "../support/test.ts";

/** Evaluates `expression` in a new process that has only the variables in `env`. */
async function evaluateInProcess(expression, env, flags) {
  const source = `import { canUseSockets, createHttpClient } from
    "${import.meta.resolve("../../lib/transports/runtime_settings.ts")}";
    createHttpClient(new URL("http://127.0.0.1:1")).close();
    console.log(JSON.stringify(${expression}));`;
  const args = [
    "run",
    ...flags,
    "--allow-read",
    `data:text/javascript,${encodeURIComponent(source)}`,
  ];
  const { stdout, stderr } = await new Deno.Command(Deno.execPath(), { args, env, clearEnv: true })
    .output();
  assert.ok(stdout.length > 0, new TextDecoder().decode(stderr));
  return JSON.parse(new TextDecoder().decode(stdout));
}

test("without a proxy, creating a client does not change the environment", async () => {
  assert.equal(await evaluateInProcess('Deno.env.has("NO_PROXY")', {}, ["--allow-env"]), false);
});

test("without permission to read the proxy variables, they count as unset", async () => {
  const env = { HTTP_PROXY: "http://127.0.0.1:1" };
  const expression = 'canUseSockets("http://engine.invalid")';
  assert.equal(await evaluateInProcess(expression, env, ["--allow-env"]), false);
  assert.equal(await evaluateInProcess(expression, env, []), true);
});
