// Where documents come from: the server, or the report that this page is part of.

import { answer } from "./held.js";
import { search } from "./route.js";

const embedded = document.getElementById("report");
export const report = embedded && JSON.parse(embedded.textContent);

// Checking the whole log is costly, so its result is kept until the reader asks for another.
const KEPT = "documents/integrity";
// Panels that want the same document at once share one request.
const asked = new Map();

/** An error is `absent` if there is no such document, as opposed to a fault in reading it. */
export async function read(name, query) {
  if (report) {
    const found = answer(report.documents, name, query);
    if (Object.keys(found).join() === "error") throw Object.assign(new Error(found.error), { absent: true });
    return found;
  }
  const path = `documents/${name}${search(query)}`;
  if (!asked.has(path)) asked.set(path, get(path));
  let found;
  try {
    found = await asked.get(path);
    return found;
  } finally {
    if (path !== KEPT || !found?.chains) asked.delete(path);
  }
}

export function forgetIntegrity() {
  asked.delete(KEPT);
}

export function stamps() {
  return get("pulse");
}

async function get(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("The dashboard has stopped. Start it again for a new address.");
  });
  if (response.ok) return response.json();
  throw Object.assign(new Error((await response.text()).trim()), { absent: response.status === 400 });
}
