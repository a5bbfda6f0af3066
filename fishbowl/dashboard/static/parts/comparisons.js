export function comparisons() {}
