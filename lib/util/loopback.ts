/** Whether Deno's `--allow-net` lets this thread listen on any port of 127.0.0.1. */
export function canListenOnLoopback(): boolean {
  return Deno.permissions.querySync({ name: "net", host: "127.0.0.1" }).state === "granted";
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|::1|\[::1\])$/i.test(hostname);
}
