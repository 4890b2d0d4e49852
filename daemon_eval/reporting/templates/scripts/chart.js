// A chart stands in a frame on the page, from which it can be saved.

const SAVED_WIDTH = 1000;

function baseLayout(width, height, margin) {
  return {
    width,
    height,
    margin: { ...margin, autoexpand: false },
    font: FONT,
    showlegend: false,
    dragmode: false,
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: "#9aa3b0", font: FONT, align: "left" },
  };
}

/**
 * Put a chart at the end of `parent`, and keep it as wide as its frame.
 *
 * `figureAt(width, isSaved)` returns plotly's data and layout. The result draws the chart again.
 */
function addChart(parent, { title, notes, controls }, figureAt) {
  const plot = element("div", { className: "plot" });
  const buttons = ["png", "svg"].map((format) =>
    element(
      "button",
      { type: "button", onclick: () => save(format) },
      `Save ${format.toUpperCase()}`,
    ),
  );
  const head = element("header", {}, element("h3", {}, title), buttons);
  const frame = element("figure", {}, head, plot, controls, element("figcaption", {}, notes));
  parent.append(frame);

  async function save(format) {
    const figure = figureAt(SAVED_WIDTH, true);
    const { width, height } = figure.layout;
    const scale = format === "png" ? 2 : 1;
    const href = await Plotly.toImage(figure, { format, width, height, scale });
    const name = title
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu)
      .join("-");
    element("a", { href, download: `${name}.${format}` }).click();
  }

  return keepDrawn(plot, (width) => figureAt(width, false));
}

/** Draw a chart once it is about to be seen, so that a long report opens as fast as a short one. */
function keepDrawn(plot, figureAt) {
  let figure;
  let isDue = false;
  const paint = () => Plotly.react(plot, figure.data, figure.layout, { displayModeBar: false });
  function update() {
    figure = figureAt(plot.clientWidth);
    // The chart takes its height at once, so that nothing moves when it is drawn.
    plot.style.height = `${figure.layout.height}px`;
    if (isDue) paint();
  }
  function reveal() {
    if (isDue || !plot.isConnected) return;
    isDue = true;
    paint();
  }
  function onResize() {
    if (!plot.isConnected) Plotly.purge(plot);
    else if (plot.clientWidth !== figure.layout.width) requestAnimationFrame(update);
  }

  update();
  const onScroll = (entries) => entries.some((entry) => entry.isIntersecting) && reveal();
  new IntersectionObserver(onScroll, { rootMargin: "600px" }).observe(plot);
  new ResizeObserver(onResize).observe(plot);
  addEventListener("beforeprint", reveal);
  return update;
}
