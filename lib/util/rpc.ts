// Remote procedure calls over any ordered message channel: a thread's port, or NATS.
import { type ErrorData, restoreError, toErrorData } from "./error.ts";

/** With `hasCallback`, the method receives an extra last argument that posts `event` responses. */
export type RpcRequest = { id: number; method: string; args: unknown[]; hasCallback?: boolean };
export type RpcResponse =
  | { kind: "event" | "result"; id: number; value: unknown }
  | { kind: "error"; error: ErrorData };

type Method = (...args: never[]) => unknown;
type PendingCall = PromiseWithResolvers<unknown> & { method: string; callback?: Method };

/** Runs one of the own methods of `target`, and posts its events and its result or error. */
export async function handleRpcRequest(
  target: object,
  { id, method, args, hasCallback }: RpcRequest,
  post: (response: RpcResponse) => void,
): Promise<void> {
  try {
    if (!Object.hasOwn(target, method)) throw new Error(`unknown RPC method ${method}`);
    if (hasCallback) args.push((value: unknown) => post({ kind: "event", id, value }));
    post({ kind: "result", id, value: await Reflect.get(target, method).apply(target, args) });
  } catch (error) {
    post({ kind: "error", error: toErrorData(error) });
  }
}

/**
 * Calls the methods of a remote `Target`. A remote error, or one thrown by a callback, closes the
 * client; the remote error keeps its kind, code, problems and advice.
 */
export class RpcClient<Target extends Record<keyof Target, Method>> {
  readonly #pendingCalls = new Map<number, PendingCall>();
  readonly #closeController = new AbortController();
  readonly closeSignal: AbortSignal = this.#closeController.signal;
  #lastId = 0;

  constructor(readonly post: (request: RpcRequest) => void) {}

  /** Only the last of `args` may be a function. It receives one value per remote invocation. */
  call<Name extends keyof Target & string>(method: Name, ...args: Parameters<Target[Name]>) {
    type Result = Promise<Awaited<ReturnType<Target[Name]>>>;
    if (this.closeSignal.aborted) return Promise.reject(this.closeSignal.reason) as Result;
    const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
    const pendingCall = { ...Promise.withResolvers(), method, callback };
    this.#pendingCalls.set(++this.#lastId, pendingCall);
    this.post({ id: this.#lastId, method, args, hasCallback: callback !== undefined });
    return pendingCall.promise as Result;
  }

  /** Calls `method` and ignores its result. The request is posted even after `close`. */
  notify<Name extends keyof Target & string>(method: Name, ...args: Parameters<Target[Name]>) {
    this.post({ id: ++this.#lastId, method, args });
  }

  hasPendingCall(methods: readonly string[]): boolean {
    return this.#pendingCalls.values().some(({ method }) => methods.includes(method));
  }

  receive(response: RpcResponse): void {
    if (response.kind === "error") return this.close(restoreError(response.error));
    const pendingCall = this.#pendingCalls.get(response.id);
    if (response.kind === "result") {
      this.#pendingCalls.delete(response.id);
      return pendingCall?.resolve(response.value);
    }
    try {
      pendingCall?.callback?.(response.value as never);
    } catch (error) {
      this.close(error);
    }
  }

  /** Aborts `closeSignal`, and rejects pending and later calls. Only the first `reason` is kept. */
  readonly close = (reason?: unknown): void => {
    this.#closeController.abort(reason);
    for (const { reject } of this.#pendingCalls.values()) reject(this.closeSignal.reason);
    this.#pendingCalls.clear();
  };
}
