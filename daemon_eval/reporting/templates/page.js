// Texts reach the page only as textContent, so nothing in them is ever markup.
const PAGE = 10;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function withRepeatsMarked(text) {
  const unspaced = "\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Thai}";
  const words = [...text.matchAll(new RegExp(`[${unspaced}]|[^\\s${unspaced}]+`, "gu"))];
  const seen = new Set(), ranges = [];
  for (let i = 0; i + 2 < words.length; i++) {
    const three = words.slice(i, i + 3).join(" ");
    const start = words[i].index, end = words[i + 2].index + words[i + 2][0].length;
    if (!seen.has(three)) seen.add(three);
    else if (ranges.length && start <= ranges.at(-1)[1]) ranges.at(-1)[1] = end;
    else ranges.push([start, end]);
  }
  const parts = [];
  let from = 0;
  for (const [start, end] of ranges) {
    parts.push(text.slice(from, start), element("mark", "", text.slice(start, end)));
    from = end;
  }
  return [...parts, text.slice(from)];
}

function article({ prompt, texts }) {
  const cells = texts.map(([row, text]) =>
    element("div", "", element("small", "", row), element("div", "text", ...withRepeatsMarked(text))));
  return element("article", "", element("p", "prompt", prompt), element("div", "row", ...cells));
}

for (const part of document.querySelectorAll(".texts")) {
  const prompts = JSON.parse(part.querySelector("script").textContent);
  const [input, more] = [part.querySelector("input"), part.querySelector("button")];
  let shown = PAGE;
  const show = () => {
    const has = (text) => text.toLowerCase().includes(input.value.toLowerCase());
    const found = prompts.filter((each) => has(each.prompt) || each.texts.some(([, text]) => has(text)));
    part.querySelector("output").textContent = `${found.length} of ${prompts.length} prompts`;
    part.querySelector(".found").replaceChildren(...found.slice(0, shown).map(article));
    more.hidden = found.length <= shown;
  };
  input.addEventListener("input", () => { shown = PAGE; show(); });
  more.addEventListener("click", () => { shown += PAGE; show(); });
  show();
}
