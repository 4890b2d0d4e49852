// The reader's choices select texts. A text is a position in the parallel lists of its listing.

function selectTexts(listing, { rows, columns }, choices) {
  const position = (name) => rows.findIndex((row) => row.name === name);
  const [row, beside] = [position(choices.row), position(choices.beside)];
  const sort = columns.findIndex((column) => column.key === choices.sort);
  const pattern = searchPattern(choices.search, choices.match === "words");
  const promptPattern = choices.match === "words" ? null : pattern;
  const has = (text) => text?.search(pattern) >= 0;
  const promptMatches = listing.prompts.map(({ text }) => promptPattern && has(text));

  const found = [...listing.text.keys()].filter(
    (at) =>
      (row < 0 || listing.row[at] === row) &&
      (choices.prompt === "" ||
        listing.prompts[listing.prompt[at]].number === Number(choices.prompt)) &&
      (!choices.seed || listing.seed[at] === Number(choices.seed)) &&
      (!pattern || promptMatches[listing.prompt[at]] || has(listing.text[at])),
  );
  if (sort >= 0) {
    // Texts with no score come last in either order.
    const sign = choices.order === "lowest" ? 1 : -1;
    const keys = listing.scores[sort].map((score) => (score === null ? Infinity : sign * score));
    found.sort((one, other) => keys[one] - keys[other] || 0);
  }
  return { found, beside, sort, pattern, promptPattern };
}

/** Yield the texts that are shown under each prompt. Sorted texts each stand on their own. */
function* groupsOf(listing, { found, sort }) {
  let group = [];
  for (const at of found) {
    if (group.length && (sort >= 0 || listing.prompt[at] !== listing.prompt[group[0]])) {
      yield group;
      group = [];
    }
    group.push(at);
  }
  if (group.length) yield group;
}

/** List one row's texts for a prompt. The listing is in the order of the prompts. */
function textsOf(listing, prompt, row) {
  const found = [];
  for (let at = listing.prompt.indexOf(prompt); listing.prompt[at] === prompt; at++) {
    if (listing.row[at] === row) found.push(at);
  }
  return found;
}
