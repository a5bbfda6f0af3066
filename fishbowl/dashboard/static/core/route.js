// Addresses: #/view/item?query. All that a view shows follows from its address, so any can be bookmarked.

export function here() {
  const [, path = "", item = "", search = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  return { path, item, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function to(path, query = {}) {
  return `#/${path}${search(query)}`;
}

export function search(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)).toString();
  return text && `?${text}`;
}
