// Makes the OpenAPI document's examples name things that this gateway has, wherever running them changes nothing.
// Other writes keep their made-up ids and names.

/**
 * @typedef {{ example?: any, schema?: { $ref?: string } }} Example
 * @typedef {{ parameters?: Example[], requestBody?: { content: Record<string, Example> } }} Operation
 * @typedef {{ paths: Record<string, Record<string, Operation>>, components: { schemas: Record<string, Example> } }} Api
 */

export async function documentWithRealExamples() {
  /** @type {Api} */
  const api = await (await fetch("/openapi.json")).json();
  const realNames = new Map(Object.entries(JSON.parse(document.getElementById("explorer")?.dataset.realNames ?? "{}")));
  /** @param {unknown} example */
  const withRealNames = (example) => JSON.parse(JSON.stringify(example), (_, part) => realNames.get(part) ?? part);

  for (const [method, operation] of Object.values(api.paths).flatMap(Object.entries)) {
    const body = operation.requestBody?.content["application/json"];
    const sample = api.components.schemas[body?.schema?.$ref?.split("/").pop() ?? ""]?.example;
    if (method !== "get" && !sample?.dry_run) continue;
    if (body) body.example = withRealNames(sample);
    for (const parameter of operation.parameters ?? []) {
      if ("example" in parameter) parameter.example = withRealNames(parameter.example);
    }
  }
  return api;
}
