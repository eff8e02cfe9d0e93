// Converts between the form's values and the URL's query, which never holds a secret.
import { hasCredentialInText } from "../../../../schema/credentials.ts";
import { splitUrlList } from "./field_codecs.ts";
import {
  ENGINE_COUNT_KEY,
  type FieldInstance,
  type FormValues,
  getText,
  getWithheldKey,
  listFields,
} from "./form_values.ts";

export function isWithheld({ isPrivate, control, kind }: FieldInstance, text: string): boolean {
  if (kind === "urls" && text !== "") {
    // Each part is checked as one URL, which JSON or a list without spaces is not.
    return splitUrlList(text).some((url) =>
      /"|:\/\/.*:\/\//.test(url) || hasCredentialInText(url, true)
    );
  }
  return text !== "" && (isPrivate || hasCredentialInText(text, control === "url"));
}

/** A field that is withheld leaves a marker, so that the form can ask for it again. */
export function buildFormQuery(values: FormValues): URLSearchParams {
  const query = new URLSearchParams();
  if (Number(values[ENGINE_COUNT_KEY]) > 1) query.set(ENGINE_COUNT_KEY, values[ENGINE_COUNT_KEY]);
  for (const field of listFields(values)) {
    const [text, markerKey] = [getText(values, field.key), getWithheldKey(field.key)];
    if (values[markerKey] || isWithheld(field, text)) query.set(markerKey, "1");
    else if (text) query.set(field.key, text);
  }
  return query;
}

/** Ignores unknown parameters, and those of private fields. */
export function parseFormQuery(query: URLSearchParams): FormValues {
  const parameters = Object.fromEntries(query);
  const keys = listFields(parameters)
    .flatMap(({ key, isPrivate }) => [getWithheldKey(key), ...isPrivate ? [] : [key]]);
  return Object.fromEntries(
    [...query].filter(([key]) => [ENGINE_COUNT_KEY, ...keys].includes(key)),
  );
}
