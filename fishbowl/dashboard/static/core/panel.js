// A panel draws one document, and draws it again when it has changed, without losing the reader's place.

import { fill, h } from "./dom.js";
import { read } from "./source.js";

// Which stamp of the pulse a document follows.
const FOLLOWS = { requests: "log", request: "log", bodies: "log", summary: "log", integrity: "log" };
// A panel rests this many times as long as it took to load, so that a vast log cannot keep the server busy.
const REST = 4;

const panels = new WeakMap();
let latest = {};

export function problem(error) {
  return h("p.problem", { role: "alert" }, error.message);
}

/** For a panel that need not say that its document is absent, as another beside it does. A fault is still shown. */
export function quietly(error) {
  return !error.absent && problem(error);
}

/** `draw` is given the document, and a function that reads it again. */
export function panel(name, query, draw, fail = problem) {
  const element = h("div.panel", { "aria-busy": "true", "data-document": name });
  const state = { follows: FOLLOWS[name] ?? "store", drawn: null, load };
  panels.set(element, state);

  async function load() {
    const began = performance.now();
    Object.assign(state, { stamp: latest[state.follows], due: Infinity });
    try {
      const found = await read(name, query);
      const text = JSON.stringify(found);
      if (text !== state.drawn) keepingPlace(element, () => fill(element, draw(found, load)));
      state.drawn = text;
    } catch (error) {
      fill(element, fail(error, load));
      state.drawn = null;
    }
    element.removeAttribute("aria-busy");
    state.due = performance.now() + REST * (performance.now() - began);
  }

  state.loaded = load();
  return element;
}

export function settled(root) {
  return Promise.all([...root.querySelectorAll(".panel")].map((element) => panels.get(element).loaded));
}

export function refresh(stamps) {
  latest = stamps;
  const selection = getSelection();
  for (const element of document.querySelectorAll(".panel")) {
    const state = panels.get(element);
    // Drawing again would take away the text that a reader is about to copy.
    const inUse = !selection.isCollapsed && selection.containsNode(element, true);
    if (state.stamp !== stamps[state.follows] && performance.now() >= state.due && !inUse) state.load();
  }
}

/** After `change`, the same control has the focus and the same sections are open. */
export function keepingPlace(root, change) {
  const key = (element) => element.dataset.key ?? element.getAttribute("href");
  const focused = root.contains(document.activeElement) && key(document.activeElement);
  const open = new Map([...root.querySelectorAll("summary")].map((one) => [key(one), one.parentNode.open]));
  change();
  for (const one of root.querySelectorAll("summary")) one.parentNode.open = open.get(key(one)) ?? one.parentNode.open;
  const controls = focused ? [...root.querySelectorAll("[data-key], a:not([tabindex])")] : [];
  controls.find((one) => key(one) === focused)?.focus({ preventScroll: true });
}
