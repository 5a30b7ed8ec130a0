// The second view: one solved frame for each ε and C. The last C, null, is the hard tube.

class TubeView {
  constructor({ tube, columns, target }) {
    Object.assign(this, tube, { xTitle: columns[0], yTitle: target });
    this.width = new Slider("epsilon", "ε", () => this.update());
    this.price = new Slider("C", "C", () => this.update());
    this.width.setStops(this.epsilon, Math.round(this.epsilon.length / 3));
    this.price.setStops(this.C, Math.round(this.C.length / 2));
    const all = `all ${this.rows.toLocaleString("en")} rows`;
    const rows = this.x.length < this.rows ? `these ${this.x.length}, at even ranks of x among ${all}` : all;
    const weights = this.weighted ? " Each ξᵢ is multiplied by its row’s weight." : "";
    byId("tube-rows").textContent = `Fitted to ${rows}.${weights}`;
    this.update();
  }

  update() {
    const [epsilon, C] = [this.epsilon[this.width.index], this.C[this.price.index]];
    const frame = (this.frame = this.frames[this.width.index][this.price.index]);
    const solved = "w" in frame;
    this.width.sayValue(epsilon);
    if (C === null) this.price.say("hard tube", !solved);
    else this.price.sayValue(C);
    const problem = C === null ? this.hard : this.soft;
    byId("tube-formula").textContent = problem.replace("   s.t.  ", "\ns.t.\t").replaceAll(",  ", "\n\t");
    for (const name of ["w", "b", "slack", "support", "objective"]) {
      byId(`tube-${name}`).textContent = solved ? show(frame[name], 6) : "–";
    }
    byId("tube-gap").textContent = solved ? showGap(frame.gap) : "–";
    announce("tube-verdict", ...this.about(frame), !solved);
    this.draw();
  }

  about({ place, w, bRange, minEpsilon }) {
    if (!place) return ["No line fits this hard tube.", `It needs ε of at least ${show(minEpsilon, 6)}.`];
    const [inside, edge, outside] = [..."ieo"].map((code) => place.split(code).length - 1);
    const flat = w === 0 ? " The line is flat." : "";
    const free = bRange ? ` Any b from ${bRange.map((b) => show(b, 6)).join(" to ")} is as good.` : "";
    return [`${outside} outside, ${edge} on the edge, ${inside} inside.`, `Points inside do not move the line.${flat}${free}`];
  }

  draw() {
    const { frame, xTitle, yTitle } = this;
    const chart = new Chart(byId("scatter"), { x: padded(this.x, 0.04), y: padded(this.y, 0.15), xTitle, yTitle });
    const epsilon = this.epsilon[this.width.index];
    const at = (x, above) => [x, frame.w * x + frame.b + above];
    if (frame.place) {
      const [left, right] = padded(this.x, 0.1);
      chart.line("band", [at(left, epsilon), at(right, epsilon), at(right, -epsilon), at(left, -epsilon)], true);
      chart.line("curve", [at(left, 0), at(right, 0)]);
    }
    this.x.forEach((x, i) => {
      const point = [x, this.y[i]];
      const place = frame.place?.[i];
      if (place === "o") chart.line("slack", [point, at(x, point[1] > at(x, 0)[1] ? epsilon : -epsilon)]);
      if (place === "e") chart.square("edge", point, 0.33);
      else chart.dot(place === "o" ? "outside" : "inside", point);
    });
    chart.svg.setAttribute("aria-label", `${yTitle} against ${xTitle}. ${this.about(frame)[0]}`);
  }
}
