import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium } from "playwright-core";
import { createTemporaryDirectory } from "../support/temporary_directory.ts";
import { after, assert } from "../support/test.ts";

export const MARKUP = `</script><img src=x onerror="document.title='run'"><b id="injected">&amp;`;

function findChromium() {
  const executable = Deno.env.get("PATH").split(delimiter)
    .flatMap((directory) =>
      ["chromium", "chromium-browser", "google-chrome"].map((name) => join(directory, name))
    )
    .find((path) => existsSync(path));
  assert.ok(executable, "these tests need Chromium on PATH");
  return executable;
}

/** The tests of a file share one browser. */
let browser: Promise<Browser> | undefined;
after(async () => await (await browser)?.close());

/**
 * Opens a tab in a new browser context. On disposal it fails the test if the page logged an error,
 * threw an exception or requested a URL outside `origin`.
 */
export async function openTab(origin?: string, options = {}) {
  browser ??= chromium.launch({
    executablePath: findChromium(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  const context = await (await browser).newContext(options);
  const page = await context.newPage();
  const directory = createTemporaryDirectory();
  const errors: string[] = [];
  const expectedStatuses: number[] = [];

  page.on("pageerror", (error) => errors.push(error.stack || String(error)));
  page.on("console", (message) => {
    // Chromium logs every response with a status of 400 or more, even an expected one.
    const status = message.text().match(/^Failed to load resource: .* status of (\d+)/)?.[1];
    const index = expectedStatuses.indexOf(Number(status));
    if (index >= 0) expectedStatuses.splice(index, 1);
    else if (["error", "warning"].includes(message.type())) errors.push(message.text());
  });
  await context.route(
    (url) => url.protocol.startsWith("http") && url.origin !== origin,
    (route) => {
      errors.push(`unexpected request to ${route.request().url()}`);
      return route.abort();
    },
  );

  const writeFile = (name: string, text: string) => {
    Deno.writeTextFileSync(join(directory.path, name), text);
    return join(directory.path, name);
  };
  return {
    page,
    writeFile,
    errors,
    expectErrorStatus: (status: number) => expectedStatuses.push(status),
    waitForText: (text: string | RegExp) =>
      page.getByText(text).filter({ visible: true }).first().waitFor(),
    clickButton: (name: string) => page.getByRole("button", { name, exact: true }).click(),
    async openFile(html: string) {
      await page.goto(pathToFileURL(writeFile("report.html", html)).href);
      await page.locator("h1").waitFor();
    },
    async assertNoOverflow() {
      const overflow = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
      assert.ok(overflow <= 0, `the page is ${overflow} px wider than the viewport`);
    },
    async [Symbol.asyncDispose]() {
      await context.close();
      directory[Symbol.dispose]();
      // If the test has already failed, a SuppressedError hides the message of this assertion.
      if (errors.length > 0) console.error(errors);
      assert.deepEqual(errors, []);
    },
  };
}
