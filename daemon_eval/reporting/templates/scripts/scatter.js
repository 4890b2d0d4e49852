// A scatter plot has a labelled point for each row, with its intervals.

const SYMBOLS = { recommended: "diamond", flawed: "x", other: "circle", human: "square" };
const POINT_SIZE = 11;
const RING_STEP = 7;
const SAME_SPOT = 6; // Points within this many pixels would cover each other.

/** Work out the plot's frame and axes, and where each point falls in pixels. */
function scatterGeometry(chart, points, width) {
  const [xTitleLines, yTitleLines] = [chart.x, chart.y].map(({ column }) =>
    wrapped(axisTitle(column), width - 70),
  );
  const margin = {
    l: 46,
    r: 10,
    t: 28 + LINE_HEIGHT * yTitleLines.length,
    b: 34 + LINE_HEIGHT * xTitleLines.length,
  };
  const inner = {
    width: width - margin.l - margin.r,
    height: Math.min(300 + 12 * points.length, 560),
  };
  const [xaxis, yaxis] = ["x", "y"].map((side) => {
    const { human, from_zero } = chart[side];
    const figures = [...points.map((point) => point[side]), human, from_zero && { value: 0 }];
    return linearAxis(figures.filter(Boolean).flatMap(endsOf));
  });
  const share = (value, { range: [low, high] }) => (value - low) / (high - low);
  const pixel = (x, y) => ({
    x: inner.width * share(x, xaxis),
    y: inner.height * (1 - share(y, yaxis)),
  });

  const spots = points.map(({ x, y }) => pixel(x.value, y.value));
  for (const [at, spot] of spots.entries()) {
    const isNear = (other) => Math.hypot(other.x - spot.x, other.y - spot.y) < SAME_SPOT;
    spot.sharers = points.filter((_, other) => isNear(spots[other]));
    const under = spots.slice(0, at).filter(isNear);
    spot.ring = under.length && 1 + Math.max(...under.map((other) => other.ring));
    spot.radius = 2 + (POINT_SIZE + RING_STEP * spot.ring) / 2;
  }
  return { margin, inner, xaxis, yaxis, pixel, spots, xTitleLines, yTitleLines };
}

/** Draw a point. One that would cover another is drawn as a ring around it. */
function pointTrace(chart, { row, x, y }, spot, width) {
  const bar = (figure) => {
    const [value, low, high] = endsOf(figure);
    const lengths = { symmetric: false, array: [high - value], arrayminus: [value - low] };
    return { ...lengths, color: row.colour, thickness: 1, width: 0 };
  };
  const lines = spot.sharers.flatMap((each) => [
    each.row.name + (each.row.note && ` (${each.row.note})`),
    ...["x", "y"].map((side) => `  ${figureLine(chart[side].column, each[side])}`),
  ]);
  const marker = spot.ring
    ? { symbol: "circle-open", line: { width: 2 } }
    : { symbol: SYMBOLS[row.status], line: { width: 1, color: "#fff" } };
  return {
    mode: "markers",
    x: [x.value],
    y: [y.value],
    error_x: bar(x),
    error_y: bar(y),
    marker: { ...marker, color: row.colour, size: 2 + POINT_SIZE + RING_STEP * spot.ring },
    hoverinfo: "text",
    hovertext: [hoverText(lines, width)],
  };
}

function sweepTraces(sweeps, points) {
  return sweeps.map((sweep) => {
    const own = points.filter((point) => sweep.includes(point.at));
    const [x, y] = ["x", "y"].map((side) => own.map((point) => point[side].value));
    return {
      mode: "lines",
      x,
      y,
      hoverinfo: "skip",
      line: { color: "#9aa3b0", width: 1.5, dash: "dot" },
    };
  });
}

function scatterFigure(chart, points, sweeps, width, isSaved) {
  const geometry = scatterGeometry(chart, points, width);
  const { margin, inner, xaxis, yaxis, spots } = geometry;
  const human = humanLabels(chart, geometry);
  const { notes, numbered } = pointLabels(points, geometry, human);
  const hasNumbers = numbered.length > 0;
  const corner = { x: 0, xanchor: "left", align: "left", xshift: -margin.l };
  notes.push(
    ...human.notes,
    xTitle(geometry.xTitleLines),
    marginNote(geometry.yTitleLines, { ...corner, y: 1, yanchor: "bottom", yshift: 22 }),
  );
  // A saved picture leaves the page's key behind, so it gets one of its own.
  if (hasNumbers && isSaved) {
    const key = numbered.flatMap(({ at, row }) => wrapped(`${at}: ${row.name}`, width - 20));
    notes.push(marginNote(key, { ...corner, y: 0, yanchor: "top", yshift: -margin.b }));
    margin.b += LINE_HEIGHT * (key.length + 1);
  }
  const shapes = [...humanShapes(chart.x.human, "x"), ...humanShapes(chart.y.human, "y")];
  const layout = baseLayout(width, inner.height + margin.t + margin.b, margin);
  const traces = points.map((point, at) => pointTrace(chart, point, spots[at], width));
  return {
    data: [...sweepTraces(sweeps, points), ...traces],
    layout: { ...layout, xaxis, yaxis, shapes, annotations: notes },
    hasNumbers,
    hasRings: spots.some((spot) => spot.ring),
  };
}
