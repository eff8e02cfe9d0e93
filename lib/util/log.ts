export type Log = (
  level: "info" | "error",
  event: string,
  fields?: Record<string, unknown>,
) => void;

/** Writes one JSON object per line to stderr. */
export const writeJsonLog: Log = (level, event, fields) => {
  try {
    console.error(JSON.stringify({ time: new Date().toISOString(), level, event, ...fields }));
  } catch {
    // A terminal hang-up or a full disk on stderr must not end a run.
  }
};
