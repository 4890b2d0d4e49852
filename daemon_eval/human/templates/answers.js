// This file keeps each rater's answers in the browser, and saves them as a file.
// A rater's record holds their name, their order of questions and sides, and their answers.

const storage = {
  works: true,

  get(name) {
    try {
      return JSON.parse(localStorage.getItem(`${sheet.name} ${name}`));
    } catch {
      return null;
    }
  },

  set(name, value) {
    try {
      localStorage.setItem(`${sheet.name} ${name}`, JSON.stringify(value));
    } catch {
      this.works = false;
    }
  },

  raters() {
    const prefix = `${sheet.name} of `;
    try {
      const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix));
      return keys.map((key) => key.slice(prefix.length));
    } catch {
      return [];
    }
  },
};

const storedRecord = (rater) => storage.get(`of ${rater}`);
const storeRecord = (record) => storage.set(`of ${record.rater}`, record);
const countGiven = ({ answers }) => answers.flat().filter((each) => each !== null).length;

// Each rater has an order and sides of their own, so that neither favours a text.
function newRecord(rater) {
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

// A browser may hold answers under several spellings. The exact one comes first, so none is lost.
function recordOf(rater) {
  const spellings = [rater, ...storage.raters().filter((name) => folded(name) === folded(rater))];
  const stored = spellings.map(storedRecord).filter(Boolean);
  return stored.find(countGiven) ?? stored[0] ?? newRecord(rater);
}

function download({ session, rater, answers }) {
  const whose = { sheet: sheet.name, session, saved: new Date().toISOString(), annotator: rater };
  const rows = answers.flatMap((own, question) =>
    own.map((answer, trait) => ({ ...whose, question, trait: sheet.traits[trait][0], answer })),
  );
  const lines = rows.map((row) => JSON.stringify(row));
  const file = new Blob([`[\n${lines.join(",\n")}\n]\n`], { type: "application/json" });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = `answers-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}-${sheet.name}.json`;
  link.click();
}
