// A report has no server, so it pages and filters the rows that it holds.

import { search } from "./route.js";

const PAGE = 50;
const ABSENT = { error: "This report does not hold that. The live page, `fishbowl dashboard`, has it all." };
const MATCHES = {
  host: (row, text) => {
    const [, typed, port] = text.match(/^(\[.*\]|[^:]*):(\d+)$/) ?? [null, text];
    const name = typed.toLowerCase().replace(/^\[|[\].]$/g, "");
    if (port && row.port !== Number(port)) return false;
    return name.startsWith("*.") ? row.host.endsWith(name.slice(1)) : row.host === name;
  },
  status: (row, typed) => {
    const text = typed.toLowerCase();
    if (text === "incomplete") return row.incomplete;
    if (text === "broken") return !row.incomplete && row.status === null;
    if (text === "error") return row.decision === "allow" && Boolean(row.error || row.status >= 400);
    return text.endsWith("xx") ? String(row.status)[0] === text[0] : String(row.status) === text;
  },
};

export function answer(documents, name, query) {
  if (name === "request") return documents.requests.rows.find((row) => row.id === query.id) ?? ABSENT;
  if (documents[name]?.rows) return page(documents[name], query);
  return documents[name + search(query)] ?? ABSENT;
}

function page(held, { after, count = PAGE, ...filters }) {
  const tests = Object.entries(filters).filter(([, text]) => text || text === 0);
  const matches = (row, name, text) =>
    Object.hasOwn(MATCHES, name) ? MATCHES[name](row, text) : String(row[name]) === text;
  const start = after ? held.rows.findIndex((row) => String(row.id) === after) + 1 : 0;
  const rows = held.rows
    .slice(start)
    .filter((row) => tests.every(([name, text]) => matches(row, name, String(text).trim())));
  return { rows: rows.slice(0, count), more: rows.length > count, partial: held.more };
}
