// What the steps so far reveal. still.py does the same for a picture.

export const GRAD_ROLES = ["positive", "negative", "zero", "size"];

export function knownAfter(steps, count) {
  const known = { computed: new Set(), done: new Set(), slopes: new Set(), partial: new Map() };
  for (const step of steps.slice(0, count)) {
    for (const box of step.computed ?? []) known.computed.add(box);
    for (const [box, ...soFar] of step.partial ?? []) known.partial.set(box, soFar);
    for (const box of step.done ?? []) known.done.add(box);
    if (step.phase === "backward") for (const arrow of step.arrows ?? []) known.slopes.add(arrow);
  }
  return known;
}

export function visibleCell([role, text, blank], box, known, hideTotals) {
  if (role === "data" && !known.computed.has(box)) return ["unknown", blank];
  if (!GRAD_ROLES.includes(role) || known.done.has(box)) return [role, text];
  if (!known.partial.has(box)) return ["unknown", ""];
  const [sign, total] = known.partial.get(box);
  return hideTotals ? ["unknown", "∇ …"] : [`${sign} partial`, total];
}
