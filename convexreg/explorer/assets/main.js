const content = JSON.parse(byId("content").textContent);
byId("about").textContent = content.about;
const views = { balls: new BallView(content), tube: new TubeView(content) };

byId("views").addEventListener("change", ({ target }) => {
  for (const name of Object.keys(views)) byId(name).hidden = name !== target.value;
  views[target.value].draw();
});

for (const [name, view] of Object.entries(views)) {
  const observer = new ResizeObserver(() => byId(name).hidden || view.draw());
  for (const svg of byId(name).querySelectorAll("svg[role=img]")) observer.observe(svg);
}
