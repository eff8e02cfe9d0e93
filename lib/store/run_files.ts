export type RunFile = "report.json" | "results.jsonl" | "request.json";

export function getRunDirectory(id: string): string {
  return `runs/${id}`;
}

export function getRunFileName(id: string, file: RunFile): string {
  return `${getRunDirectory(id)}/${file}`;
}
