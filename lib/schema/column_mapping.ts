// Has no dependency on Valibot, so that the page can import it.
export const COLUMN_ROLES = [
  "time",
  "input_tokens",
  "output_tokens",
  "prompt",
  "context",
  "system",
  "reply",
  "session",
  "status",
] as const;
export type ColumnRole = typeof COLUMN_ROLES[number];

/** The field of a table that has each role. An empty name disables the role's detection. */
export type ColumnMapping = Partial<Record<ColumnRole, string>>;

export const COLUMN_SYNTAX = `ROLE=FIELD, where ROLE is one of ${COLUMN_ROLES.join(", ")}`;

/** Parses comma-separated `ROLE=FIELD` pairs. Returns undefined for any other text. */
export function parseColumnMapping(text: string): ColumnMapping | undefined {
  const mapping: ColumnMapping = {};
  for (const pair of text.split(/,(?=\s*[\w-]+\s*=)/)) {
    const [, name, field] = /^\s*([\w-]+)\s*=(.*)$/.exec(pair) ?? [];
    const role = COLUMN_ROLES.find((role) => role === name?.toLowerCase().replaceAll("-", "_"));
    if (!role || role in mapping) return undefined;
    mapping[role] = field.trim();
  }
  return mapping;
}

export function formatColumnMapping(mapping: ColumnMapping): string {
  return Object.entries(mapping).map(([role, field]) => `${role}=${field}`).join(",");
}
