"use strict";
const part = (id) => document.getElementById(id);
const sheet = JSON.parse(part("sheet").textContent);
const count = sheet.questions.length;
const DOUBLE_CLICK_MS = 500;
let state = null; // one rater's order, sides and answers
let line = 0; // the trait that a key answers, or null for none
let completedAt = -Infinity; // when a click last completed a question
let isKept = true;

function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(`${sheet.name} ${name}`));
  } catch {
    return null;
  }
}

function keptRaters() {
  const prefix = `${sheet.name} of `;
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
    return keys.map((key) => key.slice(prefix.length));
  } catch {
    return [];
  }
}

function keep(name, value) {
  try {
    localStorage.setItem(`${sheet.name} ${name}`, JSON.stringify(value));
  } catch {
    isKept = false;
  }
}

// Each rater has an order and sides of their own, so that neither favours a text.
function fresh(rater) {
  const places = sheet.questions.map(() => Math.random());
  return {
    rater,
    session: `s${crypto.getRandomValues(new Uint32Array(2)).join("-")}`,
    order: [...places.keys()].sort((a, b) => places[a] - places[b]),
    swapped: sheet.questions.map(() => Math.random() < 0.5),
    answers: sheet.questions.map(() => sheet.traits.map(() => null)),
    at: 0,
  };
}

// Names that `rank` takes for one rater fold alike. Changing the case twice turns ß into SS.
function folded(name) {
  const caseless = name.normalize("NFKC").toLowerCase().toUpperCase();
  return caseless.trim().replace(/\s+/g, " ").replace(/\.+$/, "");
}

const answered = ({ answers }) => answers.flat().filter((each) => each !== null).length;

// A browser may hold answers under several spellings. The exact one comes first, so none is lost.
function resume(rater) {
  const spellings = [rater, ...keptRaters().filter((name) => folded(name) === folded(rater))];
  const kept = spellings.map((name) => recall(`of ${name}`)).filter(Boolean);
  return kept.find(answered) ?? kept[0];
}

function start(rater) {
  completedAt = -Infinity;
  keep("current", rater);
  state = rater === null ? null : (resume(rater) ?? fresh(rater));
  part("welcome").hidden = state !== null;
  part("work").hidden = state === null;
  if (state) go(state.at);
}

const question = () => state.order[state.at];
const isOpen = (number) => state.answers[number].includes(null);

function choices() {
  if (sheet.scale) {
    const points = Array.from({ length: sheet.scale }, (_, n) => n + 1);
    return points.map((n) => ({ key: `${n}`, label: `${n}`, value: n }));
  }
  const [left, right] = state.swapped[question()] ? ["second", "first"] : ["first", "second"];
  return [
    { key: "a", label: "A is better", value: left },
    { key: "t", label: "Tie", value: "tie" },
    { key: "b", label: "B is better", value: right },
  ];
}

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children); // a string goes in as text
  return element;
}

function draw(notice = "") {
  keep(`of ${state.rater}`, state);
  const { prompt, texts } = sheet.questions[question()];
  const done = count - state.order.filter(isOpen).length;
  part("place").textContent = `Question ${state.at + 1} of ${count}`;
  part("progress").value = done;
  part("back").disabled = state.at === 0;
  part("next").disabled = state.at === count - 1;
  part("leave").textContent = `Not ${state.rater}?`;
  part("status").textContent = [
    notice,
    done === count ? "All answered. Save your answers, and send back the file." : "",
    isKept ? "" : "This browser is not keeping your answers. Save them before you leave.",
  ].join(" ").trim();
  part("prompt").textContent = prompt;
  const shown = state.swapped[question()] ? [...texts].reverse() : texts;
  part("texts").replaceChildren(
    ...shown.map((text, side) => {
      const title = make("h2", {}, sheet.scale ? "Text" : `Text ${"AB"[side]}`);
      return make("section", {}, title, make("p", { dir: "auto" }, text.trim()));
    }),
  );
  part("traits").replaceChildren(
    ...sheet.traits.map(([name, asked], trait) => {
      const buttons = choices().map(({ label, value }) => {
        const ariaPressed = state.answers[question()][trait] === value;
        const onclick = (event) => click(event, trait, value);
        return make("button", { ariaPressed, onclick }, label);
      });
      const words = make("span", {}, make("b", {}, name), ` ${asked}`);
      const group = { className: "trait", role: "group", ariaLabel: name, ariaCurrent: trait === line };
      return make("div", group, words, ...buttons);
    }),
  );
}

function go(at) {
  state.at = Math.max(0, Math.min(count - 1, at));
  line = Math.max(0, state.answers[question()].indexOf(null));
  draw();
  scrollTo(0, 0);
}

function move(lines) {
  const from = line ?? (lines > 0 ? -1 : 0);
  line = (from + lines + sheet.traits.length) % sheet.traits.length;
  draw();
}

// Completing a question leads to the next open one. Changing an answer stays put.
function answer(trait, value) {
  const answers = state.answers[question()];
  const wasOpen = isOpen(question());
  answers[trait] = value;
  const later = state.order.map((_, step) => (state.at + step) % count);
  const next = later.find((at) => isOpen(state.order[at]));
  if (wasOpen && !isOpen(question()) && next !== undefined) return go(next);
  // No line is marked after the last answer, so that a stray key overwrites nothing.
  const isLast = wasOpen || trait === answers.length - 1;
  if (answers.includes(null)) line = answers.indexOf(null);
  else line = isLast ? null : trait + 1;
  draw();
}

// Completing a question puts other buttons under the pointer, so a second click must not count.
// The time is checked too, since not every touch screen counts its taps in `detail`.
function click(event, trait, value) {
  if (event.detail > 1 || event.timeStamp - completedAt < DOUBLE_CLICK_MS) return;
  const asked = question();
  const wasOpen = isOpen(asked);
  answer(trait, value);
  if (wasOpen && !isOpen(asked)) completedAt = event.timeStamp;
}

function save() {
  const { session, rater } = state;
  const whose = { sheet: sheet.name, session, saved: new Date().toISOString(), annotator: rater };
  const rows = state.answers.flatMap((own, question) =>
    own.map((answer, trait) => ({ ...whose, question, trait: sheet.traits[trait][0], answer })),
  );
  const lines = rows.map((row) => JSON.stringify(row));
  const file = new Blob([`[\n${lines.join(",\n")}\n]\n`], { type: "application/json" });
  const download = `answers-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}-${sheet.name}.json`;
  make("a", { href: URL.createObjectURL(file), download }).click();
  const missing = rows.length - answered(state);
  if (!missing) return;
  draw(`Saved with ${missing} of ${rows.length} answers missing. You can go on, and save again.`);
  scrollTo(0, 0);
}

const actions = {
  arrowleft: () => go(state.at - 1),
  arrowright: () => go(state.at + 1),
  arrowup: () => move(-1),
  arrowdown: () => move(1),
  s: save,
};
part("back").onclick = actions.arrowleft;
part("next").onclick = actions.arrowright;
part("save").onclick = save;
part("leave").onclick = () => start(null);
part("welcome").onsubmit = (event) => {
  event.preventDefault();
  start(part("rater").value.trim());
};
addEventListener("keydown", (event) => {
  if (!state || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const choice = choices().find((each) => each.key === key);
  const action = choice && line !== null ? () => answer(line, choice.value) : actions[key];
  if (!action) return;
  event.preventDefault();
  action();
});
// A second tab takes up this one's answers, or it would write over them.
addEventListener("storage", () => {
  if (state) state.answers = (recall(`of ${state.rater}`) ?? state).answers;
});
start(recall("current"));
