// The first view. A frame is one solved stop: of the λ slider, or of the s slider.

// Raises each power, such as the 0.5 of |wⱼ|^0.5.
function typeset(element, formula) {
  element.replaceChildren();
  formula.split(/\^([\d.]+)/).forEach((piece, k) => (k % 2 ? addTo(element, "sup", {}, piece) : element.append(piece)));
}

class BallView {
  constructor({ balls, columns }, changed) {
    Object.assign(this, { views: balls, columns });
    const acting = (action) => () => {
      action();
      this.draw();
      changed();
    };
    this.sliders = {
      lam: new Slider("lam", "λ", acting(() => this.drive("lam"))),
      s: new Slider("s", "s", acting(() => this.drive("s"))),
    };
    this.penalty = new Choice("penalties", acting(() => this.choose()));
    this.units = new Choice("units", acting(() => this.choose()));
    const names = balls.flatMap(({ families }) => families.map(({ name }) => name));
    for (const name of new Set(names)) this.penalty.offer(name);
    byId("scaling").hidden = balls.length === 1;
  }

  state() {
    const units = this.views.length > 1 ? { units: this.units.value } : {};
    return { ...units, penalty: this.penalty.value, [this.driver]: this.frame[this.driver] };
  }

  // Returns remarks on whatever the link asks for and the page lacks.
  restore(state) {
    const [{ units }] = this.views;
    const { first } = this.views.toSorted((a, b) => b.families.length - a.families.length)[0];
    const remarks = [this.units.follow(state, "units", units), this.penalty.follow(state, "penalty", first)];
    this.driver = state.has("lam") ? "lam" : "s";
    this.share = 0.3; // of the way along the driving slider, which a change of penalty keeps
    this.choose();
    remarks.push(this.sliders[this.driver].follow(state, this.driver));
    this.drive(this.driver);
    return remarks;
  }

  choose() {
    const familyIn = ({ families }) => families.find(({ name }) => name === this.penalty.value);
    const possible = this.views.filter(familyIn);
    const view = (this.view = possible.find(({ units }) => units === this.units.value) ?? possible[0]);
    const family = (this.family = familyIn(view));
    this.units.select(view.units);
    for (const input of byId("units").querySelectorAll("input")) {
      input.disabled = !possible.some(({ units }) => units === input.value);
    }
    byId("standardized").hidden = !view.divisors;
    byId("unequal").hidden = !view.stretched;
    typeset(byId("penalty-formula"), `P(w) = ${family.penalty}`);
    byId("penalty-words").textContent = `The penalty P ${family.inWords}`;
    byId("lam-formula").textContent = `min ${family.loss} + λ P(w)`;
    byId("s-formula").textContent = `min ${family.loss} subject to P(w) ≤ s`;
    byId("loss").textContent = family.loss;
    byId("loss-words").textContent = aboutLoss(family, view);
    byId("skips").textContent = aboutSkips(family);
    for (const [form, slider] of Object.entries(this.sliders)) {
      slider.setStops(family[form].map((frame) => frame[form]), this.share);
    }
    this.drive(this.driver, this.share);
  }

  drive(form, share) {
    const { family, sliders: { lam, s } } = this;
    const frame = (this.frame = family[form][this.sliders[form].index]);
    this.driver = form;
    this.share = share ?? this.sliders[form].index / (family[form].length - 1);
    if (form === "lam") s.moveNear(frame.s);
    else lam.moveNear(frame.lam ?? jumpOver(family, frame.s)?.lam ?? this.lastPrice(frame.s));
    this.prices = form === "lam" ? this.pricesLike(frame) : frame.lamRange;
    s.sayValue(frame.s);
    if (form === "lam") lam.sayValue(frame.lam);
    else lam.say(this.prices ? priceRange(this.prices) : "no λ", !this.prices);
    const [headline, detail] = aboutMatch(family, frame, this.prices);
    announce("match", headline, detail + aboutCoefficients(frame), !this.prices);
    frame.coef.forEach((w, j) => {
      const unscaled = this.view.divisors ? `; ${show(w / this.view.divisors[j])} in its own units` : "";
      byId(`w${j + 1}`).textContent = show(w, 5);
      byId(`w${j + 1}-words`).textContent = `coefficient of ${this.columns[j]}${unscaled}`;
    });
    byId("rss").textContent = show(frame.rss, 7);
    byId("gap").textContent = showGap(frame.gap);
    byId("gap-words").textContent = ABOUT_GAP[form];
  }

  // The range of λ that give the solution of this one.
  pricesLike({ lam }) {
    const { lamMax, counts, s } = this.family;
    if (lamMax !== null && lam >= lamMax) return [lamMax, null];
    return (counts && s[this.sliders.s.index].lamRange) || [lam, lam];
  }

  // The largest λ that spends at least s.
  lastPrice(s) {
    return this.family.lam.findLast((frame) => frame.s >= s)?.lam ?? 0;
  }

  // The stretches of frames along which the solution moves without a jump.
  stretches(frames) {
    const signs = (frame) => (this.family.convex ? "" : frame.coef.map(Math.sign).join());
    const stretches = [];
    frames.forEach((frame, k) => {
      const before = frames[k - 1];
      if (!before || (signs(before) !== signs(frame) && (before.s || this.family.counts))) stretches.push([]);
      stretches.at(-1).push(frame);
    });
    return stretches;
  }

  draw() {
    this.drawPlane();
    this.drawPaths();
    this.drawTwins();
  }

