// Validates one line of AIPerf's `dag_jsonl`. Unknown keys are errors, as they are in AIPerf: a
// misspelled `spawns` would otherwise turn a child into a root.
import * as v from "valibot";
import { isObject, type JsonObject } from "../util/json.ts";
import { MAX_TOKENS } from "../schema/trace_options.ts";
import { MAX_TIME_MS, parseMessages, rejectMultipleChoices, rejectRow } from "./fields.ts";
import { formatId } from "./session_tree.ts";

const MAX_ROUNDS = 100_000;

const Id = v.pipe(v.string(), v.nonEmpty());
const Ids = v.nullish(v.array(Id), []);
const Milliseconds = v.nullish(v.pipe(v.number(), v.minValue(0), v.maxValue(MAX_TIME_MS)));
const createCountSchema = (max: number) =>
  v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(max));
const AnyObject = v.custom<JsonObject>(isObject);

const Fork = v.union([
  v.pipe(Id, v.transform((child) => ({ child, background: false }))),
  v.strictObject({ child: Id, background: v.nullish(v.boolean(), false) }),
]);

const Spawn = v.union([
  v.pipe(Id, v.transform((child) => ({ children: [child], join_at: undefined }))),
  v.strictObject({ children: v.array(Id), join_at: v.nullish(v.pipe(v.number(), v.integer())) }),
]);

const Turn = v.strictObject({
  messages: v.unknown(),
  model: v.nullish(Id),
  max_tokens: v.nullish(createCountSchema(MAX_TOKENS)),
  tools: v.nullish(v.array(AnyObject)),
  extra: v.nullish(AnyObject),
  delay: Milliseconds,
  forks: v.nullish(v.array(Fork), []),
  spawns: v.nullish(v.array(Spawn), []),
});
export type DagTurn = v.InferOutput<typeof Turn>;

const Round = v.strictObject({
  spawns: v.pipe(v.array(Id), v.nonEmpty()),
  think_time_ms: Milliseconds,
});

const Session = v.strictObject({
  session_id: Id,
  turns: v.nullish(v.array(Turn), []),
  context_mode: v.nullish(v.picklist(["deltas_without_responses", "message_array_with_responses"])),
  pre_session_spawns: Ids,
  orchestrator: v.nullish(v.boolean()),
  spawns: Ids,
  rounds: v.nullish(v.union([createCountSchema(MAX_ROUNDS), v.pipe(v.array(Round), v.nonEmpty())])),
  think_time_ms: Milliseconds,
  think_time_sigma: v.nullish(v.pipe(v.number(), v.minValue(0), v.maxValue(10))),
  think_time_min_ms: Milliseconds,
  think_time_max_ms: Milliseconds,
});
export type DagSession = v.InferOutput<typeof Session>;

function validateTurn(turn: DagTurn, index: number, turnCount: number): void {
  parseMessages(turn.messages);
  rejectMultipleChoices(turn.extra ?? undefined);
  if (index < turnCount - 1 && turn.forks.some(({ background }) => !background)) {
    rejectRow(`turns.${index}.forks must set background, since later turns follow`);
  }
  for (const { join_at } of turn.spawns) {
    if (typeof join_at !== "number" || join_at > index && join_at < turnCount) continue;
    rejectRow(
      `turns.${index}.spawns has join_at ${join_at}, which is not the index of a later turn`,
    );
  }
}

export function parseDagSession(record: JsonObject): DagSession {
  const result = v.safeParse(Session, record, { abortEarly: true });
  if (!result.success) {
    // Valibot's message is not used, as it quotes the value.
    const [issue] = result.issues;
    const cause = issue.expected === "never"
      ? "is not a known field"
      : issue.input === undefined
      ? "is missing"
      : issue.kind === "schema" && issue.type !== "custom"
      ? `must be ${issue.expected}`
      : "has an invalid value";
    rejectRow(`${formatId(v.getDotPath(issue) ?? "")} ${cause}`);
  }
  const { turns, orchestrator, spawns, rounds, think_time_ms } = result.output;
  turns.forEach((turn, index) => validateTurn(turn, index, turns.length));
  if (!orchestrator) {
    if (turns.length === 0) rejectRow("turns must not be empty");
    if (spawns.length > 0 || rounds || think_time_ms) {
      rejectRow("spawns, rounds and think_time_ms on a session require orchestrator");
    }
  } else if (turns.length > 0 || (spawns.length > 0) === Array.isArray(rounds)) {
    rejectRow("an orchestrator must have no turns, and either spawns or a list of rounds");
  }
  return result.output;
}

/** Returns the ids that a session forks, and all the ids that it starts. */
export function listChildIds(session: DagSession): { forkIds: string[]; childIds: string[] } {
  const { turns, spawns, rounds, pre_session_spawns } = session;
  const forkIds = turns.flatMap(({ forks }) => forks.map(({ child }) => child));
  const childIds = [
    forkIds,
    turns.flatMap((turn) => turn.spawns.flatMap(({ children }) => children)),
    Array.isArray(rounds) ? rounds.flatMap((round) => round.spawns) : spawns,
    pre_session_spawns,
  ].flat();
  return { forkIds, childIds };
}
