import { createPageRoutes } from "../../routes/page.ts";
import { assert, test } from "../support/test.ts";

const app = createPageRoutes();

test("the page and its assets are served with a same-origin Content-Security-Policy", async () => {
  const index = await app.request("/");
  assert.match(
    index.headers.get("content-security-policy"),
    /default-src 'none'.*script-src 'self';/,
  );
  const references = [...(await index.text()).matchAll(/(?:src|href)="(.+?)"/g)];
  const responses = await Promise.all(references.map(([, path]) => app.request(`/${path}`)));
  assert.deepEqual(responses.map(({ status, headers }) => [status, headers.get("content-type")]), [
    [200, "text/css; charset=utf-8"],
    [200, "text/javascript; charset=utf-8"],
  ]);
});

test("an unknown asset name returns 404", async () => {
  for (const name of ["page_main.ts", "..%2Fpage.ts", "constructor"]) {
    assert.equal((await app.request(`/assets/${name}`)).status, 404);
  }
});
