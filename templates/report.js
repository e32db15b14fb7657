// Every figure for every stop of the slider is already in the page. This only chooses which are
// shown, so the page cannot disagree with the command that wrote it.

/** With more applications than this, only the sections that are open are printed. */
const PRINTED_WHOLE = 10;

/** The elements that belong to some stops. `data-stops` is the first and the last of them. */
const parts = [...document.querySelectorAll("[data-stops]")].map((element) => {
  const [first = 0, last = 0] = (element.getAttribute("data-stops") ?? "").split(" ").map(Number);
  return { element, first, last };
});

/**
 * @param {HTMLInputElement} slider
 * @returns {void}
 */
function show(slider) {
  const stop = slider.valueAsNumber;
  for (const { element, first, last } of parts) {
    element.toggleAttribute("hidden", stop < first || stop > last);
  }
  const label = document.querySelector(".slider b:not([hidden])");
  slider.setAttribute("aria-valuetext", label?.textContent ?? "");
}

/**
 * Opens the section that a link names, and takes the keyboard there.
 * @param {string} hash
 * @returns {void}
 */
function visit(hash) {
  const sections = [...document.querySelectorAll("details")];
  const section = sections.find(({ id }) => id && [id, encodeURI(id)].includes(hash.slice(1)));
  if (!section) return;
  section.open = true;
  section.scrollIntoView();
  section.querySelector("summary")?.focus({ preventScroll: true });
}

/**
 * Opens `closed` for as long as the page is being printed.
 * @param {NodeListOf<Element>} closed
 * @returns {void}
 */
function openForPrint(closed) {
  closed.forEach((each) => each.setAttribute("open", ""));
  const close = () => closed.forEach((each) => each.removeAttribute("open"));
  addEventListener("afterprint", close, { once: true });
}

/**
 * @param {Element} section
 * @returns {void}
 */
function printAlone(section) {
  section.classList.add("alone");
  addEventListener("afterprint", () => section.classList.remove("alone"), { once: true });
  print();
}

/**
 * @param {HTMLButtonElement} button
 * @returns {void}
 */
function press(button) {
  const section = button.closest(".application");
  if (section) return printAlone(section);
  const opens = button.dataset.does === "open";
  document.querySelectorAll("details.part").forEach((part) => part.toggleAttribute("open", opens));
  button.dataset.does = opens ? "close" : "open";
  button.textContent = `${opens ? "Close" : "Open"} all sections`;
}

const slider = document.querySelector(".slider input");
if (slider instanceof HTMLInputElement) {
  slider.addEventListener("input", () => show(slider));
  show(slider);
}
for (const control of document.querySelectorAll(".slider, .tools, .tools button")) {
  control.removeAttribute("hidden");
}
document.addEventListener("click", ({ target }) => {
  if (target instanceof HTMLButtonElement) press(target);
  // The browser says nothing if the address stays the same, and moves the focus after this event.
  if (target instanceof HTMLAnchorElement && target.hash === location.hash) {
    setTimeout(() => visit(target.hash));
  }
});
addEventListener("beforeprint", () => {
  if (document.querySelectorAll(".application").length <= PRINTED_WHOLE) {
    openForPrint(document.querySelectorAll("details.part:not([open])"));
  }
  openForPrint(document.querySelectorAll(".part[open] .card:not([open])"));
});
addEventListener("hashchange", () => visit(location.hash));
visit(location.hash);
