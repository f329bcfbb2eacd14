// Starts Swagger UI on the gateway's own document. Its validator would send that document's address to another site.

import { documentWithRealExamples, isRead, parametersFor } from "./examples.js";

/** @typedef {{ method: string, url: string, body?: string }} Sent */
/** @type {(options: object) => { specActions: { changeParam: (...parts: unknown[]) => void } }} */
const start = Reflect.get(window, "SwaggerUIBundle");
const api = await documentWithRealExamples();

const explorer = start({
  url: "/openapi.json",
  spec: api,
  dom_id: "#explorer",
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
  // The default's numbers are too faint.
  syntaxHighlight: { theme: "tomorrow-night" },
  requestInterceptor: confirmWrite,
  responseInterceptor: offerNewId,
});

/** @param {Sent} request */
function confirmWrite(request) {
  const { pathname, searchParams } = new URL(request.url, location.href);
  if (isRead(request.method ?? "GET", pathname) || searchParams.get("dry_run") === "true" || isDryRun(request.body)) {
    return request;
  }
  if (confirm(`${request.method} ${pathname} is not a dry run, and takes effect at once. Send it?`)) return request;
  throw new Error("Nothing was sent.");
}

/** @param {string} [body] */
function isDryRun(body = "") {
  try {
    return JSON.parse(body).dry_run === true;
  } catch {
    return false;
  }
}

/** @param {{ status: number, body?: { id?: string } }} reply */
function offerNewId(reply) {
  const id = (reply.status === 201 && reply.body?.id) || "";
  for (const { path, method, name } of parametersFor(api, id)) {
    explorer.specActions.changeParam([path, method], name, "path", id);
  }
  return reply;
}
