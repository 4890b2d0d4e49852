// This file shows the questions, and takes the answers from the mouse, a finger or the keyboard.

const DOUBLE_CLICK_MS = 500;
const byId = (id) => document.getElementById(id);
const count = sheet.questions.length;
const lines = [...document.querySelectorAll(".trait")];
const buttons = lines.map((line) => [...line.querySelectorAll("button")]);

let record = null; // This is null until a rater gives their name.
let marked = null; // A key answers the line with this index. With null, keys answer nothing.
let turnedAt = -Infinity; // This is when a click last brought up a question.

const question = () => record.order[record.at];
const isOpen = (number) => record.answers[number].includes(null);

function firstOpenLine() {
  return isOpen(question()) ? record.answers[question()].indexOf(null) : null;
}

// A stored answer names a text by its place in the key, whichever side the rater saw it on.
function answerOf(button) {
  if (sheet.scale) return Number(button.value);
  const [a, b] = record.swapped[question()] ? ["second", "first"] : ["first", "second"];
  return { a, t: "tie", b }[button.value];
}

// Drawing

function drawQuestion() {
  const { prompt, texts } = sheet.questions[question()];
  const shown = record.swapped[question()] ? [...texts].reverse() : texts;
  byId("texts").querySelectorAll("p").forEach((p, side) => (p.textContent = shown[side].trim()));
  byId("prompt").textContent = prompt;
  byId("place").textContent = `Question ${record.at + 1} of ${count}`;
  // A button that is really disabled would drop the focus.
  byId("back").ariaDisabled = record.at === 0;
  byId("next").ariaDisabled = record.at === count - 1;
  for (const scrolling of [window, byId("prompt"), byId("panel")]) scrolling.scrollTo(0, 0);
}

function drawAnswers(notice = "") {
  const answers = record.answers[question()];
  lines.forEach((line, at) => {
    line.ariaCurrent = at === marked;
    for (const button of buttons[at]) button.ariaPressed = answerOf(button) === answers[at];
  });
  const open = record.order.filter(isOpen).length;
  byId("progress").value = count - open;
  byId("save").classList.toggle("primary", !open);
  byId("status").textContent = [
    notice || (open ? "" : "All answered. Save your answers, and send back the file."),
    storage.works ? "" : "This browser is not keeping your answers. Save them before you leave.",
  ].join(" ").trim();
}

// Actions

function start(rater) {
  storage.set("current", rater);
  record = rater === null ? null : recordOf(rater);
  byId("welcome").hidden = record !== null;
  byId("work").hidden = record === null;
  if (record === null) return byId("rater").focus({ preventScroll: true });
  byId("leave").textContent = `Not ${record.rater}?`;
  goTo(record.at);
}

function mark(line) {
  marked = line;
  drawAnswers();
}

function goTo(at) {
  record.at = at;
  storeRecord(record);
  drawQuestion();
  mark(firstOpenLine());
  // If the focus stayed on an answer, a second Enter would give it to this question, unread.
  if (!document.activeElement.closest("nav")) lines[marked ?? 0].focus({ preventScroll: true });
}

function stepQuestion(step) {
  if (!(record.at + step in record.order)) return;
  goTo(record.at + step);
  mark(marked ?? 0);
}

function stepLine(step) {
  const from = marked ?? (step > 0 ? -1 : 0);
  mark((from + step + lines.length) % lines.length);
}

// Completing a question leads to the next open one. Changing an answer stays put.
function answer(line, button) {
  const wasOpen = isOpen(question());
  record.answers[question()][line] = answerOf(button);
  storeRecord(record);
  if (isOpen(question())) return mark(firstOpenLine());
  if (!wasOpen) return mark(line + 1 < lines.length ? line + 1 : null);
  const later = record.order.map((_, step) => (record.at + step) % count);
  const next = later.find((at) => isOpen(record.order[at]));
  // No line is marked after the very last answer, so that a stray key overwrites nothing.
  if (next === undefined) return mark(null);
  goTo(next);
}

function save() {
  download(record);
  const asked = count * lines.length;
  const missing = asked - countGiven(record);
  drawAnswers(
    missing
      ? `Saved with ${missing} of ${asked} answers missing. You can go on, and save again.`
      : "Saved. Send back the file, which is among your downloads.",
  );
}

// The mouse and fingers

// A new question appears under the pointer, so the second click of a double click must not count.
// The time is checked too, since not every touch screen counts its taps in `detail`.
function onAnswerClick(event, line) {
  const isByPointer = event.detail > 0;
  if (event.detail > 1 || (isByPointer && event.timeStamp - turnedAt < DOUBLE_CLICK_MS)) return;
  const asked = question();
  answer(line, event.currentTarget);
  if (isByPointer && question() !== asked) turnedAt = event.timeStamp;
}

buttons.forEach((own, line) => {
  for (const button of own) {
    button.onclick = (event) => onAnswerClick(event, line);
    // A click leaves the focus alone, so that Space goes on scrolling and presses nothing.
    button.onmousedown = (event) => event.preventDefault();
  }
});
byId("start").onclick = (event) => {
  if (event.detail > 0) turnedAt = event.timeStamp;
};
byId("back").onclick = () => stepQuestion(-1);
byId("next").onclick = () => stepQuestion(1);
byId("save").onclick = save;
byId("leave").onclick = () => start(null);
byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  start(byId("rater").value.trim());
};

// The keyboard

// Where a layout types no Latin letter or digit, as Russian does, the key's position counts.
function keyOf({ key, code }) {
  const position = /^(?:Key|Digit)(.)$/.exec(code)?.[1];
  return (position && !/^[a-z\d]$/i.test(key) ? position : key).toLowerCase();
}

// ↑ and ↓ alone have no action, so that they scroll.
function actionOf(event) {
  const key = keyOf(event);
  const button = buttons[marked]?.find((each) => each.value === key);
  if (button) return () => answer(marked, button);
  if (key === "arrowup" && event.shiftKey) return () => stepLine(-1);
  if (key === "arrowdown" && event.shiftKey) return () => stepLine(1);
  if (key === "arrowleft") return () => stepQuestion(-1);
  if (key === "arrowright") return () => stepQuestion(1);
  return key === "s" ? save : null;
}

addEventListener("keydown", (event) => {
  if (!record || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  const asked = question();
  action();
  // With many traits the panel scrolls. A new question must still open at its top.
  if (question() === asked) lines[marked]?.scrollIntoView({ block: "nearest" });
});

// A second tab takes up this one's answers, or it would write over them.
addEventListener("storage", () => {
  if (!record) return;
  record.answers = (storedRecord(record.rater) ?? record).answers;
  mark(firstOpenLine());
});

start(storage.get("current"));
