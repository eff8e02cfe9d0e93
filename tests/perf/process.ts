// Runs a command on one core, and measures it with all its descendants. Requires Linux's /proc.
import { readdirSync, readFileSync } from "node:fs";

const SAMPLE_INTERVAL_MS = 50;
const TICKS_PER_SECOND = 100;

export interface LaunchOptions {
  command: string[];
  env?: Record<string, string>;
}

export interface ProcessResult {
  timedOut: boolean;
  stdout: string;
  stderr: string;
  wall_seconds: number;
  cpu_seconds: number;
  peak_bytes: number;
}

/** Empty if the process has exited. */
function readProcFile(pid: number | "self", name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "latin1");
  } catch {
    return "";
  }
}

function readProcessStat(pid: number | "self") {
  const text = readProcFile(pid, "stat");
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ").map(Number);
  return text
    ? { parent: fields[1], ownTicks: fields[11] + fields[12], reapedTicks: fields[13] + fields[14] }
    : undefined;
}

function killProcess(pid: number): void {
  try {
    Deno.kill(pid, "SIGKILL");
  } catch (error) {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
}

/** A process and its descendants, including those whose parent has exited. */
class ProcessTree {
  readonly #livePids: Set<number>;
  readonly #seenPids = new Set<number>();
  readonly #ticks = new Map<number, number>();
  peakBytes = 0;
  residentBytes = 0;

  constructor(root: number) {
    this.#livePids = new Set([root]);
  }

  get ticks(): number {
    return this.#ticks.values().reduce((sum, ticks) => sum + ticks, 0);
  }

  sample(): void {
    for (const pid of readdirSync("/proc").map(Number).sort((a, b) => a - b)) {
      if (!pid || this.#seenPids.has(pid)) continue;
      this.#seenPids.add(pid);
      if (this.#livePids.has(readProcessStat(pid)?.parent ?? 0)) this.#livePids.add(pid);
    }
    let residentBytes = 0;
    for (const pid of this.#livePids) {
      const stat = readProcessStat(pid);
      if (stat) this.#ticks.set(pid, stat.ownTicks);
      else this.#livePids.delete(pid);
      const status = readProcFile(pid, "status");
      const parseBytes = (pattern: RegExp): number => 1024 * Number(pattern.exec(status)?.[1] ?? 0);
      residentBytes += parseBytes(/VmRSS:\s*(\d+)/);
      this.peakBytes = Math.max(this.peakBytes, residentBytes, parseBytes(/VmHWM:\s*(\d+)/));
    }
    this.residentBytes = residentBytes;
  }

  kill(): void {
    this.sample();
    this.#livePids.forEach(killProcess);
  }
}

const stopFunctions = new Set<() => void>();
addEventListener("unload", () => stopFunctions.forEach((stop) => stop()));

export function pinToCores(cores: number[], command: string[]): string[] {
  return ["taskset", "--cpu-list", cores.join(), ...command];
}

export interface RunningProcess extends AsyncDisposable {
  hasExited(): boolean;
  /** The CPU time so far, excluding child processes. */
  getCpuSeconds(): number;
  /** The latest sample of the resident memory. */
  getResidentBytes(): number;
  exited: Promise<ProcessResult>;
  stop(): Promise<ProcessResult>;
}

/** `cpu_seconds` is correct only if no other child of this process exits while this one runs. */
export function startProcess(
  { command: [program, ...args], env }: LaunchOptions,
  { cwd, seconds, isSampled = true }: { cwd?: string; seconds: number; isSampled?: boolean },
): RunningProcess {
  const initialReapedTicks = readProcessStat("self")!.reapedTicks;
  const startMs = performance.now();
  const options = { args, env, cwd, stdin: "null", stdout: "piped", stderr: "piped" } as const;
  const child = new Deno.Command(program, options).spawn();
  const tree = new ProcessTree(child.pid);
  const outputs = Promise.all(
    [child.stdout, child.stderr].map((stream) => new Response(stream).text()),
  );
  let [timedOut, hasExited] = [false, false];
  const stopProcess = (): void => void (hasExited || tree.kill());
  stopFunctions.add(stopProcess);
  const sampler = isSampled ? setInterval(() => tree.sample(), SAMPLE_INTERVAL_MS) : undefined;
  const timeoutTimer = setTimeout(() => (timedOut = true, stopProcess()), seconds * 1000);

  const exited = child.status.then(async () => {
    const wall_seconds = (performance.now() - startMs) / 1000;
    clearInterval(sampler);
    clearTimeout(timeoutTimer);
    stopProcess();
    hasExited = true;
    stopFunctions.delete(stopProcess);
    // The kernel's sum is exact but excludes orphans; the samples miss each process's last interval.
    const ticks = Math.max(readProcessStat("self")!.reapedTicks - initialReapedTicks, tree.ticks);
    const [stdout, stderr] = await outputs;
    const usage = { cpu_seconds: ticks / TICKS_PER_SECOND, peak_bytes: tree.peakBytes };
    return { timedOut, stdout, stderr, wall_seconds, ...usage };
  });
  return {
    exited,
    hasExited: () => hasExited,
    getCpuSeconds: () => (readProcessStat(child.pid)?.ownTicks ?? NaN) / TICKS_PER_SECOND,
    getResidentBytes: () => tree.residentBytes,
    stop: () => (stopProcess(), exited),
    [Symbol.asyncDispose]: async () => void await (stopProcess(), exited),
  };
}

export function getOutputTail({ stdout, stderr }: ProcessResult): string {
  return `${stdout.slice(-600)}\n${stderr.slice(-600)}`.trim();
}
