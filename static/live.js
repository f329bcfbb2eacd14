// Keeps the page current by asking for it again and changing only what differs. Elements stay the same objects, so
// focus, ticks and typed text survive.

import { keepingTicks } from "./ticks.js";

const INTERVAL_MS = 2000;
const TIMEOUT_MS = 8000;

let pausedUntil = 0;
addEventListener("submit", () => {
  pausedUntil = performance.now() + TIMEOUT_MS;
});

/**
 * Only nodes with the same key are taken for the same thing.
 * @param {Node} node
 */
function keyOf(node) {
  const marks = node instanceof Element ? ["data-key", "name", "action"].map((name) => node.getAttribute(name)) : [];
  return JSON.stringify([node.nodeName, ...marks]);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function update(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element)) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  // What a person can edit is theirs. Hidden fields follow the server, which renews their idempotency keys.
  if (shown.matches("input:not([type=hidden]), select, #other-ticks")) return;
  for (const name of shown.getAttributeNames()) {
    const holdsFocus = name === "tabindex" && shown === document.activeElement;
    if (!fresh.hasAttribute(name) && !holdsFocus) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  updateChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function updateChildren(shown, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const child of shown.childNodes) {
    const peers = unmatched.get(keyOf(child)) ?? [];
    unmatched.set(keyOf(child), peers);
    peers.push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unmatched.get(keyOf(child))?.shift();
    if (match) update(match, child);
    return match ?? child;
  });
  const leftovers = [...unmatched.values()].flat();
  const focused = [...shown.children].findIndex((child) => child.contains(document.activeElement));
  const losesFocus = leftovers.includes(shown.children[focused]);
  for (const leftover of leftovers) leftover.remove();

  // Moving an element blurs it, so the one that holds the focus stays and the others move around it.
  let place = shown.firstChild;
  for (const child of wanted) {
    if (child === place || child.contains(document.activeElement)) place = child.nextSibling;
    else shown.insertBefore(child, place);
  }
  if (losesFocus) focusAround(shown.children[focused] ?? shown.lastElementChild ?? shown);
}

/**
 * Focuses it, or else the nearest element around it that is shown. A control is passed over, because a key that was
 * meant for the one that has gone must not tick or lift something else.
 * @param {Element | null} element
 */
function focusAround(element) {
  if (!(element instanceof HTMLElement)) return;
  if (!element.matches("a, button, input, select")) {
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
  if (element !== document.activeElement) focusAround(element.parentElement);
}

/** @param {string} cause Empty while updates arrive. */
function showOutdated(cause) {
  const banner = document.getElementById("outdated");
  document.documentElement.dataset.live = cause ? "lost" : "on";
  if (!banner) return;
  const text = cause && `${cause} This page is as of ${document.querySelector(".clock time")?.textContent}.`;
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = !cause;
}

async function refresh() {
  const reply = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
  // The session has ended; reloading leads to the sign-in page and from there back here.
  if (reply.type === "opaqueredirect") return location.reload();
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // Forms that were made for another client must not appear under this one's name.
  const { client } = page.body.dataset;
  if (client !== undefined && client !== document.body.dataset.client) return location.reload();
  const [shown, fresh] = [document, page].map((from) => from.querySelector("main"));
  if (!reply.ok || !shown || !fresh) {
    return showOutdated(fresh?.querySelector("[role=alert]")?.textContent ?? `The gateway answered ${reply.status}.`);
  }
  // A second click on a button must still send the key that the first one sent.
  if (performance.now() < pausedUntil) return;
  keepingTicks(() => update(shown, fresh));
  showOutdated("");
}

async function keepCurrent() {
  if (!document.hidden) await refresh().catch(() => showOutdated("The gateway does not answer."));
  setTimeout(keepCurrent, INTERVAL_MS);
}

showOutdated("");
setTimeout(keepCurrent, INTERVAL_MS);
