// Makes the OpenAPI document's examples name things that this gateway has, wherever running them changes nothing.
// Other writes keep their made-up names, but can undo what was made on this page.

/**
 * @typedef {{ example?: any, schema?: { $ref?: string } }} Example
 * @typedef {Example & { name: string, in: string }} Parameter
 * @typedef {{ parameters?: Parameter[], requestBody?: { content: Record<string, Example> } }} Operation
 * @typedef {{ paths: Record<string, Record<string, Operation>>, components: { schemas: Record<string, Example> } }} Api
 */

export async function documentWithRealExamples() {
  /** @type {Api} */
  const api = await (await fetch("/openapi.json")).json();
  const realNames = new Map(Object.entries(JSON.parse(document.getElementById("explorer")?.dataset.realNames ?? "{}")));
  /** @param {unknown} example */
  const withRealNames = (example) => JSON.parse(JSON.stringify(example), (_, part) => realNames.get(part) ?? part);

  for (const { path, method, operation } of operationsOf(api)) {
    const body = operation.requestBody?.content["application/json"];
    const sample = api.components.schemas[body?.schema?.$ref?.split("/").pop() ?? ""]?.example;
    const isDryRun = sample?.dry_run || operation.parameters?.some((it) => it.name === "dry_run" && it.example);
    if (!isRead(method, path) && !isDryRun) continue;
    // Other bodies name no group or node, but a tag's value may look like a name.
    if (body && sample?.dry_run) body.example = withRealNames(sample);
    for (const parameter of operation.parameters ?? []) {
      if ("example" in parameter) parameter.example = withRealNames(parameter.example);
    }
  }
  return api;
}

/**
 * @param {string} method
 * @param {string} path
 */
export function isRead(method, path) {
  return method.toLowerCase() === "get" || /^\/v1\/clouds\/[^/]+\/[a-z]+\/(search|resolve)$/.test(path);
}

/**
 * The parameters whose example is an id of the same kind, such as `fz-…`, which only the gateway can make.
 * @param {Api} api
 * @param {string} id
 */
export function parametersFor(api, id) {
  const prefix = /^[a-z]+-(?=[0-9a-f]{24,}$)/.exec(id)?.[0];
  return operationsOf(api).flatMap(({ path, method, operation }) =>
    (operation.parameters ?? [])
      .filter((it) => prefix && it.in === "path" && String(it.example).startsWith(prefix))
      .map(({ name }) => ({ path, method, name })),
  );
}

/** @param {Api} api */
function operationsOf(api) {
  return Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method, operation })),
  );
}
