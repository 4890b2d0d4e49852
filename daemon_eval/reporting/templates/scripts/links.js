// A part's choices are kept in the address, as in #texts-1?row=greedy, so any view can be sent.

function linkTo(id, choices) {
  const given = Object.entries(choices).filter(([, value]) => value !== "");
  return `#${id}?${new URLSearchParams(given)}`;
}

/** Call `show` with the choices of the part's form: now, on each change, and on each link to it. */
function keepInAddress(part, show) {
  const form = part.querySelector("form");
  const choices = () => Object.fromEntries(new FormData(form));

  function follow() {
    const [id, query] = location.hash.slice(1).split(/\?(.*)/);
    if (id !== part.id || query === undefined) return false;
    form.reset();
    for (const [name, value] of new URLSearchParams(query)) {
      const field = form.elements.namedItem(name);
      const isOffered = !field?.options || [...field.options].some((each) => each.value === value);
      if (field && isOffered) field.value = value;
    }
    show(choices());
    part.scrollIntoView();
    return true;
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    show(choices());
    history.replaceState(null, "", linkTo(part.id, choices()));
  });
  addEventListener("hashchange", follow);
  // A link to the present address fires no event of its own.
  addEventListener(
    "click",
    ({ target }) => target.closest?.("a")?.hash === location.hash && follow(),
  );
  if (!follow()) show(choices());
}

/** Go to the part that the address names, which has moved since the parts above it were filled. */
function scrollToAddress() {
  document.getElementById(location.hash.slice(1).split("?")[0])?.scrollIntoView();
}
