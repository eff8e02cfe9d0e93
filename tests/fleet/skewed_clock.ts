// With `deno run --preload`, this shifts the wall clock of every thread by CLOCK_OFFSET_MS.
// CLOCK_STEPPED simulates a clock that was adjusted after the process started.
const offsetMs = Number(Deno.env.get("CLOCK_OFFSET_MS"));
const isMainThread = !("WorkerGlobalScope" in globalThis);

const { now } = Date;
Date.now = () => now() + offsetMs;
const { instant } = Temporal.Now;
Temporal.Now.instant = () => instant().add({ milliseconds: offsetMs });
if (!(isMainThread && Deno.env.has("CLOCK_STEPPED"))) {
  Object.defineProperty(performance, "timeOrigin", { value: performance.timeOrigin + offsetMs });
}

// `--preload` does not apply to workers.
globalThis.Worker = class extends Worker {
  constructor(entry, options) {
    const source = `import "${import.meta.url}"; import "${entry}";`;
    super(`data:text/javascript,${encodeURIComponent(source)}`, options);
  }
};
