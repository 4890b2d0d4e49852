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

  let drawnWidth;
  function draw() {
    const { data, layout } = figureAt((drawnWidth = plot.clientWidth), false);
    // The page has its layout at once, and answers the reader between one chart and the next.
    plot.style.height = `${layout.height}px`;
    setTimeout(() => Plotly.react(plot, data, layout, { displayModeBar: false }));
  }
  const observer = new ResizeObserver(() => {
    if (!plot.isConnected) {
      observer.disconnect();
      Plotly.purge(plot);
    } else if (plot.clientWidth !== drawnWidth) {
      requestAnimationFrame(draw);
    }
  });
  observer.observe(plot);
  draw();
  return draw;
}
