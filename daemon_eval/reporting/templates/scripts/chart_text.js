// Text in a chart is measured, wrapped and escaped here, since plotly does none of that.

const FONT = { family: "system-ui, Helvetica, Arial, sans-serif", size: 13, color: "#1c2330" };
const LINE_HEIGHT = 17;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");
ruler.font = `${FONT.size}px ${FONT.family}`;

const textWidth = (text) => ruler.measureText(text).width;

/** Break a text into lines of at most this many pixels, between options or words if it can. */
function wrapped(text, width) {
  const pieces = text.split(/(?<=[,: ])/).flatMap((x) => (textWidth(x) > width ? [...x] : [x]));
  const lines = [""];
  for (const piece of pieces) {
    if (lines.at(-1) && textWidth(lines.at(-1) + piece.trimEnd()) > width) lines.push("");
    lines[lines.length - 1] += piece;
  }
  return lines;
}

/** Join lines for plotly, which would read tags, entities and TeX in them as markup. */
function chartText(lines) {
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", $: "&#36;" };
  return lines.map((line) => line.replace(/[&<>$]/g, (mark) => entities[mark])).join("<br>");
}

function hoverText(lines, width) {
  return chartText(lines.flatMap((line) => wrapped(line, Math.min(420, width / 2))));
}

function figureLine(column, figure) {
  const [value, interval] = figure.text;
  return `${column.heading}: ${value}${interval ? ` (${interval})` : ""}`;
}

/** Write lines in the margin, from a point of the plot's frame such as its top left corner. */
function marginNote(lines, position) {
  return { text: chartText(lines), xref: "paper", yref: "paper", showarrow: false, ...position };
}

function xTitle(lines) {
  return marginNote(lines, { x: 0.5, y: 0, xanchor: "center", yanchor: "top", yshift: -26 });
}
