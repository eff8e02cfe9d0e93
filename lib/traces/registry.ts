import type { TraceFormat } from "../schema/trace_options.ts";
import type { Format } from "./format.ts";
import { audio } from "./formats/audio.ts";
import { multiTurn, singleTurn } from "./formats/aiperf_turns.ts";
import { azure } from "./formats/azure.ts";
import { bailian } from "./formats/bailian.ts";
import { burstgpt } from "./formats/burstgpt.ts";
import { litellm } from "./formats/litellm.ts";
import { mooncake } from "./formats/mooncake.ts";
import { openai } from "./formats/openai.ts";
import { sharegpt } from "./formats/sharegpt.ts";
import { table } from "./formats/table.ts";
import { text } from "./formats/text.ts";
import { weka } from "./formats/weka.ts";
import { dag_jsonl } from "./formats/dag_jsonl.ts";
import { inputs_json } from "./formats/inputs_json.ts";
import { dynamo } from "./formats/dynamo.ts";
import { otel } from "./formats/otel.ts";
import { agentic_mooncake } from "./formats/agentic_mooncake.ts";

/** In detection order: the first match is used. The keys must equal the schema's `TRACE_FORMATS`. */
export const FORMATS: Record<TraceFormat, Format> = {
  weka,
  dag_jsonl,
  inputs_json,
  dynamo,
  otel,
  agentic_mooncake,
  audio,
  bailian,
  sharegpt,
  litellm,
  mooncake,
  openai,
  azure,
  burstgpt,
  multi_turn: multiTurn,
  single_turn: singleTurn,
  table,
  text,
};
