const KEYS = ["view", "penalty", "lam", "s", "units", "epsilon", "C"];
const content = JSON.parse(byId("content").textContent);
byId("about").textContent = content.about;
const views = { balls: new BallView(content, changed), tube: new TubeView(content, changed) };
const shown = new Choice("views", () => {
  remark([]);
  showView();
  changed();
});

function showView() {
  for (const name of Object.keys(views)) byId(name).hidden = name !== shown.value;
  views[shown.value].draw();
}

function remark(sentences) {
  byId("notice").hidden = !sentences.length;
  byId("notice").textContent = sentences.length ? `About this link: ${sentences.join(" ")}` : "";
}

function changed() {
  link.save({ view: shown.value, ...views.balls.state(), ...views.tube.state() });
}

const link = new Link((state) => {
  const remarks = Object.values(views).flatMap((view) => view.restore(state));
  const onlyTube = (state.has("epsilon") || state.has("C")) && !["penalty", "lam", "s"].some((key) => state.has(key));
  remarks.push(shown.follow(state, "view", onlyTube ? "tube" : "balls"));
  for (const key of state.keys()) if (!KEYS.includes(key)) remarks.push(`“${key}” is none of ${KEYS.join(", ")}.`);
  remark(remarks.filter(Boolean));
  showView();
});

for (const [name, view] of Object.entries(views)) {
  const observer = new ResizeObserver(() => byId(name).hidden || view.draw());
  for (const svg of byId(name).querySelectorAll("svg[role=img]")) observer.observe(svg);
}
