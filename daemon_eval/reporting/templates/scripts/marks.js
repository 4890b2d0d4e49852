// A text is shown with two kinds of marks: what it repeats, and what the reader searches for.

const UNSPACED = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
const WORD = new RegExp(`[${UNSPACED}]|[^\\s${UNSPACED}]+`, "gu");
const SPACED_LETTER = `(?![${UNSPACED}])[\\p{L}\\p{N}\\p{M}]`;
const QUOTES = ["'‘’‚‛ʼ", '"“”„‟«»'];
const MARKS = [null, "repeat", "match"];

/** Turn a search into a pattern that ignores case, the style of quotes and the kind of space. */
function searchPattern(search, isWholeWords) {
  if (!search.trim()) return null;
  let source = search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  for (const marks of QUOTES) source = source.replace(new RegExp(`[${marks}]`, "g"), `[${marks}]`);
  if (isWholeWords) {
    // A word runs on over an apostrophe or a hyphen, as it does in the profile.
    const isSpaced = (character) => new RegExp(SPACED_LETTER, "u").test(character);
    const characters = [...search];
    if (isSpaced(characters[0])) source = `(?<!${SPACED_LETTER}['’-]?)${source}`;
    if (isSpaced(characters.at(-1))) source = `${source}(?!['’-]?${SPACED_LETTER})`;
  }
  return new RegExp(source, "giu");
}

/** Yield the start and end of each run of three words that the text has already had. */
function* repeats(text) {
  const [words, seen] = [[...text.matchAll(WORD)], new Set()];
  for (let at = 2; at < words.length; at++) {
    const three = words.slice(at - 2, at + 1).join(" ");
    if (seen.has(three)) yield [words[at - 2].index, words[at].index + words[at][0].length];
    seen.add(three);
  }
}

/** Return a text as strings and marks. A match is marked whole, even within a repeat. */
function marked(text, pattern, repeated = []) {
  const kinds = new Uint8Array(text.length);
  for (const [start, end] of repeated) kinds.fill(MARKS.indexOf("repeat"), start, end);
  for (const { 0: match, index } of pattern ? text.matchAll(pattern) : []) {
    kinds.fill(MARKS.indexOf("match"), index, index + match.length);
  }
  const parts = [];
  for (let start = 0, end = 1; start < text.length; end++) {
    if (kinds[end] === kinds[start]) continue;
    const [piece, className] = [text.slice(start, end), MARKS[kinds[start]]];
    parts.push(className ? element("mark", { className }, piece) : piece);
    start = end;
  }
  return parts;
}
