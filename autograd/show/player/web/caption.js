// The panel under the graph: a step's caption, a question, or why a gradient is what it is.

function showCaption({ words, math = "", rule = "" }, isQuestion = false) {
  [$("told").hidden, $("quiz").hidden, $("why").hidden] = [false, !isQuestion, true];
  $("words").textContent = words;
  $("rule").textContent = rule;
  $("math").textContent = typeof math === "string" ? math : "";
  if (typeof math === "string") return;
  for (const [term, meaning] of math) add(add($("math"), "span", {}, `${term} `), "small", {}, `${meaning} `);
}

// What is wrong with a typed answer, or nothing if it is right. Python gave the two factors.
// The first hint leaves the slope to be worked out, and later ones give it.
function fault(quiz, typed, tries) {
  const guess = parseNumber(typed);
  if (!Number.isFinite(guess)) return "Type a number, such as -0.25 or 1.5e-3.";
  if (Math.abs(guess - quiz.answer) <= (quiz.tolerance ?? 0.015 * Math.abs(quiz.answer))) return "";
  if (quiz.hint) return `Not yet. ${quiz.hint}`;
  const near = (number, share = 0.02) => Math.abs(guess - number) <= share * Math.abs(number);
  const [[grad, gradText], [slope, ...slopeTexts]] = [quiz.grad, quiz.slope];
  const [atGrad, atSlope] = [`the incoming gradient, ${gradText}`, `the slope, ${slopeTexts[tries > 1 ? 1 : 0]}`];
  if (near(-quiz.answer)) {
    const negative = [grad < 0 && atGrad, slope < 0 && atSlope].filter(Boolean).join(", and of ");
    return `Not yet: the sign is wrong. ${negative ? `Look at the sign of ${negative}.` : "Both factors are positive."}`;
  }
  if (near(slope)) return `Not yet: that is the slope alone. Look at ${atGrad}.`;
  if (near(grad)) return `Not yet: that is the incoming gradient alone. Look at ${atSlope}.`;
  if (near(grad + slope)) return `Not yet: multiply ${atGrad}, by the slope. Do not add them.`;
  if (near(quiz.answer, 0.06)) return "Close. Give three significant digits.";
  return grad ? `Not yet. Look at ${atSlope}, and multiply by ${atGrad}.` : `Not yet. Look at ${atGrad}.`;
}

function showWhy(box, answers, member, choose) {
  [$("told").hidden, $("quiz").hidden, $("why").hidden] = [true, true, false];
  const heading = data.boxes[box].kind === "constant"
    ? "A constant is given, not learned, so it has no gradient."
    : "This box holds several values, each with a gradient of its own.";
  const answer = answers[member] ?? { heading, paths: [], notes: [] };
  $("heading").textContent = answer.heading;
  $("paths").replaceChildren();
  for (const [route, product] of answer.paths) {
    const line = add($("paths"), "p");
    add(line, "span", { class: "route" }, `${route} `);
    add(line, "span", {}, product);
  }
  for (const note of answer.notes) add($("paths"), "p", {}, note);
  const hadFocus = $("members").contains(document.activeElement);
  $("members").replaceChildren();
  (answers.length > 1 ? answers : []).forEach(({ name }, i) => {
    const button = add($("members"), "button", { "aria-pressed": i === member }, name);
    button.onclick = () => choose(i);
    if (hadFocus && i === member) button.focus();
  });
  $("update").hidden = !answer.update;
  $("lr").oninput = () => showUpdate(answer);
  if (answer.update) showUpdate(answer);
}

function showUpdate({ name, update: [value, grad] }) {
  const rate = parseNumber($("lr").value);
  const factor = grad < 0 ? `(${written(grad)})` : written(grad);
  const effect = rate * grad < 0 ? "it goes up" : rate * grad > 0 ? "it goes down" : "it stays";
  $("moved").textContent = rate >= 0 && rate < Infinity
    ? `${name} ← ${written(value)} − ${written(rate)} × ${factor} = ${written(value - rate * grad)}: ${effect}`
    : "Type a rate of 0 or more, such as 0.1.";
}

$("lr").value = data.lr;
