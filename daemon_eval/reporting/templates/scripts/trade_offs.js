// A scatter plot comes with a caption, and with a key in which rows can be left out.

/** Chart two columns. Leaving out a row that is far from the others gives those more room. */
function addScatter(parent, chart, data) {
  const points = data.rows
    .map((row, at) => ({ row, at, x: chart.x.figures[at], y: chart.y.figures[at] }))
    .filter(({ x, y }) => x && y);
  const boxes = points.map(() => element("input", { type: "checkbox", checked: true }));
  const entries = points.map(({ row, at }, index) =>
    element("label", {}, boxes[index], element("b", { className: "number" }, at), rowName(row)),
  );
  const key = element(
    "details",
    { className: "key" },
    element("summary", {}, "Choose the rows"),
    entries,
  );

  const isFlawed = points.map(({ row }) => row.status === "flawed");
  const flawed = element("input", { type: "checkbox", checked: true });
  flawed.oninput = () => boxes.forEach((box, at) => isFlawed[at] && (box.checked = flawed.checked));
  const isMixed = isFlawed.includes(true) && isFlawed.includes(false);
  const controls = element(
    "div",
    { className: "choices" },
    isMixed && element("label", {}, flawed, "Show the rows that were passed over"),
    points.length > 1 && key,
  );

  const rings = paragraph("A ring is a row on the same spot as another.");
  const notes = [...scatterCaption(chart, points, data), rings];
  controls.oninput = addChart(parent, { title: chart.title, notes, controls }, (width, isSaved) => {
    const ticked = points.filter((_, at) => boxes[at].checked);
    const figure = scatterFigure(
      chart,
      ticked.length ? ticked : points,
      data.sweeps,
      width,
      isSaved,
    );
    if (!isSaved) {
      rings.hidden = !figure.hasRings;
      key.classList.toggle("numbered", figure.hasNumbers);
      key.open ||= figure.hasNumbers;
    }
    return figure;
  });
}
