// Names and texts reach the page only as text nodes, so nothing in them is ever markup.

/** Make an element. Children that are false, null or undefined are left out. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child || child === 0) made.append(child);
  return made;
}

/** Show a row's colour and its name, which may wrap after each of its options. */
function rowName(row) {
  const options = row.name.split(/(?<=[,:])/).map((option) => element("span", {}, option));
  const name = element("span", { className: "name" }, options);
  name.style.setProperty("--colour", row.colour);
  return name;
}

function rowTitle(row) {
  return row.status === "human" ? `${row.name} (${row.note})` : row.name;
}

function rowOptions(rows) {
  return rows.map((row) => new Option(rowTitle(row), row.name));
}

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function rounded(value) {
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  return (size < 1000 ? THREE_DIGITS : WHOLE).format(value);
}

function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function withUnit(column) {
  return column.unit ? `${column.heading} (${column.unit})` : column.heading;
}
