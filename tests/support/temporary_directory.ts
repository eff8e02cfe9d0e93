/** A temporary directory, deleted on disposal. */
export function createTemporaryDirectory() {
  const path = Deno.makeTempDirSync({ prefix: "runbind-test-" });
  return { path, [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }) };
}
