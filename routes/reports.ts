import * as v from "valibot";
import { CompareRequest, KeySet, VerifyRequest } from "../lib/schema/api.ts";
import { EXAMPLE_RUN_IDS } from "../lib/schema/api_examples.ts";
import { CompareOutcome } from "../lib/schema/compare_outcome.ts";
import { AnyObject } from "../lib/schema/parse.ts";
import { SignedReport } from "../lib/schema/report.ts";
import { Verification } from "../lib/schema/verification.ts";
import type { Service } from "../lib/service/service.ts";
import { getReportSource } from "../lib/service/stored_runs.ts";
import { computeFingerprint } from "../lib/signing/fingerprint.ts";
import { exportPublicKeyPem, parsePublicKey } from "../lib/signing/keys.ts";
import { bufferBody, readBody } from "./request_body.ts";
import { defineRoute, type Route } from "./route.ts";

const PythonResults = v.object({ manifest: v.optional(AnyObject), results: v.array(AnyObject) });

export function createReportRoutes(service: Service): Route[] {
  const { store, taskPool, limits } = service;
  const maxBytes = limits.report_body_bytes;
  return [
    defineRoute("POST", "/v1/verify", {
      operationId: "verify",
      summary: "Verify a report's signature and bindings and, given its results, every metric",
      body: v.union([VerifyRequest, SignedReport, PythonResults]),
      example: { report: "<report.json>", results: "<results.jsonl>", key: "<signer.pub>" },
      exampleFile: "report.json",
      responses: { 200: ["Every check passed.", Verification] },
      errorStatuses: [400, 413, 422, 429],
      async handle(c) {
        const bytes = await bufferBody(c, service, maxBytes);
        const storeKeys = await store.getTrustedKeys();
        return c.json(await taskPool.runTask("verify", { bytes, storeKeys }));
      },
    }),
    defineRoute("POST", "/v1/compare", {
      operationId: "compare",
      summary: "Compare verified runs with the first",
      body: CompareRequest,
      example: { runs: [EXAMPLE_RUN_IDS.BASELINE_ID, EXAMPLE_RUN_IDS.RUN_ID], max_regression: 5 },
      responses: { 200: ["The differences.", CompareOutcome] },
      errorStatuses: [400, 404, 409, 413, 422, 429],
      async handle(c) {
        const { key, max_regression, ...body } = await readBody(c, service, "compare", maxBytes);
        const reports = body.reports ?? body.runs!.map((id) => getReportSource(service, id));
        const trustedKeys = key === undefined
          ? await store.getTrustedKeys()
          : [await parsePublicKey(key)];
        return c.json(
          await taskPool.runTask("compare", {
            reports,
            trustedKeys,
            max_regression,
            names: body.runs,
          }),
        );
      },
    }),
    defineRoute("GET", "/v1/keys", {
      operationId: "listKeys",
      summary: "List the current and previous public keys",
      responses: { 200: ["A JWK Set.", KeySet] },
      async handle(c) {
        const keys = (await store.getTrustedKeys()).map(async (key, index) => {
          const kid = await computeFingerprint(key);
          return { ...key, kid, pem: exportPublicKeyPem(key), current: index === 0 };
        });
        return c.json({ keys: await Promise.all(keys) } satisfies KeySet);
      },
    }),
  ];
}
