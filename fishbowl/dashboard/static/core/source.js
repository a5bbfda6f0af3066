// Where documents come from: the server, or the report that this page is part of.

import { answer } from "./held.js";
import { search } from "./route.js";

const embedded = document.getElementById("report");
export const report = embedded && JSON.parse(embedded.textContent);

export async function read(name, query) {
  const found = report ? answer(report.documents, name, query) : await get(`documents/${name}${search(query)}`);
  if (Object.keys(found).join() === "error") throw new Error(found.error);
  return found;
}

export function stamps() {
  return get("pulse");
}

async function get(path) {
  const response = await fetch(path).catch(() => {
    throw new Error("The dashboard has stopped. Run `fishbowl dashboard` for a new address.");
  });
  if (response.headers.get("content-type") === "application/json") return response.json();
  throw new Error((await response.text()).trim());
}
