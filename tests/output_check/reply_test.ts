import * as fc from "fast-check";
import { CodeScanner } from "../../lib/executor/code_scanner.ts";
import { classifyReply } from "../../lib/executor/probe_reply.ts";
import { assert, test } from "../support/test.ts";

const CODE = 123456789012;
const TICKET = `{"ticket": "${CODE}", "city": "Zürich"}`;
const createCall = (text, name = "file_ticket") => ({ toolCalls: [{ name, arguments: text }] });

const CASES = [
  ["code", "the code in any wording", { text: `Sure: **${CODE}**` }, "passed"],
  ["code", "grouped digits", { text: "123,456,789,012" }, "passed"],
  ["code", "one wrong digit", { text: "123456889012" }, "altered_code"],
  ["code", "a wrong last digit", { text: "123456789013" }, "missing_code"],
  ["code", "one omitted digit", { text: "12345689012" }, "altered_code"],
  ["code", "two transposed digits", { text: "123465789012" }, "altered_code"],
  ["code", "only the first digits", { text: "123456700000" }, "missing_code"],
  ["code", "markup between digits", { text: "**1234**\u202f5678\\,9012" }, "passed"],
  [
    "code",
    "the code only in complete reasoning",
    { reasoning: `${CODE}`, text: "No" },
    "missing_code",
  ],
  ["code", "the code in cut reasoning", { reasoning: `${CODE}`, isAtLimit: true }, "passed"],
  ["code", "cut reasoning", { reasoning: "Let me see", isAtLimit: true }, "cut"],
  ["code", "cut inline reasoning", { text: "<think>Let me see", isAtLimit: true }, "cut"],
  ["code", "cut hidden reasoning", { isAtLimit: true }, "cut"],
  [
    "code",
    "other text up to the limit",
    { text: "that with from", isAtLimit: true },
    "missing_code",
  ],
  ["code", "a loop after the code", { text: `${CODE}${" and so on".repeat(9)} an` }, "loop"],
  ["code", "a loop in reasoning", { reasoning: "!".repeat(90), isAtLimit: true }, "loop"],
  ["code", "a rule before the answer", { text: `${"-".repeat(80)}\n${CODE}` }, "passed"],
  ["code", "a replacement character", { text: `\uFFFD ${CODE}` }, "broken_characters"],
  ["code", "an unpaired surrogate", { text: `\ud83d ${CODE}` }, "broken_characters"],
  ["code", "a NUL", { text: `\0${CODE}` }, "broken_characters"],
  ["code", "an emoji", { text: `🎫\t${CODE}\r\n` }, "passed"],
  ["code", "a character that the limit cut", { text: `${CODE} \uFFFD`, isAtLimit: true }, "passed"],
  ["code", "its own and a foreign code", { text: `${CODE}`, hasForeignCode: true }, "foreign_code"],
  ["json", "a valid object", { text: TICKET }, "passed"],
  ["json", "an object after reasoning", { text: `<think>{</think>\n${TICKET}` }, "passed"],
  ["json", "an unclosed object", { text: TICKET.slice(0, -1) }, "invalid_format"],
  ["json", "an unknown field", { text: TICKET.replace("{", '{"a": 1, ') }, "invalid_format"],
  ["json", "a misdecoded city", { text: TICKET.replace("ü", "Ã¼") }, "invalid_format"],
  ["json", "another ticket", { text: TICKET.replace("123", "") }, "missing_code"],
  ["tool_call", "a valid call", createCall(TICKET), "passed"],
  ["tool_call", "another tool", createCall(TICKET, "other"), "invalid_format"],
  [
    "tool_call",
    "a numeric ticket",
    createCall(`{"ticket":${CODE},"city":"Oslo"}`),
    "invalid_format",
  ],
  ["tool_call", "a call left in the text", { text: `<tool_call>${TICKET}` }, "invalid_format"],
];

test("a reply is classified by its content", () => {
  for (const [kind, name, fields, expected] of CASES) {
    const reply = { text: "", reasoning: "", toolCalls: [], ...fields };
    assert.equal(classifyReply({ kind, code: CODE }, reply), expected, `${kind}: ${name}`);
  }
});

test("the scanner finds the codes that a regular expression finds, however the text is split", async () => {
  const parts = fc.constantFrom(`${CODE}`, "123456", "789012", "9", " ", "é", "\\n", "\\u0020");
  await fc.assert(
    fc.property(fc.array(parts), fc.integer({ min: 1, max: 20 }), (textParts, partLength) => {
      const text = textParts.join(""), bytes = new TextEncoder().encode(text), found = [];
      const scanner = new CodeScanner(new Set([CODE]), (code) => found.push(String(code)));
      for (let start = 0; start < bytes.length; start += partLength) {
        scanner.scanBytes(bytes, start, Math.min(bytes.length, start + partLength));
      }
      const expected = JSON.parse(`"${text}"`).match(new RegExp(`(?<!\\d)${CODE}`, "g")) ?? [];
      assert.deepEqual(found, [...expected]);
    }),
    { seed: 1, numRuns: 300 },
  );
});
