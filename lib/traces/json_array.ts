import { createInputError } from "../util/error.ts";
import { createLineLengthError, MAX_LINE_CHARACTERS } from "../util/lines.ts";

/**
 * Splits a JSON array into batches of unparsed elements, so that a file longer than the maximum
 * string length can be read. It only locates the separators; the caller validates each element.
 */
export async function* readElements(texts: AsyncIterable<string>): AsyncGenerator<string[]> {
  let depth = 0;
  let isInString = false;
  let isEscaped = false;
  let isClosed = false;
  let partial = "";
  let readCount = 0;

  const checkLength = (element: string): string => {
    if (element.length <= MAX_LINE_CHARACTERS) return element;
    throw createLineLengthError(`the trace, element ${readCount + 1}`);
  };

  for await (const text of texts) {
    const elements: string[] = [];
    let start = 0;
    for (let index = 0; index < text.length && !isClosed; index++) {
      const character = text[index];
      if (isEscaped) isEscaped = false;
      else if (character === '"') isInString = !isInString;
      else if (isInString) isEscaped = character === "\\";
      else if (depth === 1 && (character === "," || character === "]")) {
        elements.push(checkLength(partial + text.slice(start, index)));
        readCount++;
        partial = "";
        start = index + 1;
        isClosed = character === "]";
      } else if (character === "[" || character === "{") {
        if (depth++ === 0) [partial, start] = ["", index + 1];
      } else if (character === "]" || character === "}") depth--;
    }
    if (elements.length > 0) yield elements;
    if (!isClosed) partial = checkLength(partial + text.slice(start));
    else if (text.slice(start).trim() !== "") {
      throw createInputError("invalid_json", "the trace has text after the end of its JSON array");
    }
  }
  if (isClosed) return;
  const cause = `the array is unterminated or malformed at element ${readCount + 1}`;
  throw createInputError("invalid_json", `the trace is not valid JSON: ${cause}`);
}
