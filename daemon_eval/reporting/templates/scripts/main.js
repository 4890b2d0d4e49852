// Each section holds one table, with its data as JSON.

for (const section of document.querySelectorAll("section")) {
  const source = section.querySelector("script");
  const data = JSON.parse(source.textContent);
  const [lead, comparison] = [section.querySelector(".lead"), section.querySelector(".compare")];

  if (data.lead?.y) addScatter(lead, data.lead, data);
  else if (data.lead) addIntervals(lead, data.lead.title, data.lead.x, data.rows);
  if (comparison) setUpComparison(comparison, data, `texts-${source.dataset.number}`);
  for (const part of section.querySelectorAll(".listing")) setUpTexts(part, data);
  setUpColumns(section.querySelector(".columns"), data);
  for (const chart of data.trade_offs)
    addScatter(section.querySelector(".trade-offs"), chart, data);
}
scrollToAddress();

// The charts are not drawn again for paper, so the page keeps its width and is scaled to fit.
const main = document.querySelector("main");
addEventListener("beforeprint", () => (main.style.width = `${main.offsetWidth}px`));
addEventListener("afterprint", () => (main.style.width = ""));
