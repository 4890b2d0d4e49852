// The reader picks a column, and sees each row's figure and the spread of its texts.

function setUpColumns(part, data) {
  const [select, charts] = [part.querySelector("select"), part.querySelector(".of-column")];
  const offered = data.columns.filter((_, at) => data.figures[at].some(Boolean));
  const withBoxes = offered.find((column) => data.quantiles[data.columns.indexOf(column)]);
  select.append(
    ...offered.map(
      (column) =>
        new Option(column.heading, column.key, column === withBoxes, column === withBoxes),
    ),
  );
  if (!offered.length) return;

  keepInAddress(part, (choices) => {
    const at = data.columns.findIndex((column) => column.key === choices.column);
    const column = data.columns[at];
    charts.replaceChildren();
    addIntervals(
      charts,
      `${column.heading} by row`,
      { column, figures: data.figures[at], human: data.human[at] },
      data.rows,
    );
    if (data.quantiles[at]) addBoxes(charts, column, data.quantiles[at], data.rows);
  });
}
