// The second view: one solved frame for each ε and C. The last C, null, is the hard tube.
// A frame is null where no line fits.

const SOFT_TUBE = {
  formula: "min  ½w² + C Σξᵢ\nsubject to  |yᵢ − wxᵢ − b| ≤ ε + ξᵢ,  ξᵢ ≥ 0",
  words: "A point’s slack ξᵢ is how far it lies outside the tube.",
};
const HARD_TUBE = {
  formula: "min  ½w²\nsubject to  |yᵢ − wxᵢ − b| ≤ ε",
  words: "A hard tube allows no slack: it must hold every point.",
};

const ON_THE_EDGE = 1e-6; // of the width that a hard tube lacks: a smaller miss is rounding

class TubeView {
  constructor({ tube, columns, target }, changed) {
    Object.assign(this, tube, { xTitle: columns[0], yTitle: target });
    const moved = () => {
      this.update();
      this.draw();
      changed();
    };
    this.width = new Slider("epsilon", "ε", moved);
    this.price = new Slider("C", "C", moved);
    const places = this.x.map((x, i) => JSON.stringify([x, this.y[i]]));
    this.repeats = [...new Set(places)]
      .map((place) => ({ point: JSON.parse(place), count: places.filter((one) => one === place).length }))
      .filter(({ count }) => count > 1);
    byId("repeats").hidden = !this.repeats.length;
    const all = `all ${this.rows.toLocaleString("en")} rows`;
    const rows = this.x.length < this.rows ? `these ${this.x.length}, spread evenly through ${all} in order of x` : all;
    const weights = this.weighted ? " Each ξᵢ is multiplied by its row’s weight." : "";
    byId("tube-rows").textContent = `Fitted to ${rows}.${weights}`;
  }

  state() {
    return { epsilon: this.epsilon[this.width.index], C: this.C[this.price.index] ?? "hard" };
  }

  restore(state) {
    const hard = state.get("C")?.toLowerCase() === "hard";
    this.width.setStops(this.epsilon, 0.25);
    this.price.setStops(this.C.map((price) => price ?? Infinity), hard ? 1 : 0.5);
    const remarks = [this.width.follow(state, "epsilon"), hard ? "" : this.price.follow(state, "C")];
    this.update();
    return remarks;
  }

  update() {
    const [epsilon, C] = [this.epsilon[this.width.index], this.C[this.price.index]];
    const frame = (this.frame = this.frames[this.width.index][this.price.index]);
    this.drawn = frame ?? this.misfit(epsilon);
    this.width.sayValue(epsilon);
    if (C === null) this.price.say("hard tube", !frame);
    else this.price.sayValue(C);
    const { formula, words } = C === null ? HARD_TUBE : SOFT_TUBE;
    byId("tube-formula").textContent = formula;
    byId("tube-words").textContent = words;
    for (const name of ["w", "b", "slack", "objective"]) {
      byId(`tube-${name}`).textContent = frame ? show(frame[name], 6) : "–";
    }
    byId("tube-support").textContent = frame ? frame.support.length : "–";
    byId("tube-gap").textContent = frame ? showGap(frame.gap) : "–";
    byId("fit-keys").hidden = !frame;
    byId("misfit-keys").hidden = Boolean(frame);
    this.words = frame ? aboutTube(frame) : aboutMisfit(this.drawn.place.split("o").length - 1, this.minEpsilon);
    announce("tube-verdict", ...this.words, !frame);
  }

  // The line of the narrowest hard tube, and which points lie more than ε from it.
  misfit(epsilon) {
    const { w, b } = this.frames[this.narrowest].at(-1);
    const edge = epsilon + ON_THE_EDGE * (this.minEpsilon - epsilon);
    const place = this.x.map((x, i) => (Math.abs(this.y[i] - w * x - b) > edge ? "o" : "i")).join("");
    return { w, b, place, support: [] };
  }

  draw() {
    const { xTitle, yTitle, drawn: { w, b, place, support } } = this;
    const [x, y] = [new LinearScale(padded(this.x, 0.05)), new LinearScale(padded(this.y, 0.15))];
    const chart = new Chart(byId("scatter"), { x, y, xTitle, yTitle });
    const epsilon = this.epsilon[this.width.index];
    const at = (x, above) => [x, w * x + b + above];
    const [left, right] = padded(this.x, 0.1);
    const band = (half) => [at(left, half), at(right, half), at(right, -half), at(left, -half)];
    chart.line("band", band(epsilon), true);
    if (!this.frame) chart.line("narrowest", band(this.epsilon[this.narrowest]), true);
    chart.line("curve", [at(left, 0), at(right, 0)]);
    const points = this.x.map((x, i) => [x, this.y[i]]);
    points.forEach(([x, y], i) => {
      if (place[i] === "o") chart.line("slack", [[x, y], at(x, y > at(x, 0)[1] ? epsilon : -epsilon)]);
      if (place[i] === "e") chart.square("edge", [x, y], 0.24);
      else chart.dot(place[i] === "o" ? "outside" : "inside", [x, y], 0.25);
    });
    for (const i of support) chart.dot("support", points[i], 0.48);
    for (const { point, count } of this.repeats) chart.label("", `×${count}`, point, 0.55, 0.3);
    for (const i of this.frame ? [] : this.forcing) chart.square("forcing", points[i], 0.48);
    chart.svg.setAttribute("aria-label", `${yTitle} against ${xTitle}. ${this.words[0]}`);
  }
}
