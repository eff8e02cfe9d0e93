import { formatCount } from "../../util/format.ts";
import { isObject } from "../../util/json.ts";
import { createSeededRandom, hashText, sampleNormal } from "../../util/random.ts";
import type { TraceRow } from "../../schema/trace_row.ts";
import { type DagSession, type DagTurn, listChildIds, parseDagSession } from "../dag_sessions.ts";
import { isPresent, rejectRow } from "../fields.ts";
import type { Format, ReadContext, RowReader } from "../format.ts";
import { createRetainedSizeGuard } from "../memory_limit.ts";
import { createTreeRows, formatId, type TreeRequest } from "../session_tree.ts";

const MAX_DEPTH = 100;
/** A session is replayed once per spawn, so a few lines can describe an exponentially large tree. */
const MAX_TREE_SIZE = 500_000;
const MAX_MEAN_REPLAY_COUNT = 100;

type Sessions = Map<string, DagSession & { line: number }>;

/** The conditions under which a session's first turn is sent. */
interface SessionStart extends Pick<TreeRequest, "waitsFor" | "previous"> {
  delayMs: number;
}

/** Rejects unknown ids, cycles and second fork parents. Returns the ids of the roots. */
function findRootIds(sessions: Sessions, context: ReadContext): string[] {
  const [childIdSet, forkIdSet] = [new Set<string>(), new Set<string>()];
  const visitedIds = new Set<string>();
  const path: string[] = [];
  const visitSession = (id: string): void => {
    if (visitedIds.has(id)) return;
    const session = sessions.get(id)!;
    const rejectChild = (code: string, childId: string, cause: string): never =>
      context.rejectTrace(session.line, code, `starts ${formatId(childId)}, ${cause}`);
    const { forkIds, childIds } = listChildIds(session);
    for (const forkId of forkIds) {
      if (forkIdSet.has(forkId)) rejectChild("duplicate_id", forkId, "which is already forked");
      forkIdSet.add(forkId);
    }
    path.push(id);
    for (const childId of childIds) {
      if (!sessions.has(childId)) {
        rejectChild("unknown_id", childId, "which is no line's session_id");
      }
      if (path.includes(childId)) {
        const cycle = [...path.slice(path.indexOf(childId)), childId].map(formatId).join(" → ");
        rejectChild("dependency_cycle", childId, `which forms the cycle ${cycle}`);
      }
      if (path.length > MAX_DEPTH) {
        rejectChild("tree_too_large", childId, `over ${MAX_DEPTH} levels deep`);
      }
      childIdSet.add(childId);
      visitSession(childId);
    }
    visitedIds.add(path.pop()!);
  };
  sessions.keys().forEach(visitSession);
  return [...sessions.keys()].filter((id) => !childIdSet.has(id));
}

function createRow(turn: DagTurn, isAppended: boolean): Omit<TraceRow, "line"> {
  const { messages, tools, model, max_tokens, extra } = turn;
  return {
    output_tokens: max_tokens ?? undefined,
    prompt: { kind: "chat", fields: { messages, ...tools?.length && { tools } }, isAppended },
    extra: model ? { model, ...extra } : extra ?? undefined,
  };
}

/** Expands a root session and its descendants into requests. */
class TreeExpander {
  readonly requests: TreeRequest[] = [];
  readonly #instanceCounts = new Map<string, number>();
  /** The number of requests and edges. */
  #size = 0;

  constructor(
    readonly rootId: string,
    readonly sessions: Sessions,
    readonly context: ReadContext,
  ) {}

