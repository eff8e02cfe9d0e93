import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build, type Plugin } from "esbuild";

const SOURCE_DIRECTORY = fileURLToPath(new URL("../lib/web/browser", import.meta.url));

/** Resolves package names through deno.json and deno.lock, as there is no node_modules. */
const DENO_RESOLVER: Plugin = {
  name: "deno-resolver",
  setup({ onResolve }) {
    onResolve({ filter: /^[^.]/ }, ({ path, importer }) => {
      // The UMD build of jsonc-parser has dynamic requires, which cannot be bundled.
      const url = import.meta.resolve(path).replace("/lib/umd/", "/lib/esm/");
      if (url.startsWith("file:")) return { path: fileURLToPath(url) };
      return { errors: [{ text: `${importer} imports ${path}, which a browser cannot load` }] };
    });
  },
};

/** Returns a comment with the license of the npm package that contains `filePath`. */
function readLicenseComment(filePath: string): string {
  const directory = dirname(filePath);
  if (directory === filePath) throw new Error("a bundled package has no LICENSE file");
  const licenseName = readdirSync(directory).find((name) => /^licen[cs]e/i.test(name));
  if (!licenseName) return readLicenseComment(directory);
  const readText = (name: string): string => readFileSync(join(directory, name), "utf8");
  const { name, version } = JSON.parse(readText("package.json"));
  // A browser converts CRLF to LF before it computes the Content-Security-Policy hash.
  return `/*! ${name} ${version}\n${readText(licenseName).replaceAll("\r\n", "\n").trim()}\n*/\n`;
}

/**
 * Bundles and minifies a script or style sheet of lib/web/browser, preceded by the licenses of the
 * packages that it contains. The output depends only on the sources and on deno.lock.
 */
export async function createBundle(entryPoint: string): Promise<string> {
  const { outputFiles, metafile } = await build({
    absWorkingDir: SOURCE_DIRECTORY,
    entryPoints: [`./${entryPoint}`],
    bundle: true,
    format: "esm",
    minify: true,
    legalComments: "none",
    // Ignores any tsconfig.json in a parent directory.
    tsconfigRaw: {},
    plugins: [DENO_RESOLVER],
    metafile: true,
    write: false,
    logLevel: "silent",
  });
  const sourceRoot = resolve(SOURCE_DIRECTORY, "../..");
  const licenses = Object.keys(metafile.inputs)
    .map((path) => resolve(SOURCE_DIRECTORY, path))
    .filter((path) => !path.startsWith(sourceRoot))
    .map(readLicenseComment);
  return [...new Set(licenses)].sort().join("") + outputFiles[0].text;
}
