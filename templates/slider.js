// Every figure for every stop of the slider is already in the page. This only chooses which are
// shown, so the page cannot disagree with the command that wrote it.

/**
 * Shows the elements that belong to one stop. `data-stops` is its index, or "first last".
 * @param {HTMLInputElement} slider
 * @returns {void}
 */
function show(slider) {
  const stop = slider.valueAsNumber;
  for (const element of document.querySelectorAll("[data-stops]")) {
    const [first = 0, last = first] = (element.getAttribute("data-stops") ?? "")
      .split(" ")
      .map(Number);
    element.toggleAttribute("hidden", stop < first || stop > last);
  }
  const label = document.querySelector(".slider b:not([hidden])");
  slider.setAttribute("aria-valuetext", label?.textContent ?? "");
}

const slider = document.querySelector(".slider input");
if (slider instanceof HTMLInputElement) {
  slider.addEventListener("input", () => show(slider));
  slider.closest(".slider")?.removeAttribute("hidden");
  show(slider);
}
