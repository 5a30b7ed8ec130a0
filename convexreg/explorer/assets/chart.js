// Axes and marks in SVG, drawn in pixels so that text keeps its size on any screen.

const byId = (id) => document.getElementById(id);

function show(value, digits = 4) {
  const size = Math.abs(value);
  const short = Number(value.toPrecision(digits));
  const plain = size === 0 || (size >= 1e-3 && size < 1e7);
  return (plain ? String(short) : short.toExponential().replace("+", "")).replaceAll("-", "−");
}

const showGap = (gap) => (gap < 1e-12 ? "< 1e−12" : show(gap, 1));

function padded(values, share) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = share * (high - low || Math.abs(high) || 1);
  return [low - room, high + room];
}

function ticks([low, high], most) {
  const rough = (high - low) / Math.max(most, 2);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => (first + k) * step);
}

function addTo(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

class Chart {
  constructor(svg, { x, y, xTitle, yTitle, square = false, wholeX = false }) {
    Object.assign(this, { svg, xRange: x, yRange: y });
    svg.replaceChildren();
    const em = (this.em = parseFloat(getComputedStyle(svg).fontSize));
    const box = svg.getBoundingClientRect();
    const yTicks = ticks(y, box.height / (3 * em));
    const tickText = (value) => show(value, 12);
    const longest = (values) => Math.max(0, ...values.map((value) => tickText(value).length));
    this.left = (1.9 + 0.55 * longest(yTicks)) * em;
    this.top = 0.5 * em;
    this.width = Math.max(box.width - this.left - 0.8 * em, em);
    this.height = Math.max(box.height - this.top - 2.7 * em, em);
    if (square) {
      const side = Math.min(this.width, this.height);
      this.left += (this.width - side) / 2;
      this.top += (this.height - side) / 2;
      this.width = this.height = side;
    }
    const { left, top, width, height } = this;
    const bottom = top + height;
    const tickWidth = (1.2 + 0.55 * longest(ticks(x, 6))) * em;
    const xTicks = ticks(x, Math.min(width / tickWidth, 7));
    for (const value of wholeX ? xTicks.filter(Number.isInteger) : xTicks) {
      const at = { x: this.x(value), y: bottom + 1.15 * em, "text-anchor": "middle" };
      addTo(svg, "path", { class: "axis", d: `M${at.x},${bottom}v${0.25 * em}` });
      addTo(svg, "text", at, tickText(value));
    }
    for (const value of yTicks) {
      const at = { x: left - 0.4 * em, y: this.y(value) + 0.3 * em, "text-anchor": "end" };
      addTo(svg, "path", { class: "axis", d: `M${left},${this.y(value)}h${-0.25 * em}` });
      addTo(svg, "text", at, tickText(value));
    }
    const beside = left - (0.9 + 0.55 * longest(yTicks)) * em;
    this.title(xTitle, width, `translate(${left + width / 2},${bottom + 2.4 * em})`);
    this.title(yTitle, height, `translate(${beside},${top + height / 2}) rotate(-90)`);
    const frame = { x: left, y: top, width, height };
    addTo(svg, "rect", { class: "frame", ...frame });
    // An inner svg clips what leaves the frame.
    this.area = addTo(svg, "svg", { ...frame, viewBox: Object.values(frame).join(" ") });
  }

  title(text, room, transform) {
    const title = addTo(this.svg, "text", { class: "title", "text-anchor": "middle", transform }, text);
    const letters = [...text];
    while (letters.length > 1 && title.getComputedTextLength() > room + 2 * this.em) {
      letters.pop();
      title.textContent = `${letters.join("")}…`;
    }
  }

  x(value) {
    const [low, high] = this.xRange;
    return this.left + (this.width * (value - low)) / (high - low);
  }

  y(value) {
    const [low, high] = this.yRange;
    return this.top + (this.height * (high - value)) / (high - low);
  }

  line(kind, points, closed = false) {
    if (!points.length) return;
    const steps = points.map(([x, y]) => `${this.x(x).toFixed(2)},${this.y(y).toFixed(2)}`);
    addTo(this.area, "path", { class: kind, d: `M${steps.join("L")}${closed ? "Z" : ""}` });
  }

  vertical(kind, x) {
    this.line(kind, this.yRange.map((y) => [x, y]));
  }

  horizontal(kind, y) {
    this.line(kind, this.xRange.map((x) => [x, y]));
  }

  strip(kind, [from, to]) {
    const [low, high] = this.yRange;
    this.line(kind, [[from, low], [to, low], [to, high], [from, high]], true);
  }

  dot(kind, [x, y], size = 0.3) {
    addTo(this.area, "circle", { class: kind, cx: this.x(x), cy: this.y(y), r: size * this.em });
  }

  square(kind, [x, y], size = 0.3) {
    const half = size * this.em;
    const corner = { x: this.x(x) - half, y: this.y(y) - half };
    addTo(this.area, "rect", { class: kind, ...corner, width: 2 * half, height: 2 * half });
  }

  // The offsets are in ems, rightwards and upwards. A label is kept inside the frame.
  label(kind, text, [x, y], right, up) {
    const label = addTo(this.area, "text", { class: `label ${kind}` }, text);
    const length = label.getComputedTextLength();
    const start = this.x(x) + right * this.em - (length * (1 - Math.sign(right))) / 2;
    const within = (value, low, high) => Math.max(low, Math.min(value, high));
    label.setAttribute("x", within(start, this.left + 2, this.left + this.width - length - 2));
    label.setAttribute("y", within(this.y(y) - up * this.em, this.top + this.em, this.top + this.height - 4));
  }
}
