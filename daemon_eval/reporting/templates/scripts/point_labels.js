// The points and the dashed lines of a scatter plot are labelled where they stand.

const SHORT_NAME = 110; // A name of up to this many pixels takes little more room than a number.

/** Name the dashed lines. Return the annotations, their boxes, and the lines as boxes. */
function humanLabels({ x, y }, { pixel, inner, spots }) {
  const [notes, taken, lines] = [[], [], []];
  const common = { yanchor: "bottom", font: { color: "#566070" } };
  if (x.human) {
    const left = pixel(x.human.value, 0).x;
    const xanchor = left > inner.width - 50 ? "right" : "center";
    notes.push(
      marginNote([x.human.name], { ...common, xref: "x", x: x.human.value, y: 1, xanchor }),
    );
    lines.push({ left, right: left, top: 0, bottom: inner.height });
  }
  if (y.human) {
    const [bottom, width] = [pixel(0, y.human.value).y, textWidth(y.human.name) + 4];
    // The name goes to the end of the line that has fewer points.
    const isLeft = spots.filter((spot) => spot.x < inner.width / 2).length < spots.length / 2;
    const end = isLeft ? { x: 0, xanchor: "left" } : { x: 1, xanchor: "right" };
    notes.push(marginNote([y.human.name], { ...common, ...end, yref: "y", y: y.human.value }));
    const left = isLeft ? 0 : inner.width - width;
    taken.push({ left, right: left + width, top: bottom - 20, bottom });
    lines.push({ left: 0, right: inner.width, top: bottom, bottom });
  }
  return { notes, taken, lines };
}

function intervalBoxes({ x, y }, pixel) {
  const [[across, left, right], [up, low, high]] = [endsOf(x), endsOf(y)];
  const box = (from, to) => ({ left: from.x, top: from.y, right: to.x, bottom: to.y });
  return [box(pixel(left, up), pixel(right, up)), box(pixel(across, high), pixel(across, low))];
}

/** Write a label at its place, with a thin line to its point. */
function labelNote({ row, x, y }, lines, { box, line: [spot, end] }) {
  const third = (position, low, high) => Math.round((2 * (position - low)) / (high - low));
  return {
    text: chartText(lines),
    x: x.value,
    y: y.value,
    ax: end.x - spot.x,
    ay: end.y - spot.y,
    xanchor: ["left", "center", "right"][third(end.x, box.left, box.right)],
    yanchor: ["top", "middle", "bottom"][third(end.y, box.top, box.bottom)],
    align: "left",
    borderpad: 0,
    font: { color: row.colour },
    arrowhead: 0,
    arrowwidth: 0.9,
    arrowcolor: row.colour,
    standoff: spot.radius - 2,
  };
}

/**
 * Label each point with its row's whole name. If there is no room, more and more rows get their
 * number in its place, and those that are recommended are the last to.
 */
function pointLabels(points, { pixel, inner, spots }, { taken, lines }) {
  const area = { left: 2, top: 0, right: inner.width + 8, bottom: inner.height - 2 };
  const intervals = [...lines, ...points.flatMap((point) => intervalBoxes(point, pixel))];
  const isRecommended = (row) => row.status === "recommended";
  const isShort = (row) => textWidth(row.name) <= SHORT_NAME;
  const choices = [
    () => true,
    (row) => isRecommended(row) || isShort(row),
    isRecommended,
    () => false,
  ];

  for (const isNamed of choices) {
    const labels = points.map(({ row, at }) =>
      isNamed(row) ? wrapped(row.name, Math.min(260, 0.6 * inner.width)) : [String(at)],
    );
    const sizes = labels.map((label) => ({
      width: 6 + Math.max(...label.map(textWidth)),
      height: 2 + LINE_HEIGHT * label.length,
    }));
    const { places, areClear } = placeLabels(spots, sizes, { area, taken, intervals });
    if (areClear || isNamed === choices.at(-1)) {
      const notes = points.map((point, at) => labelNote(point, labels[at], places[at]));
      return { notes, numbered: points.filter(({ row }) => !isNamed(row)) };
    }
  }
}
