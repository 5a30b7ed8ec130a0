// The controls, and the box that says what they did.

// A row of radio buttons.
class Choice {
  constructor(id, chosen) {
    this.box = byId(id);
    this.box.addEventListener("change", chosen);
  }

  get value() {
    return this.box.querySelector(":checked").value;
  }

  offer(name) {
    const label = addTo(this.box, "label", { title: name });
    addTo(label, "input", { type: "radio", name: this.box.id, value: name, autocomplete: "off" });
    addTo(label, "span", {}, name);
  }

  // Takes the choice that a link asks for, and returns what there is to say about that.
  follow(state, name, otherwise) {
    const found = this.select(state.get(name), otherwise);
    return found || !state.has(name) ? "" : `This page has no ${name} “${state.get(name)}”.`;
  }

  // Returns whether there is such a choice. "ridge" and "q=2" both name "q = 2, ridge".
  select(value, otherwise) {
    const inputs = [...this.box.querySelectorAll("input")];
    const plain = (name) => name.toLowerCase().replace(/[\s_-]/g, "").replace(/inf(inity|ty)?$/, "∞");
    const spellings = (name) => [name, ...name.split(", ")].map(plain);
    const named = (name) =>
      inputs.find((input) => input.value === name) ??
      inputs.find((input) => name && spellings(input.value).includes(plain(name)));
    (named(value) ?? named(otherwise)).checked = true;
    return Boolean(named(value));
  }
}

const DRAG = 8; // pixels that a finger must move before its direction is known

// A slider whose positions are the values that were solved for, and nothing between them.
class Slider {
  constructor(id, symbol, moved) {
    Object.assign(this, { symbol, box: byId(id), input: byId(`${id}-input`), value: byId(`${id}-value`) });
    this.input.addEventListener("input", () => (this.touch ? (this.input.value = this.touch.index) : moved()));
    this.waitForDirection(moved);
    // Where the other slider left the thumb, choosing that same stop sends no input event.
    this.input.addEventListener("click", moved);
    this.input.addEventListener("keyup", ({ key }) => ["Home", "End"].includes(key) && moved());
  }

  // A touch may be the start of a scroll, so it moves nothing until it has gone sideways or ended.
  waitForDirection(moved) {
    const listen = (type, heard) => this.input.addEventListener(type, ({ changedTouches: [at] }) => heard(at), { passive: true });
    listen("touchstart", ({ screenX, screenY }) => (this.touch = { screenX, screenY, index: this.index }));
    listen("touchmove", ({ screenX, screenY }) => {
      if (!this.touch || this.touch.scrolls) return;
      const [across, down] = [screenX - this.touch.screenX, screenY - this.touch.screenY].map(Math.abs);
      if (down > Math.max(across, DRAG)) this.touch.scrolls = true;
      else if (across > DRAG) this.touch = null;
    });
    listen("touchcancel", () => (this.touch = null));
    listen("touchend", ({ clientX }) => {
      const tapped = this.touch && !this.touch.scrolls;
      this.touch = null;
      if (!tapped) return;
      const { left, width } = this.input.getBoundingClientRect();
      this.input.value = Math.round((this.input.max * (clientX - left)) / width);
      moved();
    });
  }

  get index() {
    return this.input.valueAsNumber;
  }

  // The thumb goes that share of the way along.
  setStops(stops, share) {
    this.stops = stops;
    this.input.max = stops.length - 1;
    this.input.value = Math.round(share * (stops.length - 1));
  }

  moveNear(value) {
    const distances = this.stops.map((stop) => Math.abs(stop - value));
    this.input.value = distances.indexOf(Math.min(...distances));
  }

  // Goes to the number that a link asks for, and returns what there is to say about that.
  follow(state, name) {
    if (!state.has(name)) return "";
    const value = numberIn(state, name);
    if (value === null) return `${name}=${state.get(name)} is not a number.`;
    this.moveNear(value);
    const shown = this.stops[this.index];
    if (Math.abs(shown - value) <= 1e-6 * Math.abs(value)) return "";
    return `${this.symbol} = ${show(value, 6)} was not solved for; the nearest stop is ${show(shown, 6)}.`;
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
