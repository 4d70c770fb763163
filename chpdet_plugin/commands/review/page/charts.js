// The length histogram and the heading rose.

const LENGTH_BINS = 24, ROSE_PETALS = 24;

function addShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

/** Its axis is logarithmic, as dinghies and tankers share a harbour. A click on a bar calls `onRange(from, to)`. */
function drawHistogram(lengths, unit, onRange) {
  const chart = byId("histogram"), { width, height } = chart.viewBox.baseVal, floor = height - 16;
  chart.replaceChildren();
  byId("histogram-title").textContent = `Length, ${unit}`;
  addShape(chart, "path", { class: "rule", d: `M0 ${floor}H${width}` });
  if (!lengths.length) return;
  const low = Math.max(lengths.reduce((a, b) => Math.min(a, b)), 0.1) / 1.2, high = lengths.reduce((a, b) => Math.max(a, b), 0.1) * 1.2;
  const shareOf = length => Math.log(length / low) / Math.log(high / low);
  const edgeOf = bin => Number((low * (high / low) ** (bin / LENGTH_BINS)).toPrecision(3));
  const edges = Array.from({ length: LENGTH_BINS + 1 }, (_, bin) => edgeOf(bin)), counts = Array(LENGTH_BINS).fill(0);
  for (const length of lengths) counts[edges.findIndex(edge => edge > Math.max(length, 0.1)) - 1]++;
  const tallest = Math.max(...counts), binPx = width / LENGTH_BINS;
  counts.forEach((count, bin) => {
    if (!count) return;
    const tall = Math.max((count / tallest) * (floor - 14), 1.5);
    const bar = addShape(chart, "rect", { class: "mark", x: bin * binPx + 1, y: floor - tall, width: binPx - 2, height: tall, rx: 1 });
    addShape(bar, "title", {}, `${counted(count, "ship")} of ${edges[bin]} to ${edges[bin + 1]} ${unit}`);
    bar.onclick = () => onRange(edges[bin], edges[bin + 1]);
  });
  addShape(chart, "text", { x: (counts.indexOf(tallest) + 0.5) * binPx, y: 10 }, grouped(tallest));
  const steps = high / low > 20 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
  for (const tick of [1, 10, 100, 1000].flatMap(decade => steps.map(step => step * decade))) {
    if (shareOf(tick) > 0.02 && shareOf(tick) < 0.98) addShape(chart, "text", { x: shareOf(tick) * width, y: height - 3 }, tick);
  }
}

/** A petal's area, not its length, shows its count. */
function drawRose(headingsDeg, isTrue) {
  const chart = byId("rose"), radius = 50, stepDeg = 360 / ROSE_PETALS, counts = Array(ROSE_PETALS).fill(0);
  const pointAt = (degrees, reach) => [reach * Math.sin((degrees * Math.PI) / 180), -reach * Math.cos((degrees * Math.PI) / 180)];
  chart.replaceChildren();
  byId("rose-title").textContent = isTrue ? "True heading" : "Heading in the image";
  for (const r of [radius / 2, radius]) addShape(chart, "circle", { class: "rule", r });
  (isTrue ? ["N", "E", "S", "W"] : ["up", "", "", ""]).forEach((name, quarter) => {
    const [x, y] = pointAt(90 * quarter, radius + 8);
    addShape(chart, "text", { x, y: y + 3.5 }, name);
  });
  for (const heading of headingsDeg) counts[Math.round(heading / stepDeg) % ROSE_PETALS]++;
  counts.forEach((count, petal) => {
    if (!count) return;
    const reach = radius * Math.sqrt(count / Math.max(...counts));
    const [start, end] = [-0.45, 0.45].map(side => pointAt((petal + side) * stepDeg, reach));
    const shape = addShape(chart, "path", { class: "mark", d: `M0 0L${start}A${reach} ${reach} 0 0 1 ${end}Z` });
    addShape(shape, "title", {}, `${counted(count, "ship")} near ${petal * stepDeg}°`);
  });
}
