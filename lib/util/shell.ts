/** Quotes `text` for a POSIX shell. */
export function escapeShellArgument(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
