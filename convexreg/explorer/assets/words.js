// The sentences under the sliders. Each function gives a headline and its detail.

const NO_PRICE = "No λ matches this budget.";

const ABOUT_GAP = {
  lam: "proven: no w lowers loss + λ P(w) by a larger fraction",
  s: "proven: no w with P(w) ≤ s lowers the loss by a larger fraction",
};

function aboutLoss({ loss }, { rows }) {
  const n = loss.includes("n") ? `; n = ${show(rows, 7)} rows` : "";
  return `its factor varies with the penalty, and only rescales λ${n}`;
}

function jumpOver({ jumps }, s) {
  return jumps.find(({ skipped: [low, high] }) => low <= s && s <= high);
}

function aboutUnmatched(family, s) {
  if (family.convex) return [NO_PRICE, "The penalized solution only nears it as λ grows without limit."];
  const jump = jumpOver(family, s);
  if (!jump) return [NO_PRICE, "The penalized solution jumps over it."];
  const [low, high] = jump.skipped.map((end) => show(end));
  const skipped = family.counts ? `s = ${low}` : `every s between ${low} and ${high}`;
  return [NO_PRICE, `At λ = ${show(jump.lam, 6)} the penalized solution jumps over ${skipped}.`];
}

// `prices` is the range of λ that the chart draws for this solution, with null for no upper end.
function aboutMatch(family, { s }, prices) {
  if (!prices) return aboutUnmatched(family, s);
  const [low, high] = prices;
  const from = `from ${show(low, 6)}`;
  if (high === null) return ["P(w) is as small as it can be.", `Every λ ${from} up gives this solution.`];
  const every = `λ ${from} to ${show(high, 6)}`;
  if (low === 0) {
    const price = high > 0 ? `Every ${every}` : "λ = 0";
    return ["This is least squares.", `${price} gives it, and so does every s from ${show(family.most, 6)} up.`];
  }
  if (low < high) return ["Many λ match.", `Every ${every} gives this solution.`];
  return ["This λ and this s give the same solution.", "It has the least RSS of any w in the blue region."];
}

function priceRange([low, high]) {
  if (high === null) return `λ ≥ ${show(low, 6)}`;
  if (low === high) return `λ = ${show(low, 6)}`;
  return low === 0 ? `λ ≤ ${show(high, 6)}` : `${show(low, 3)} ≤ λ ≤ ${show(high, 3)}`;
}

function aboutCoefficients({ coef, tied }) {
  const zeros = ["w₁", "w₂"].filter((_, j) => coef[j] === 0);
  const exact = ["", ` ${zeros[0]} is exactly 0.`, " Both coefficients are exactly 0."][zeros.length];
  return exact + (tied ? " Other coefficients do equally well." : "");
}

function aboutSkips({ convex, jumps }) {
  if (convex) return "";
  if (jumps.length) return "No λ reaches the budgets shaded in the charts below.";
  return "In this data some λ reaches every budget. Skipping one takes columns that predict y much better together than alone.";
}

const counted = (count, thing) => `${count} ${thing}${count === 1 ? "" : "s"}`;

function aboutTube({ place, support, w, bRange }) {
  const [inside, edge, outside] = [..."ieo"].map((code) => place.split(code).length - 1);
  const pressing = support.filter((i) => place[i] === "e").length;
  const touching = edge - pressing;
  const others = touching ? `${inside} inside and ${touching} only touching the edge` : `${inside} inside`;
  return [
    support.length
      ? `${counted(support.length, "support vector")}: ${outside} outside, ${pressing} on the edge.`
      : "No support vectors.",
    [
      inside + touching ? `The rest (${others}) do not pull on the line.` : "",
      w === 0 ? " The line is flat." : "",
      bRange ? ` Any b from ${bRange.map((b) => show(b)).join(" to ")} is as good.` : "",
    ].join(""),
  ];
}

function aboutMisfit(misses, minEpsilon) {
  return [
    "No line fits this hard tube.",
    `It needs ε of at least ${show(minEpsilon, 6)}. Around the line that comes closest, ${misses} points do not fit.`,
  ];
}
