// All that the visitor has done. It is kept in the browser's storage, and in the address as a link.

import { site } from "./common.js";
import { fragmentOf, readFragment } from "./link.js";

export const MOST = { points: 200, layers: 4, neurons: 16, epochs: 100_000, seed: 999_999, rate: 1000, shelf: 30 };

const among = (choices) => (x) => choices.includes(x);
const between = (least, most) => (x) => typeof x === "number" && x >= least && x <= most;
const whole = (least, most) => (x) => Number.isInteger(x) && between(least, most)(x);
const listOf = (isFine, most) => (x) => Array.isArray(x) && x.length <= most && x.every((item) => isFine(item));
const isText = (x) => typeof x === "string";

// What each field may hold. A link is anyone's to write, so nothing else is let in.
export const RULES = {
  tab: among(["explore", "train", "check"]),
  lang: among(Object.keys(site.languages)),
  code: isText,
  numbers: (x) => x?.constructor === Object && Object.values(x).every(Number.isFinite),
  engine: isText,
  data: among(Object.keys(site.presets)),
  own: listOf((x) => listOf(between(-2, 2), 3)(x) && among([0, 1])(x[2]), MOST.points),
  layers: listOf(whole(1, MOST.neurons), MOST.layers),
  activation: among(["sigmoid", "tanh", "relu"]),
  rate: between(0, MOST.rate),
  seed: whole(0, MOST.seed),
  epochs: whole(1, MOST.epochs),
  epoch: whole(0, Number.MAX_SAFE_INTEGER),
  weights: listOf(Number.isFinite, 1000),
  curve: listOf((x) => listOf(Number.isFinite, 2)(x) && x.length === 2, 1000),
  example: whole(-1, MOST.points),
};
const isSound = (found) => Object.entries(RULES).every(([name, isFine]) => isFine(found?.[name]));
const shared = (from) => Object.fromEntries(Object.keys(RULES).map((name) => [name, from[name]]));

const { layers, activation, rate, epochs } = site.presets.xor;
export const state = {
  tab: "explore",
  lang: navigator.languages.map((tag) => tag.split("-")[0]).find(RULES.lang) ?? "en",
  ...{ code: site.examples.xor, numbers: {}, engine: site.engine },
  ...{ data: "xor", own: [], layers, activation, rate, seed: 1, epochs, epoch: 0, weights: [], curve: [], example: -1 },
  // These stay in this browser.
  theme: null,
  isHeld: false, // true until the visitor asks to run a link's code
  isFromLink: false,
  shelf: [], // work that gave way to an example or a link, the latest first
};

// Each tab has its own copy, and a new tab starts from the latest. A browser may refuse both.
const STORES = ["sessionStorage", "localStorage"];

function stored(store) {
  try {
    return [JSON.parse(window[store].getItem("gradwalk-playground"))].find(isSound);
  } catch {
    return undefined;
  }
}

let [timer, isDue] = [null, false];

function keep() {
  for (const store of isDue ? STORES : []) {
    try {
      window[store].setItem("gradwalk-playground", JSON.stringify(state));
    } catch {
      // The address still holds the work.
    }
  }
  isDue = false;
}
addEventListener("pagehide", keep);

export async function updateAddress() {
  keep();
  history.replaceState("own", "", `#${await fragmentOf(shared(state))}`);
}

export function change(fields) {
  Object.assign(state, fields);
  isDue = true;
  if ("code" in fields || "engine" in fields) keep();
  timer ??= setTimeout(() => {
    timer = null;
    updateAddress();
  }, 500);
}

// Loads the saved work, and then the link in the address. Says what the visitor should be told.
export async function restore() {
  const saved = STORES.map(stored).find(Boolean);
  Object.assign(state, saved);
  if (!location.hash.slice(1) || (saved && history.state === "own")) return null;
  const { state: found, fault } = await readFragment(location.hash.slice(1));
  if (!isSound(found)) return fault ?? "damaged";
  if (JSON.stringify(shared(found)) === JSON.stringify(shared(state))) return null;
  const isKnown = isExample(found.code) || (found.code === state.code && !state.isHeld);
  swapIn({ ...shared(found), isHeld: !isKnown }, Boolean(saved));
  change({ isFromLink: Boolean(saved) });
  return null;
}

export const isExample = (code) => Object.values(site.examples).includes(code);

// Changes some fields, and shelves what they held if that is worth keeping.
export function swapIn(fields, isWorthKeeping) {
  const shelved = isWorthKeeping ? [Object.fromEntries(Object.keys(fields).map((name) => [name, state[name]]))] : [];
  change({ ...fields, shelf: [...shelved, ...state.shelf.filter((entry) => entry !== fields)].slice(0, MOST.shelf) });
}

// For an entry of the shelf that a link put there, which holds every tab's work.
export async function returnTo(entry) {
  swapIn(entry, true);
  change({ isFromLink: false });
  await updateAddress();
  location.reload();
}