  drawPlane() {
    const { frame, family, view: { centre, unit, window: ranges } } = this;
    const [x, y] = ranges.map((range) => new LinearScale(range));
    const [xTitle, yTitle] = this.columns.map((name, j) => `w${"₁₂"[j]}: ${name}`);
    const chart = new Chart(byId("plane"), { x, y, xTitle, yTitle, square: true });
    const ellipse = (radius) => this.view.ellipse.map((point) => point.map((v, j) => centre[j] + radius * v));
    const widest = Math.max(...family.s.map(({ radius }) => radius));
    chart.vertical("axis", 0);
    chart.horizontal("axis", 0);
    for (const share of [0.25, 0.5, 0.75, 1]) chart.line("contour", ellipse(share * widest));
    const flat = family.outlines[frame.ball];
    const vertex = (_, k) => [flat[2 * k] * unit[0], flat[2 * k + 1] * unit[1]];
    chart.line("ball", Array.from({ length: flat.length / 2 }, vertex), true);
    for (const stretch of this.stretches(family.s)) {
      chart.line("route", stretch.map(({ coef }) => coef));
      if (family.counts) chart.dot("stop", stretch[0].coef, 0.2);
    }
    chart.line("ellipse", ellipse(frame.radius));
    chart.dot("centre", centre, 0.25);
    chart.label("warm", "least squares", centre, centre[0] < 0 ? -0.3 : 0.3, centre[1] < 0 ? -1.2 : 0.5);
    chart.dot("solution", frame.coef, 0.42);
    const [w1, w2] = frame.coef.map((w) => show(w));
    chart.svg.setAttribute("aria-label", `The ball and the ellipse of the loss meet at w₁ = ${w1}, w₂ = ${w2}.`);
  }

  overBudgets(id, y, yTitle) {
    const { s, least, counts } = this.family;
    const x = scaleFor(s.map((frame) => frame.s), [least, s.at(-1).s], 0.05, counts);
    const chart = new Chart(byId(id), { x, y, xTitle: "budget s", yTitle });
    for (const { skipped } of this.family.jumps) {
      const [low, high] = skipped;
      // A single whole budget needs some width to show.
      chart.strip("skipped", this.family.counts ? [0.7 * low, 1.3 * high] : skipped);
    }
    chart.vertical("cursor", this.frame.s);
    return chart;
  }

  drawPaths() {
    const frames = this.family.s;
    // Each coefficient is measured against its own axis of the plane, if those differ.
    const alike = !this.view.stretched;
    const sizes = [0, 1].map((j) => (alike ? 1 : Math.max(...frames.map(({ coef }) => Math.abs(coef[j]))) || 1));
    const point = ({ s, coef }, j) => [s, coef[j] / sizes[j]];
    const heights = frames.flatMap((frame) => [0, 1].map((j) => point(frame, j)[1]));
    const y = new LinearScale(padded([0, ...heights], 0.14));
    const chart = this.overBudgets("paths", y, alike ? "coefficient" : "wⱼ / max |wⱼ|");
    chart.horizontal("axis", 0);
    const last = [0, 1].map((j) => point(frames.at(-1), j));
    ["first", "second"].forEach((kind, j) => {
      if (this.family.counts) frames.forEach((frame) => chart.dot(`solution ${kind}`, point(frame, j), 0.22));
      for (const stretch of this.family.counts ? [] : this.stretches(frames)) {
        chart.line(`curve ${kind}`, stretch.map((frame) => point(frame, j)));
      }
      const above = last[j][1] > last[1 - j][1] || (last[0][1] === last[1][1] && !j);
      chart.label(kind, `w${"₁₂"[j]}`, last[j], -0.2, above ? 0.45 : -1);
      chart.dot(`solution ${kind}`, point(this.frame, j), 0.36);
    });
  }

  drawTwins() {
    const { family, frame } = this;
    // Without a λ_max the first budgets cost so much that they would flatten the rest.
    const top = family.lam.at(family.lamMax === null ? -Math.ceil(family.lam.length / 8) : -1).lam;
    const y = scaleFor(family.s.map(({ lam }) => lam).sort((a, b) => a - b), [0, top], 0.06);
    const chart = this.overBudgets("twins", y, "matching λ");
    const ceiling = y.range[1];
    if (family.counts) {
      for (const { s, lamRange } of family.s.filter(({ lamRange }) => lamRange)) {
        chart.line("curve range", [[s, lamRange[0]], [s, lamRange[1] ?? ceiling]]);
      }
    } else {
      const slack = family.s.filter(({ s }) => s > family.most);
      const resting = ({ lam }) => family.lamMax !== null && lam >= family.lamMax;
      const moving = family.lam.filter((one) => family.convex || !resting(one)).reverse();
      for (const stretch of this.stretches([...moving, ...slack])) {
        chart.line("curve", stretch.map(({ s, lam }) => [s, lam]));
      }
    }
    if (family.lamMax !== null) {
      chart.line("curve", [[family.least, family.lamMax], [family.least, ceiling]]);
    }
    for (const { skipped } of family.jumps) chart.label("warm", "no λ", [(skipped[0] + skipped[1]) / 2, ceiling], 0, -1.1);
    if (!this.prices) return;
    const [low, high] = this.prices;
    if (low !== high) chart.line("matching", [[frame.s, low], [frame.s, high ?? ceiling]]);
    if (low !== high && this.driver === "s") return; // no one λ stands for the range
    if (frame.lam <= ceiling) chart.dot("solution", [frame.s, frame.lam], 0.36);
    else chart.label("", "↑ off the scale", [frame.s, ceiling], 0.3, -1.1);
  }
}
