// A caption explains a chart's columns, and only those of its marks that the chart has.

/** Say what a column means, under a chart of it. */
function meaning(column) {
  const heading = element("b", {}, column.heading);
  return column.description && element("p", {}, heading, ` ${column.description}`);
}

function bandMeaning(human) {
  if (human?.name !== "human floor")
    return human?.low !== undefined && "The band around human text is its interval.";
  return "The human floor is the distance between two samples of human text, and its band ends at its 95th percentile.";
}

function fittedWarning(column, figures, rows) {
  const names = rows.filter((_, at) => figures[at]?.is_fitted).map((row) => row.name);
  return (
    names.length > 0 &&
    `${column.heading} is no independent evidence for a row that was fitted to it: ${names.join("; ")}.`
  );
}

function paragraph(...sentences) {
  return element("p", {}, sentences.filter(Boolean).join(" "));
}

function symbolMeanings(rows) {
  const has = (status) => rows.some((row) => row.status === status);
  return [
    has("recommended") && "◆ is recommended.",
    has("flawed") && "✖ is passed over for a flaw.",
  ];
}

function scatterCaption(chart, points, { rows, sweeps }) {
  const axes = [chart.x, chart.y];
  const isDrawn = (at) => points.some((point) => point.at === at);
  const absent = rows.filter((row, at) => row.status !== "human" && !isDrawn(at));
  const sentences = [
    ...symbolMeanings(points.map(({ row }) => row)),
    points.some(({ x, y }) => "low" in x || "low" in y) && "Bars are 95% intervals.",
    sweeps.some((sweep) => sweep.filter(isDrawn).length > 1) &&
      "A dotted line joins the settings of a sweep.",
    ...new Set(axes.map(({ human }) => bandMeaning(human))),
    absent.length > 0 &&
      `Not drawn, for lack of a figure: ${absent.map((row) => row.name).join("; ")}.`,
    ...axes.map(({ column, figures }) => fittedWarning(column, figures, rows)),
  ];
  return [...axes.map(({ column }) => meaning(column)), paragraph(...sentences)];
}

function intervalsCaption({ column, figures, human }, rows) {
  const sentences = [
    ...symbolMeanings(rows.filter((_, at) => figures[at])),
    figures.some((figure) => figure && "low" in figure) && "Bars are 95% intervals.",
    human && `The dashed line marks ${human.name === "human floor" ? "the " : ""}${human.name}.`,
    bandMeaning(human),
    fittedWarning(column, figures, rows),
  ];
  return [meaning(column), paragraph(...sentences)];
}
