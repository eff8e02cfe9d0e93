// The only module that imports the test library.
export { default as assert } from "node:assert/strict";
export { after, test } from "node:test";
