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
  // With it, Swagger UI cannot show the outcome of a request that was not sent.
  showMutatedRequest: false,
  requestInterceptor: confirmWrite,
  responseInterceptor: offerNewId,
});

/** @param {Sent} request */
function confirmWrite(request) {
  const url = new URL(request.url, location.href);
  if (isRead(request.method ?? "GET", url.pathname) || isDryRun(url, request.body)) return request;
  if (confirm(`${request.method} ${url.pathname} is not a dry run, and takes effect at once. Send it?`)) return request;
  throw new Error("Nothing was sent.");
}

/**
 * A node class takes it in the query, since its body may be a manifest. A route that has none refuses it in the body.
 * @param {URL} url
 * @param {string} [body]
 */
function isDryRun({ pathname, searchParams }, body = "") {
  if (pathname.split("/")[4] === "node-classes") return searchParams.get("dry_run") === "true";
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