  /** Returns the requests whose end is the end of the session. */
  addSession(id: string, start: SessionStart, depth: number): TreeRequest[] {
    const session = this.sessions.get(id)!;
    const instance = (this.#instanceCounts.get(id) ?? 0) + 1;
    this.#instanceCounts.set(id, instance);
    const agentId = instance > 1 ? `${id}#${instance}` : id;
    const addChildren = (ids: string[], start: SessionStart): TreeRequest[] =>
      ids.flatMap((childId) => this.addSession(childId, start, depth + 1));
    this.#addSize(start.waitsFor.length + 1, depth);
    const { turns, line, pre_session_spawns } = session;
    let { waitsFor, previous, delayMs } = start;
    addChildren(pre_session_spawns, { waitsFor, delayMs });
    for (const round of generateRounds(session, agentId)) {
      waitsFor = addChildren(round.spawns, { waitsFor, delayMs: delayMs + round.delayMs });
      delayMs = 0;
    }

    const isAppended = session.context_mode !== "message_array_with_responses";
    const joinsByTurn = new Map<number, TreeRequest[]>();
    for (const [index, turn] of turns.entries()) {
      const row: TraceRow = {
        line,
        request_id: `${agentId}:${index}`,
        ...createRow(turn, isAppended),
      };
      row.delay_ms = delayMs + (turn.delay ?? 0);
      waitsFor = [...waitsFor, ...joinsByTurn.get(index) ?? []];
      const request: TreeRequest = { row, agentId, isChild: depth > 0, waitsFor, previous };
      this.#addSize(waitsFor.length + 1, depth);
      this.requests.push(request);
      [waitsFor, previous, delayMs] = [[request], request, 0];
      addChildren(turn.forks.map(({ child }) => child), { waitsFor, previous, delayMs });
      for (const { children, join_at } of turn.spawns) {
        const joins = joinsByTurn.getOrInsert(join_at ?? index + 1, []);
        for (const end of addChildren(children, { waitsFor, delayMs })) joins.push(end);
      }
    }
    return waitsFor;
  }

  #addSize(count: number, depth: number): void {
    if ((this.#size += count) <= MAX_TREE_SIZE && depth <= MAX_DEPTH) return;
    const message = `expands beyond the limit of ${formatCount(MAX_TREE_SIZE)} requests and ` +
      `dependencies, or ${MAX_DEPTH} levels`;
    this.context.rejectTrace(this.sessions.get(this.rootId)!.line, "tree_too_large", message);
  }
}

/** Yields an orchestrator's rounds. A lognormal think time is seeded by `agentId`. */
function* generateRounds(
  session: DagSession,
  agentId: string,
): Generator<{ spawns: string[]; delayMs: number }> {
  if (!session.orchestrator) return;
  const { spawns, rounds, think_time_sigma, think_time_min_ms, think_time_max_ms } = session;
  const random = createSeededRandom(hashText(0, agentId));
  const roundCount = Array.isArray(rounds) ? rounds.length : rounds ?? 1;
  for (let index = 0; index < roundCount; index++) {
    const round = Array.isArray(rounds) ? rounds[index] : { spawns };
    const medianMs = round.think_time_ms ?? session.think_time_ms ?? 0;
    const drawnMs = medianMs * Math.exp((think_time_sigma ?? 0) * sampleNormal(random));
    const delayMs = Math.min(
      Math.max(drawnMs, think_time_min_ms ?? 0),
      think_time_max_ms ?? Infinity,
    );
    yield { spawns: round.spawns, delayMs };
  }
}

function createReader(context: ReadContext): RowReader {
  const sessions: Sessions = new Map();
  const addRetainedBytes = createRetainedSizeGuard();
  const readRecord: RowReader = (record, line) => {
    const session = parseDagSession(record);
    if (sessions.has(session.session_id)) {
      rejectRow(`repeats the session_id ${formatId(session.session_id)}`);
    }
    addRetainedBytes(2 * JSON.stringify(record).length);
    sessions.set(session.session_id, { ...session, line });
    return [];
  };
  readRecord.finish = function* () {
    const turnCount = sessions.values().reduce((sum, { turns }) => sum + turns.length, 0);
    let remainingCount = MAX_TREE_SIZE + MAX_MEAN_REPLAY_COUNT * turnCount;
    for (const rootId of findRootIds(sessions, context)) {
      const expander = new TreeExpander(rootId, sessions, context);
      expander.addSession(rootId, { waitsFor: [], delayMs: 0 }, 0);
      if ((remainingCount -= expander.requests.length) < 0) {
        const message =
          `spawns replay the file's turns over ${MAX_MEAN_REPLAY_COUNT} times on average`;
        context.rejectTrace(sessions.get(rootId)!.line, "tree_too_large", message);
      }
      const rows = createTreeRows(rootId, expander.requests, context);
      // A tree starts with its first request.
      if (rows[0].delay_ms) context.markUnused("delay (of a first turn)");
      yield* rows;
    }
  };
  return readRecord;
}

/** AIPerf's conversations with forks and spawns. A line may name a later one. */
export const dag_jsonl: Format = {
  keyFields: ["turns[].messages"],
  matchesRecord: ({ turns, orchestrator }) =>
    orchestrator === true ||
    Array.isArray(turns) && turns.some((turn) => isObject(turn) && isPresent(turn.messages)),
  createReader,
};
