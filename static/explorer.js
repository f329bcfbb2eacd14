// Starts Swagger UI on the gateway's own document. Its validator would send that document's address to another site.

import { documentWithRealExamples } from "./examples.js";

/** @type {(options: object) => void} */
const start = Reflect.get(window, "SwaggerUIBundle");

start({
  url: "/openapi.json",
  spec: await documentWithRealExamples(),
  dom_id: "#explorer",
  validatorUrl: null,
  deepLinking: true,
  defaultModelsExpandDepth: 0,
  displayRequestDuration: true,
  // The default's numbers are too faint.
  syntaxHighlight: { theme: "tomorrow-night" },
});
