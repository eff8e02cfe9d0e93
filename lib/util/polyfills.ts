// Built-in methods that Deno 2.5, the runtime of Deno Deploy, lacks. Each thread has its own
// globals, so edge.ts and every worker entry point import this module first.
for (const { prototype } of [Map, WeakMap]) {
  if ("getOrInsert" in prototype) continue;
  const methods: Pick<Map<unknown, unknown>, "getOrInsert" | "getOrInsertComputed"> = {
    getOrInsert(this: Map<unknown, unknown>, key, value) {
      if (!this.has(key)) this.set(key, value);
      return this.get(key);
    },
    getOrInsertComputed(this: Map<unknown, unknown>, key, computeValue) {
      if (!this.has(key)) this.set(key, computeValue(key));
      return this.get(key);
    },
  };
  for (const [name, value] of Object.entries(methods)) {
    Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
  }
}
