// Each section holds one table, with its data as JSON.

/** Fill a section. The promise is kept once its texts are there too. */
function setUpSection(section) {
  const data = JSON.parse(section.querySelector(":scope > script").textContent);
  const [lead, comparison] = [section.querySelector(".lead"), section.querySelector(".compare")];
  const listings = [...section.querySelectorAll(".listing")];

  if (data.lead?.y) addScatter(lead, data.lead, data);
  else if (data.lead) addIntervals(lead, data.lead.title, data.lead.x, data.rows);
  if (comparison) setUpComparison(comparison, data, listings[0]?.id);
  setUpColumns(section.querySelector(".columns"), data);
  for (const chart of data.trade_offs)
    addScatter(section.querySelector(".trade-offs"), chart, data);
  return Promise.all(listings.map((part) => setUpTexts(part, data)));
}

Promise.all([...document.querySelectorAll("section")].map(setUpSection)).then(scrollToAddress);

// The charts are not drawn again for paper, so the page keeps its width and is scaled to fit.
const main = document.querySelector("main");
addEventListener("beforeprint", () => (main.style.width = `${main.offsetWidth}px`));
addEventListener("afterprint", () => (main.style.width = ""));
