// Every chart has linear axes, on which human text is marked.

const axisTitle = (column) => `${withUnit(column)}: ${column.better}`;
const endsOf = (figure) => [figure.value, figure.low ?? figure.value, figure.high ?? figure.value];

/** Return a linear axis with room for all these values. */
function linearAxis(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = 0.07 * (high - low || Math.abs(high) || 1);
  return {
    type: "linear",
    range: [low - room, high + room],
    fixedrange: true,
    zeroline: false,
    showline: true,
    linecolor: "#9aa3b0",
    gridcolor: "rgba(28, 35, 48, 0.07)",
    ticks: "outside",
    ticklen: 4,
    tickcolor: "#9aa3b0",
    exponentformat: "SI",
  };
}

/** Draw human text's figure as a dashed line across the chart, in the band of its interval. */
function humanShapes(human, axis) {
  if (!human) return [];
  const other = axis === "x" ? "y" : "x";
  const across = { layer: "below", [`${other}ref`]: "paper", [`${other}0`]: 0, [`${other}1`]: 1 };
  const span = (from, to) => ({ ...across, [`${axis}0`]: from, [`${axis}1`]: to });
  const [value, low, high] = endsOf(human);
  return [
    { type: "rect", ...span(low, high), fillcolor: "rgba(28, 35, 48, 0.07)", line: { width: 0 } },
    {
      type: "line",
      ...span(value, value),
      line: { color: "#566070", width: 1.2, dash: "dash" },
    },
  ];
}
