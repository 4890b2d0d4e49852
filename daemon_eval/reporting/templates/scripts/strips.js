// A strip chart puts the rows under one another on one axis, each below its whole name.

const STRIP_HEIGHT = 26;

/** Lay the strips out. `marksOf(strip, y)` returns the traces of one, and y is in pixels. */
function stripFigure({ strips, title, human, marksOf }, width) {
  const titleLines = wrapped(title, width - 30);
  const margin = { l: 12, r: 12, t: 4, b: 34 + LINE_HEIGHT * titleLines.length };
  const [data, annotations] = [[], [xTitle(titleLines)]];
  let top = 0;
  for (const strip of strips) {
    const lines = wrapped(rowTitle(strip.row), width - 30);
    const position = { x: 0, yref: "y", y: top, xanchor: "left", yanchor: "top", align: "left" };
    annotations.push(marginNote(lines, { ...position }));
    top += LINE_HEIGHT * lines.length + STRIP_HEIGHT;
    const hover = {
      hoverinfo: "text",
      hovertext: hoverText([strip.row.name, ...strip.hover], width),
    };
    data.push(
      ...marksOf(strip, top - STRIP_HEIGHT / 2 + 2).map((trace) => ({ ...hover, ...trace })),
    );
  }
  const xaxis = linearAxis([
    ...strips.flatMap((strip) => strip.values),
    ...(human ? endsOf(human) : []),
  ]);
  const yaxis = { range: [top + 4, 0], visible: false, fixedrange: true };
  const layout = baseLayout(width, top + 4 + margin.t + margin.b, margin);
  return {
    data,
    layout: { ...layout, xaxis, yaxis, annotations, shapes: humanShapes(human, "x") },
  };
}

function stripLine(x, y, color, width) {
  return { mode: "lines", x, y: x.map(() => y), line: { color, width } };
}

function stripMarkers(x, y, marker) {
  return { mode: "markers", x, y: x.map(() => y), marker };
}

/** Chart each row's figure in one column, with its interval. */
function addIntervals(parent, title, { column, figures, human }, rows) {
  const strips = rows.flatMap((row, at) =>
    figures[at]
      ? [{ row, values: endsOf(figures[at]), hover: [figureLine(column, figures[at])] }]
      : [],
  );
  const marksOf = ({ row, values: [value, low, high] }, y) => [
    stripLine([low, high], y, row.colour, 2),
    stripMarkers([value], y, { color: row.colour, size: POINT_SIZE, symbol: SYMBOLS[row.status] }),
  ];
  const notes = intervalsCaption({ column, figures, human }, rows);
  const chart = { strips, title: axisTitle(column), human, marksOf };
  addChart(parent, { title, notes }, (width) => stripFigure(chart, width));
}

/** Chart how one column's scores are spread over each row's texts. */
function addBoxes(parent, column, quantiles, rows) {
  const strips = rows.flatMap((row, at) => {
    if (!quantiles[at]) return [];
    const [least, p5, q1, median, q3, p95, most] = quantiles[at].map(rounded);
    const hover = [
      `median ${median}`,
      `middle half ${q1} to ${q3}`,
      `middle 90% ${p5} to ${p95}`,
      `all ${least} to ${most}`,
    ];
    return [{ row, values: quantiles[at], hover }];
  });
  // The box's ends are taller than the median's dot, so a box of no width can still be seen.
  const marksOf = ({ row: { colour }, values: [least, p5, q1, median, q3, p95, most] }, y) => [
    stripMarkers([least, most], y, { color: colour, size: 5 }),
    stripLine([p5, p95], y, colour, 1.5),
    { ...stripLine([q1, q3], y, colour, 16), opacity: 0.45 },
    stripMarkers([q1, q3], y, { symbol: "line-ns", size: 14, line: { color: colour, width: 3 } }),
    stripMarkers([median], y, { color: "#fff", size: 7, line: { color: FONT.color, width: 1.5 } }),
  ];
  const own = strips.find(({ row }) => row.status === "human")?.values;
  const human = own && { value: own[3], low: own[2], high: own[4] };
  const notes = paragraph(
    "A box holds the middle half of a row's texts, around their median in white.",
    "The line holds 90% of them, and the small dots are the lowest and the highest.",
    human && "The dashed line and the grey band extend the median and the box of the human texts.",
  );
  const chart = { strips, title: withUnit(column), human, marksOf };
  addChart(parent, { title: `${column.heading}, text by text`, notes }, (width) =>
    stripFigure(chart, width),
  );
}
