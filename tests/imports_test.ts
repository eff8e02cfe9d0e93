import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, sep } from "node:path";
import { ROOT } from "./support/cli.ts";
import { assert, test } from "./support/test.ts";

/** A directory may import only from those before it. */
const LAYERS =
  ("util schema protocols traces load plan transports executor engines analysis signing " +
    "declared reports store runner fleet simulator web service library cli routes").split(" ");

const getLayer = (path) => path.split(sep).find((part) => part !== "lib");

const files = ["lib", "routes"].flatMap((directory) =>
  readdirSync(join(ROOT, directory), { recursive: true })
    .filter((name) => name.endsWith(".ts")).map((name) => join(directory, name))
);
/** Static, dynamic and type imports, and the entry points of workers. */
const imports = files.flatMap((file) =>
  [
    ...readFileSync(join(ROOT, file), "utf8").matchAll(
      /(\bfrom |^import |\bimport\(|import\.meta\.resolve\(|new URL\()"([^"]+)"/gm,
    ),
  ].map(([, form, specifier]) => ({ file, specifier, isWorker: /resolve|URL/.test(form) }))
);
const localImports = imports.filter(({ specifier }) => /^\..*\.ts$/.test(specifier))
  .map((entry) => ({ ...entry, target: join(dirname(entry.file), entry.specifier) }));

test("a directory imports only from the layers before it", () => {
  const violations = localImports.filter(({ file, target }) => {
    const [from, to] = [file, target].map((path) => LAYERS.indexOf(getLayer(path)));
    return from < 0 || to < 0 || to > from;
  });
  assert.ok(localImports.length > 100);
  assert.deepEqual(violations.map(({ file, target }) => `${file} -> ${target}`), []);
});

test("no import cycle exists, type imports included", () => {
  const importsByFile = Map.groupBy(
    localImports.filter(({ isWorker }) => !isWorker),
    ({ file }) => file,
  );
  const [visited, cycles] = [new Set(), []];
  const visitModule = (file, path) => {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(" -> "));
    if (visited.has(file)) return;
    visited.add(file);
    for (const { target } of importsByFile.get(file) ?? []) visitModule(target, [...path, file]);
  };
  for (const file of files) visitModule(file, []);
  assert.deepEqual(cycles, []);
});

test("only the routes import Hono", () => {
  const importers = imports.filter(({ specifier }) => /^(npm:)?hono/.test(specifier));
  assert.deepEqual([...new Set(importers.map(({ file }) => getLayer(file)))], ["routes"]);
});

test("only the command line reads the environment, apart from the runtime's own settings", () => {
  const readers = files.filter((file) =>
    getLayer(file) !== "cli" &&
    /\b(Deno|process)\.env\b/.test(readFileSync(join(ROOT, file), "utf8"))
  );
  assert.deepEqual(readers, [join("lib", "transports", "runtime_settings.ts")]);
});
