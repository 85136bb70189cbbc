// Shows the row behind the mark nearest to the pointer. Cells only ever become text nodes.
const map = document.querySelector("#map svg"), tip = document.getElementById("tip");
const marks = Object.entries(JSON.parse(document.getElementById("tips").textContent)).flatMap(
  ([name, layer]) => [...map.querySelectorAll(`[id="${name}"] use`)].map((use, index) => ({
    x: use.x.baseVal.value, y: use.y.baseVal.value, layer, index,
    lead: name.startsWith("cluster") ? 0 : 4,  // marked rows win over the dots beneath them
  })));

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function show(event) {
  const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM().inverse());
  const distance = (mark) => Math.hypot(mark.x - at.x, mark.y - at.y) - mark.lead;
  const mark = marks.reduce((best, other) => distance(other) < distance(best) ? other : best);
  if ((tip.hidden = distance(mark) > 14)) return;
  const { layer, index } = mark, cells = element("dl", "");
  layer.names.forEach((name, j) => cells.append(element("dt", name), element("dd", layer.rows[index][j])));
  tip.replaceChildren(element("strong", layer.titles[index]), cells);
  if (layer.pictures.length) {
    cells.before(Object.assign(new Image(), { src: layer.pictures[index], className: "picture" }));
  }
  const right = event.clientX + 16, left = event.clientX - 16 - tip.offsetWidth;
  tip.style.left = `${right + tip.offsetWidth < innerWidth ? right : Math.max(4, left)}px`;
  tip.style.top = `${Math.max(4, Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4))}px`;
}

map.addEventListener("pointermove", show);
map.addEventListener("pointerdown", show);
map.addEventListener("mouseleave", () => { tip.hidden = true; });
addEventListener("scroll", () => { tip.hidden = true; });

document.getElementById("filter")?.addEventListener("input", (event) => {
  const query = event.target.value.toLowerCase();
  for (const card of document.querySelectorAll(".card")) {
    const text = `${card.children[0].textContent} ${card.children[1].textContent}`;
    card.hidden = !text.toLowerCase().includes(query);
  }
});

// In a notebook's iframe, a link to a fragment would resolve against the notebook's address.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    if (window.parent === window) return;
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}
