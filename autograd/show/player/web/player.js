// The state of the player, and the controls that change it.

const frames = [data.first];
const lastStep = data.first.steps.length - 1;
const state = { frame: 0, step: 0, chosen: null, member: 0, exercise: false, solved: new Set(), tries: 0 };

const steps = () => frames[state.frame].steps;
const isOpen = (index) => state.exercise && Boolean(steps()[index].quiz) && !state.solved.has(index);

// The furthest step allowed: in an exercise, the first question that is still open.
function furthest() {
  const open = steps().findIndex((_, index) => isOpen(index));
  return open < 0 ? lastStep : open;
}

function render() {
  const [frame, step, asks] = [frames[state.frame], steps()[state.step], isOpen(state.step)];
  const wasTyping = $("quiz").contains(document.activeElement);
  if (state.chosen === null) {
    drawGraph(frame, knownAfter(steps(), state.step + !asks), step, state.exercise);
    showCaption(asks ? { words: step.quiz.ask, rule: step.quiz.rule } : step, asks);
    follow(step.boxes ?? []);
  } else {
    drawGraph(frame, knownSoFar(), pathsFrom(state.chosen), state.exercise);
    showWhy(state.chosen, frame.answers[state.chosen], state.member, (member) => choose(state.chosen, member));
  }
  if (wasTyping && !asks) $("next").focus();
  const shown = state.chosen === null ? state.step : furthest();
  $("step").value = shown;
  $("position").textContent = `${steps()[shown].phase} · ${shown} of ${lastStep}`;
  $("step").setAttribute("aria-valuetext", $("position").textContent);
  $("back").setAttribute("aria-disabled", state.step === 0);
  $("next").setAttribute("aria-disabled", state.step === furthest());
  $("exercise").setAttribute("aria-pressed", state.exercise);
  $("verdict").textContent = "";
}

// A question about a gradient is answered from the end of the pass, or of what has been solved.
const knownSoFar = () => knownAfter(steps(), furthest() + !isOpen(furthest()));

function go(step) {
  const before = state.step;
  Object.assign(state, { step: Math.max(0, Math.min(step, furthest())), chosen: null });
  if (state.step !== before) [$("answer").value, state.tries] = ["", 0];
  render();
}

function choose(index, member = 0) {
  stopSteps();
  if (furthest() < lastStep && !knownSoFar().done.has(index)) {
    $("verdict").textContent = "That box opens once you have worked out its gradient.";
    return;
  }
  Object.assign(state, { chosen: index, member });
  render();
}

function move(step) {
  stopSteps();
  go(step);
  if (isOpen(state.step) && document.activeElement !== $("step")) $("answer").focus();
}

function solve(verdict) {
  state.solved.add(state.step);
  render();
  $("next").focus();
  $("verdict").textContent = furthest() === lastStep ? `${verdict} That was the last one.` : verdict;
}

function setExercise(isOn) {
  state.exercise = isOn;
  state.solved.clear();
  go(isOn ? furthest() : state.step);
}

function goToFrame(index) {
  state.frame = Math.max(0, Math.min(index, frames.length - 1));
  state.solved.clear();
  state.step = Math.min(state.step, furthest());
  if (state.exercise) state.chosen = null;
  render();
  follow([]);
  drawTraining(frames, state.frame);
}

const stopSteps = playback($("play"), 1600, () => state.step === lastStep && go(0), () => {
  go(state.step + 1);
  return state.step < furthest();
});
const stopTraining = playback($("train"), 250, () => state.frame === frames.length - 1 && goToFrame(0), () => {
  goToFrame(state.frame + 1);
  return state.frame < frames.length - 1;
});

function moveToFrame(index) {
  stopTraining();
  if (data.training) goToFrame(index);
}

$("step").max = lastStep;
$("step").oninput = () => move(Number($("step").value));
$("epoch").oninput = () => moveToFrame(Number($("epoch").value));
$("back").onclick = () => move(state.step - 1);
$("next").onclick = () => move(state.step + 1);
$("reveal").onclick = () => solve("Here is how it goes.");
$("exercise").onclick = () => {
  setExercise(!state.exercise);
  move(state.step);
};
$("check").onclick = () => {
  const found = fault(steps()[state.step].quiz, $("answer").value, ++state.tries);
  if (found) $("verdict").textContent = found;
  else solve("✓ Right.");
};
$("close").onclick = () => {
  if (state.chosen !== null) focusBox(state.chosen);
  go(state.step);
};
boxes.forEach((box, index) => {
  box.onclick = () => (index === state.chosen ? go(state.step) : choose(index));
});

function moveFocus(by) {
  const at = boxes.indexOf(document.activeElement);
  const index = at < 0 ? (by > 0 ? 0 : boxes.length - 1) : (at + by + boxes.length) % boxes.length;
  focusBox(index);
  bringIntoView(index);
}

const KEYS = {
  ArrowLeft: $("back").onclick,
  ArrowRight: $("next").onclick,
  ArrowUp: () => moveFocus(-1),
  ArrowDown: () => moveFocus(1),
  Home: () => move(0),
  End: () => move(lastStep),
  Escape: $("close").onclick,
  " ": $("play").onclick,
  "+": $("in").onclick,
  "=": $("in").onclick,
  "-": $("out").onclick,
  0: $("fit").onclick,
  f: $("full").onclick,
  F: $("full").onclick,
  "[": () => moveToFrame(state.frame - 1),
  "]": () => moveToFrame(state.frame + 1),
};
const PANS = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] };

// What a key does, unless the control that has the focus needs it.
function actionFor({ key, target, shiftKey }) {
  const presses = key === "Enter" || key === " ";
  if (target === $("answer") && key === "Enter") return $("check").onclick;
  if (target.type === "text") {
    const leaves = key === "Escape" || (!target.value && ["ArrowLeft", "ArrowRight"].includes(key));
    return leaves && KEYS[key];
  }
  if (presses && boxes.includes(target)) return target.onclick;
  if (presses && target.tagName === "BUTTON") return null;
  if (shiftKey && PANS[key]) return () => pan(...PANS[key]);
  if (target.type === "range" && (PANS[key] || key === "Home" || key === "End")) return null;
  return KEYS[key];
}

document.onkeydown = (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};

setExercise(data.exercise);
// In a notebook this would take the cursor away from the cell being edited.
if (window === top && isOpen(state.step)) $("answer").focus();
if (data.training) {
  $("training").hidden = false;
  $("boundary").hidden = !data.training.plane;
  state.step = lastStep;
  goToFrame(0);
  unpack(data.later).then((later) => {
    frames.push(...later);
    $("epoch").max = frames.length - 1;
    new ResizeObserver(() => drawCurve(frames, frames[state.frame])).observe($("curve"));
  });
}
