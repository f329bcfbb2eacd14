// A tick stays with its node when an update moves the node's row onto the page or off it.

/** @param {string} selector */
const boxes = (selector) => [...document.querySelectorAll(selector)].filter((box) => box instanceof HTMLInputElement);

/** @param {() => void} update */
export function keepingTicks(update) {
  const ticked = new Map(boxes("[name=node]:checked").map((box) => [box.value, box]));
  update();
  const inTable = new Set();
  for (const box of boxes("td [name=node]")) {
    box.checked = ticked.has(box.value);
    inTable.add(box.value);
  }
  for (const box of boxes("#other-ticks [name=node]")) {
    if (inTable.has(box.value)) box.parentElement?.remove();
  }
  for (const [node, box] of ticked) {
    if (box.isConnected || inTable.has(node)) continue;
    const label = Object.assign(document.createElement("label"), { className: "option code" });
    label.append(box, node);
    document.getElementById("other-ticks")?.append(label);
  }
}
