// A slider whose positions are the values that were solved for, and nothing between them.

class Slider {
  constructor(id, symbol, moved) {
    Object.assign(this, { symbol, box: byId(id), input: byId(`${id}-input`), value: byId(`${id}-value`) });
    this.input.addEventListener("input", moved);
  }

  get index() {
    return this.input.valueAsNumber;
  }

  setStops(stops, index) {
    this.stops = stops;
    this.input.max = stops.length - 1;
    this.input.value = index;
  }

  moveNear(value) {
    const distances = this.stops.map((stop) => Math.abs(stop - value));
    this.input.value = distances.indexOf(Math.min(...distances));
  }

  say(text, unmatched = false) {
    this.value.textContent = text;
    this.input.setAttribute("aria-valuetext", text);
    this.box.classList.toggle("unmatched", unmatched);
  }

  sayValue(value) {
    this.say(`${this.symbol} = ${show(value, 6)}`);
  }
}

function announce(id, headline, detail, unmatched = false) {
  const box = byId(id);
  box.classList.toggle("unmatched", unmatched);
  // A screen reader speaks at each change, so the same words are not written twice.
  if (box.textContent === `${headline} ${detail}`) return;
  box.replaceChildren();
  addTo(box, "strong", {}, headline);
  box.append(` ${detail}`);
}
