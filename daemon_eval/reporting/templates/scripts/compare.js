// Two rows are compared in every column, by the tests that the run stored.

const ALPHA = 0.05;
const MOST_PROMPTS = 1e6;

const pValue = (p) => (p < 0.001 ? "< 0.001" : p.toPrecision(2));

/** Say what a test found. `ahead` is the letter of the row that did better. */
function finding(column, test, ahead) {
  const gap = rounded(Math.abs(test.difference));
  const better =
    { human: "nearer to human", lower: "better", higher: "better" }[column.direction] ?? "lower";
  if (test.adjusted_p <= ALPHA) return [element("b", {}, `${ahead} is ${better}`), `by ${gap}`];
  if (test.difference === 0) return ["No difference"];
  const needed = test.prompts_needed;
  const prompts =
    needed > MOST_PROMPTS
      ? `over ${WHOLE.format(MOST_PROMPTS)}`
      : `about ${WHOLE.format(needed?.toPrecision(2))}`;
  const outlook = needed
    ? `It would take ${prompts} prompts to show that.`
    : "More prompts may never show it.";
  return ["No clear difference", `${ahead} seems ${better}, by ${gap}. ${outlook}`];
}

/** Compare the rows at these two positions in each column in which either has a figure. */
function comparisons(data, pair) {
  const [a, b] = pair.map((at) => data.rows[at].name);
  const tests = data.tests.filter(
    (test) => (test.a === a && test.b === b) || (test.a === b && test.b === a),
  );
  return data.columns.flatMap((column, at) => {
    const figures = pair.map((row) => data.figures[at][row]);
    const test = tests.find((each) => each.metric === column.key);
    // The stored difference is how much worse the test's own first row did.
    const ahead = test && (test.difference < 0 === (test.a === a) ? "A" : "B");
    const isClear = test?.adjusted_p <= ALPHA;
    const fitted = ["A", "B"].filter((_, side) => figures[side]?.is_fitted);
    const human = column.direction === "human" && data.human[at]?.text?.[0];
    return figures.some(Boolean) ? [{ column, figures, human, test, ahead, isClear, fitted }] : [];
  });
}

function comparisonTable(compared, rows) {
  const stacked = ([first, ...rest]) => [
    first,
    ...rest.filter(Boolean).flatMap((line) => [element("br"), element("small", {}, line)]),
  ];
  const lines = compared.map(({ column, figures, human, test, ahead, isClear, fitted }) => {
    const warning =
      fitted.length > 0 &&
      `${fitted.length > 1 ? "Both were" : `${fitted} was`} fitted to this column.`;
    const found = test ? finding(column, test, ahead) : ["Not tested"];
    return element(
      "tr",
      {},
      element(
        "th",
        { scope: "row", title: column.description },
        stacked([withUnit(column), column.better, human && `human text: ${human}`]),
      ),
      element("td", { className: "finding" }, stacked([...found, warning])),
      figures.map((figure, side) =>
        element(
          "td",
          { className: isClear && "AB"[side] === ahead ? "ahead" : "" },
          stacked(figure?.text ?? ["–"]),
        ),
      ),
      ["p", "adjusted_p"].map((name) =>
        element("td", { className: name }, test ? pValue(test[name]) : "–"),
      ),
    );
  });
  const heading = (className, ...text) => element("th", { scope: "col", className }, ...text);
  const headings = [
    heading("", "Column"),
    heading("finding", "Finding"),
    ...rows.map((row, side) => heading("side", "AB"[side], element("small", {}, rowName(row)))),
    heading("p", "p"),
    heading("adjusted_p", "adjusted p"),
  ];
  const table = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, headings)),
    element("tbody", {}, lines),
  );
  return element("div", { className: "scroll", tabIndex: 0 }, table);
}

function comparisonSummary(compared, rows) {
  if (rows[0] === rows[1]) return "Choose two different rows.";
  if (rows.some((row) => row.status === "human"))
    return "Human text is what the rows are measured against, so it is not tested here.";
  if (!compared.some(({ test }) => test))
    return "These rows were not tested against each other. The notes under the figures say why.";
  const clear = compared.filter(({ isClear, column }) => isClear && column.direction);
  const wins = rows.flatMap((row, side) => {
    const won = clear
      .filter(({ ahead }) => ahead === "AB"[side])
      .map(({ column, fitted }) => column.heading + (fitted.length ? " (fitted)" : ""));
    return won.length ? [`${row.name} is clearly better on ${won.join(", ")}.`] : [];
  });
  if (!wins.length) wins.push("Neither row is clearly better in any of these columns.");
  else if (clear.length < compared.length) wins.push("Neither is clearly better in the others.");
  const flawed = rows.filter((row) => row.status === "flawed");
  return [...wins, ...flawed.map((row) => `${row.name} was ${row.note}.`)].join(" ");
}

function setUpComparison(part, data, textsId) {
  const { a, b } = part.querySelector("form").elements;
  // It starts with the rows between which a reader is likeliest to be choosing.
  const standing = (at) =>
    ["recommended", "other", "flawed", "human"].indexOf(data.rows[at].status);
  const sign = data.lead?.x.column.direction === "higher" ? -1 : 1;
  const distance = (at) => sign * data.lead?.x.figures[at]?.value;
  const likeliest = [...data.rows.keys()].sort(
    (one, other) => standing(one) - standing(other) || distance(one) - distance(other) || 0,
  );
  [a, b].forEach((select, side) => {
    select.append(...rowOptions(data.rows));
    select.options[likeliest[side]].defaultSelected = true;
  });

  keepInAddress(part, (choices) => {
    const pair = [a.selectedIndex, b.selectedIndex];
    const [rows, compared] = [pair.map((at) => data.rows[at]), comparisons(data, pair)];
    const [main, traits] = [true, false].map((isShown) =>
      compared.filter(({ column }) => column.is_shown === isShown),
    );
    const href = linkTo(textsId, { row: choices.a, beside: choices.b });
    const link = textsId ? [" ", element("a", { href }, "Read their texts side by side.")] : [];
    part.querySelector("[role=status]").replaceChildren(comparisonSummary(main, rows), ...link);
    const more = element(
      "details",
      {},
      element("summary", {}, "The traits of style"),
      comparisonTable(traits, rows),
    );
    part
      .querySelector(".found")
      .replaceChildren(comparisonTable(main, rows), ...(traits.length ? [more] : []));
  });
}
