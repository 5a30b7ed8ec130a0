// The first view. A frame is one solved stop: of the λ slider, or of the s slider.

// Raises the q of |wⱼ|^q.
function typeset(element, formula) {
  element.replaceChildren();
  formula.split(/(\|wⱼ\|\^[\d.]+)/).forEach((piece, k) => {
    const [base, power] = k % 2 ? piece.split("^") : [piece];
    element.append(base);
    if (power) addTo(element, "sup", {}, power);
  });
}

class BallView {
  constructor({ balls, columns }) {
    Object.assign(this, balls, { columns, driver: "s" });
    this.sliders = {
      lam: new Slider("lam", "λ", () => this.drive("lam")),
      s: new Slider("s", "s", () => this.drive("s")),
    };
    this.families.forEach((family, index) => {
      const label = addTo(byId("penalties"), "label", {});
      const input = addTo(label, "input", { type: "radio", name: "penalty", value: index });
      addTo(label, "span", {}, family.name);
      input.checked = index === this.first;
      input.addEventListener("change", () => this.choose(family));
    });
    const [across, up] = this.window.map(([low, high]) => high - low);
    byId("unequal").hidden = Math.abs(across / up - 1) < 1e-6;
    this.share = 0.3; // of the way along the driving slider, which a change of penalty keeps
    this.choose(this.families[this.first]);
  }

  choose(family) {
    this.family = family;
    typeset(byId("lam-formula"), family.penalized);
    typeset(byId("s-formula"), family.constrained);
    for (const [form, slider] of Object.entries(this.sliders)) {
      const stops = family[form].map((frame) => frame[form]);
      slider.setStops(stops, Math.round(this.share * (stops.length - 1)));
    }
    this.drive(this.driver, this.share);
  }

  drive(form, share) {
    const { lam, s } = this.sliders;
    const frames = this.family[form];
    const frame = (this.frame = frames[this.sliders[form].index]);
    this.driver = form;
    this.share = share ?? this.sliders[form].index / (frames.length - 1);
    s.sayValue(frame.s);
    if (form === "lam") s.moveNear(frame.s);
    if (frame.lam === null) {
      lam.moveNear(this.jumpOver(frame.s)?.lam ?? this.lastPrice(frame.s));
      lam.say("no λ", true);
    } else {
      if (form === "s") lam.moveNear(frame.lam);
      lam.sayValue(frame.lam);
    }
    const [headline, detail] = form === "s" ? this.aboutBudget(frame) : this.aboutPrice(frame);
    announce("match", headline, detail + this.aboutCoefficients(frame), frame.lam === null);
    frame.coef.forEach((w, j) => (byId(`w${j + 1}`).textContent = show(w, 5)));
    byId("rss").textContent = show(frame.rss, 7);
    byId("gap").textContent = showGap(frame.gap);
    this.draw();
  }

  jumpOver(s) {
    return this.family.jumps.find(({ skipped: [low, high] }) => low <= s && s <= high);
  }

  // The largest λ that spends at least s.
  lastPrice(s) {
    return this.family.lam.findLast((frame) => frame.s >= s)?.lam ?? 0;
  }

  aboutBudget({ s, lam, lamRange }) {
    const { convex, most } = this.family;
    if (lam === null && convex) {
      return ["No λ matches this budget.", "The penalized solution only nears it as λ grows without bound."];
    }
    if (lam === null) {
      const jump = this.jumpOver(s);
      if (!jump) return ["No λ matches this budget.", "The penalized solution jumps over it."];
      const [low, high] = jump.skipped.map((end) => show(end));
      const skipped = this.family.counts ? `s = ${low}` : `every s between ${low} and ${high}`;
      return ["No λ matches this budget.", `At λ = ${show(jump.lam, 6)} the penalized solution jumps over ${skipped}.`];
    }
    const [low, high] = lamRange;
    if (high === null) return ["A flat end.", `Every λ from ${show(low, 6)} up gives this solution.`];
    if (s > most) return ["A flat end.", `The budget is slack: every s from ${show(most, 6)} up matches λ = 0.`];
    if (low < high) return ["Many λ match.", `Every λ from ${show(low, 6)} to ${show(high, 6)} gives this solution.`];
    if (lam === 0) return ["The budget just stops binding.", "This s and every larger one match λ = 0."];
    return ["The two forms match.", "This λ and this s give the same solution."];
  }

