// A tick stays with its node when an update moves the node's row onto the page or off it, and when another form or the
// chart's span loads the page again.

const FORM = "removal";
/** Long enough to read a preview and come back. */
const CARRIED_MS = 300_000;

/** @param {string} selector */
const boxes = (selector) => [...document.querySelectorAll(selector)].filter((box) => box instanceof HTMLInputElement);
const tickedNodes = () => boxes("[name=node]:checked").map((box) => box.value);

/** @param {() => void} update */
export function keepingTicks(update) {
  const nodes = tickedNodes();
  update();
  tick(nodes);
}

/** @param {string[]} nodes */
function tick(nodes) {
  const inTable = new Set();
  for (const box of boxes("td [name=node]")) {
    box.checked = nodes.includes(box.value);
    inTable.add(box.value);
  }
  for (const box of boxes("#other-ticks [name=node]")) {
    if (inTable.has(box.value)) box.parentElement?.remove();
  }
  const shown = new Set(tickedNodes());
  document.getElementById("other-ticks")?.append(...nodes.filter((node) => !shown.has(node)).map(otherTick));
}

/** @param {string} node */
function otherTick(node) {
  const box = Object.assign(document.createElement("input"), { type: "checkbox", name: "node", value: node });
  box.checked = true;
  box.ariaLabel = `Select ${node}`;
  box.setAttribute("form", FORM);
  const label = Object.assign(document.createElement("label"), { className: "option code" });
  label.append(box, node);
  return label;
}

function carryTicksOverLoads() {
  const query = new URLSearchParams(location.search);
  const key = JSON.stringify(["fleetgate-ticks", document.body.dataset.client, query.get("cloud"), query.get("id")]);
  const replace = () => boxes("[name=replace]");
  let returnsHere = false;
  addEventListener("click", ({ target }) => {
    returnsHere = target instanceof Element && target.closest(".segments a") !== null;
  });
  // The ticks' own form takes them to the gateway, which knows whether they have been used.
  addEventListener("submit", ({ target }) => {
    returnsHere = target !== document.getElementById(FORM);
  });
  addEventListener("pagehide", () => {
    const carried = { nodes: tickedNodes(), replaces: replace()[0]?.checked, until: Date.now() + CARRIED_MS };
    if (returnsHere) sessionStorage.setItem(key, JSON.stringify(carried));
    returnsHere = false;
  });
  addEventListener("pageshow", () => {
    const carried = JSON.parse(sessionStorage.getItem(key) ?? "null");
    sessionStorage.removeItem(key);
    if (!carried || carried.until < Date.now()) return;
    tick(carried.nodes);
    for (const box of replace()) box.checked = carried.replaces;
  });
}

if (document.getElementById(FORM)) carryTicksOverLoads();
