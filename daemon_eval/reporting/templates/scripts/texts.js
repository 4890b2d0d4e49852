// The selected texts are shown a few at a time, each with its prompt's number and its scores.

const TEXTS_AT_ONCE = 12;

function scoreList(listing, columns, at, sort) {
  const entries = columns.flatMap((column, index) => {
    const scores = listing.scores[index];
    if (!scores || (scores[at] === null && index !== sort)) return [];
    const value = element("b", {}, scores[at] === null ? "–" : rounded(scores[at]));
    const properties = { title: column.description, className: index === sort ? "sorted" : "" };
    const entry = element(
      "li",
      properties,
      `${column.heading} `,
      value,
      column.unit === "%" && "%",
    );
    return [{ entry, isShown: column.is_shown || index === sort }];
  });
  const [shown, traits] = [true, false].map((isShown) =>
    entries.filter((each) => each.isShown === isShown).map(({ entry }) => entry),
  );
  const list = element("ul", { className: "scores" }, shown);
  if (traits.length) {
    const more = element("li", {}, element("button", { type: "button" }, `${traits.length} more`));
    more.onclick = () => more.replaceWith(...traits);
    list.append(more);
  }
  return list;
}

function textCard({ id, listing, data, hasSeeds }, selection, at) {
  const [row, text, { number }] = [
    data.rows[listing.row[at]],
    listing.text[at],
    listing.prompts[listing.prompt[at]],
  ];
  const seed = hasSeeds ? (listing.seed[at] ?? "") : "";
  const href = linkTo(id, { prompt: number, row: row.name, seed });
  const head = element(
    "header",
    {},
    rowName(row),
    row.status === "human" && element("small", {}, row.note),
    seed !== "" && element("small", {}, `seed ${seed}`),
    element("a", { href, title: "The link to this text" }, `#${number}`),
  );
  const body = text?.trim()
    ? element(
        "p",
        { className: "text", dir: "auto" },
        marked(text, selection.pattern, repeats(text)),
      )
    : element(
        "p",
        { className: "note" },
        text === null ? "The system gave no text." : "The text is empty.",
      );
  return element(
    "div",
    { className: `card ${row.status}` },
    head,
    body,
    scoreList(listing, data.columns, at, selection.sort),
  );
}

function promptArticle(view, selection, group) {
  const { id, listing } = view;
  const { number, text, answer } = listing.prompts[listing.prompt[group[0]]];
  const beside = textsOf(listing, listing.prompt[group[0]], selection.beside);
  const cards = [...new Set([...group, ...beside])].map((at) => textCard(view, selection, at));
  const link = { href: linkTo(id, { prompt: number }), title: "Every row's text for this prompt" };
  return element(
    "article",
    {},
    element("h3", {}, element("a", link, `Prompt ${number}`)),
    element("p", { className: "prompt", dir: "auto" }, marked(text, selection.promptPattern)),
    answer !== null &&
      element("p", { className: "answer" }, element("small", {}, "Right answer: "), answer),
    element("div", { className: "cards" }, cards),
  );
}

async function setUpTexts(part, data) {
  const listing = await unpacked(part.id);
  const [form, list, more] = ["form", ".found", ".more"].map((each) => part.querySelector(each));
  const seeds = [...new Set(listing.seed)].filter((seed) => seed !== null);
  const view = { id: part.id, listing, data, hasSeeds: seeds.length > 1 };
  const fields = form.elements;
  const rows = data.rows.filter((_, at) => listing.row.includes(at));
  fields.row.append(...rowOptions(rows));
  fields.beside.append(...rowOptions(rows));
  fields.sort.append(
    ...data.columns.filter((_, at) => listing.scores[at]).map((x) => new Option(x.heading, x.key)),
  );
  fields.seed.append(...seeds.map((seed) => new Option(seed)));
  fields.seed.parentElement.hidden = !view.hasSeeds;
  fields.clear.onclick = () => {
    form.reset();
    form.dispatchEvent(new Event("input"));
  };

  keepInAddress(part, (choices) => {
    const selection = selectTexts(listing, data, choices);
    const groups = [...groupsOf(listing, selection)];
    fields.order.parentElement.inert = selection.sort < 0;
    const prompts = new Set(selection.found.map((at) => listing.prompt[at])).size;
    const share = `${WHOLE.format(selection.found.length)} of ${counted(listing.text.length, "text")}`;
    part.querySelector("[role=status]").textContent =
      `${share}, for ${counted(prompts, "prompt")}.`;
    list.replaceChildren();
    more.onclick = () => {
      for (let added = 0; groups.length && added < TEXTS_AT_ONCE; added += groups.shift().length) {
        list.append(promptArticle(view, selection, groups[0]));
      }
      more.hidden = !groups.length;
    };
    more.onclick();
  });
}