  aboutPrice({ lam }) {
    const { lamMax, most } = this.family;
    if (lam === 0) return ["A flat end.", `With no price, every s from ${show(most, 6)} up gives this solution.`];
    if (lamMax !== null && lam >= lamMax) {
      return ["A flat end.", `Every λ from ${show(lamMax, 6)} up gives this solution.`];
    }
    const skips = this.family.jumps.length ? " But no λ reaches the shaded budgets." : "";
    return ["The two forms match.", `This λ and this s give the same solution.${skips}`];
  }

  aboutCoefficients({ coef, tied }) {
    const zeros = ["w₁", "w₂"].filter((_, j) => coef[j] === 0);
    const exact = ["", ` ${zeros[0]} is exactly 0.`, " Both coefficients are exactly 0."][zeros.length];
    return exact + (tied ? " Other coefficients do equally well." : "");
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

  // Every budget that was solved for, by rising s.
  budgets() {
    const { s, lam, least } = this.family;
    return least ? [lam.at(-1), ...s] : s;
  }

  draw() {
    this.drawPlane();
    this.drawPaths();
    this.drawTwins();
  }

  drawPlane() {
    const { frame, family, centre, unit } = this;
    const [x, y] = this.window;
    const [xTitle, yTitle] = this.columns.map((name, j) => `w${"₁₂"[j]}: ${name}`);
    const chart = new Chart(byId("plane"), { x, y, xTitle, yTitle, square: true });
    const ellipse = (radius) => this.ellipse.map((point) => point.map((v, j) => centre[j] + radius * v));
    const widest = Math.max(...family.s.map(({ radius }) => radius));
    chart.vertical("axis", 0);
    chart.horizontal("axis", 0);
    for (const share of [0.25, 0.5, 0.75, 1]) chart.line("contour", ellipse(share * widest));
    const flat = family.outlines[frame.ball];
    const vertex = (_, k) => [flat[2 * k] * unit[0], flat[2 * k + 1] * unit[1]];
    chart.line("ball", Array.from({ length: flat.length / 2 }, vertex), true);
    for (const stretch of this.stretches(this.budgets())) {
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
    const x = padded([this.family.least, this.family.s.at(-1).s], 0.05);
    const chart = new Chart(byId(id), { x, y, xTitle: "budget s", yTitle, wholeX: this.family.counts });
    for (const { skipped } of this.family.jumps) {
      const [low, high] = skipped;
      // A single whole budget needs some width to show.
      chart.strip("skipped", this.family.counts ? [0.7 * low, 1.3 * high] : skipped);
    }
    chart.vertical("cursor", this.frame.s);
    return chart;
  }

  drawPaths() {
    const frames = this.budgets();
    // Each coefficient is measured against its own axis of the plane, if those differ.
    const alike = byId("unequal").hidden;
    const sizes = [0, 1].map((j) => (alike ? 1 : Math.max(...frames.map(({ coef }) => Math.abs(coef[j]))) || 1));
    const point = ({ s, coef }, j) => [s, coef[j] / sizes[j]];
    const heights = frames.flatMap((frame) => [0, 1].map((j) => point(frame, j)[1]));
    const chart = this.overBudgets("paths", padded([0, ...heights], 0.14), alike ? "coefficient" : "wⱼ / max |wⱼ|");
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
    const chart = this.overBudgets("twins", padded([0, top], 0.06), "matching λ");
    const ceiling = chart.yRange[1];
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
    if (frame.lam === null) return;
    if (frame.lam <= ceiling) chart.dot("solution", [frame.s, frame.lam], 0.36);
    else chart.label("", "↑ off the scale", [frame.s, ceiling], 0.3, -1.1);
  }
}
