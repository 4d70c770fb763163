// Joins the parts: what is shown, what is selected, and what each control and key does.

const SORT_KEYS = {
  doubt: ship => ship.score * (ship.bow_score ?? 1), // the chance that it is a ship and points that way
  bow: ship => ship.bow_score ?? 2,
  weakest: ship => ship.score,
  surest: ship => -ship.score,
  longest: ship => -lengthOf(ship),
  shortest: ship => lengthOf(ship),
  place: ship => ship.scene.index + ship.cy_px / ship.scene.size[1],
};

const verdicts = new Verdicts();
const tiles = new Tiles(redraw, () => notify("The pictures are missing. Keep the folder review_files beside this page."));
const gallery = new Gallery(tiles, pickInGallery, judgeOne, zoomToCurrent);
const map = new SceneMap(tiles, redraw, pickOnMap, inArea => select(inArea, inArea[0], false));

let sorted = []; // the ships of the chosen scenes
let shown = []; // those that pass the other filters too
let belowThreshold = []; // the undecided ones that only the threshold hides
let selected = new Set(), current = null, anchor = null; // a run that is selected with Shift starts at the anchor
let unit = "m", hasOutlines = true, isRedrawDue = false, noticeTimer = null;

function lengthOf(ship) {
  return unit === "m" ? ship.length_m : ship.length_px;
}

function redraw() {
  if (isRedrawDue) return;
  isRedrawDue = true;
  requestAnimationFrame(() => {
    isRedrawDue = false;
    gallery.draw(selected, hasOutlines);
    map.draw(selected, hasOutlines);
  });
}

// What is shown

function sortShips() {
  const scene = scenes[byId("scene").value], chosen = scene?.ships ?? ships, key = SORT_KEYS[byId("sort").value];
  const fittingUnit = chosen.every(ship => ship.length_m !== null) ? "m" : "px";
  if (fittingUnit !== unit) byId("shortest").value = byId("longest").value = "";
  unit = byId("unit").textContent = fittingUnit;
  sorted = [...chosen].sort((a, b) => key(a) - key(b));
  if (scene && scene !== map.scene) map.open(scene);
}

function filterShips() {
  const verdict = byId("verdict").value, threshold = Number(byId("threshold").value);
  const shortest = Number(byId("shortest").value), longest = Number(byId("longest").value) || Infinity;
  const fitting = sorted.filter(ship => lengthOf(ship) >= shortest && lengthOf(ship) <= longest);
  const above = fitting.filter(ship => ship.score >= threshold);
  belowThreshold = fitting.filter(ship => ship.score < threshold && ship.verdict === UNDECIDED);
  shown = map.ships = above.filter(ship => !verdict || ship.verdict === verdict);
  gallery.show(shown);
  selected = new Set(shown.filter(ship => selected.has(ship))); // a hidden ship must never be judged
  if (!selected.size || !shown.includes(current)) current = anchor = null;

  const standing = above.filter(ship => ship.verdict !== "reject");
  byId("above").textContent = `${threshold.toFixed(2)}: ${counted(standing.length, "ship")}`;
  byId("reject-below").textContent = `Reject ${grouped(belowThreshold.length)} below`;
  byId("reject-below").disabled = !belowThreshold.length;
  const charted = verdict ? shown : standing, isTrue = sorted.every(ship => ship.true_heading_deg !== null);
  drawHistogram(charted.map(lengthOf), unit, (from, to) => {
    [byId("shortest").value, byId("longest").value] = [from, to];
    restart();
  });
  drawRose(charted.filter(ship => ship.hasBow).map(ship => headingOf(ship, isTrue)), isTrue);
  showTally();
  showSelection();
}

/** After the filters change, the review starts again from the top. */
function restart() {
  filterShips();
  gallery.element.scrollTop = 0;
  selected = new Set(shown.slice(0, 1));
  current = anchor = shown[0];
  showSelection();
}

function showTally() {
  const counts = { keep: 0, flip: 0, reject: 0, [UNDECIDED]: 0 }, unapplied = verdicts.unapplied().length;
  for (const ship of ships) counts[ship.verdict]++;
  byId("count").textContent = counted(ships.length - counts.reject, "ship");
  byId("verdict-counts").textContent = Object.entries(counts).map(([name, count]) => `${grouped(count)} ${VERDICT_NAMES[name] ?? name}`).join(" · ");
  for (const part of byId("progress").children) part.style.width = `${(100 * counts[part.className]) / (ships.length || 1)}%`;
  byId("pending").textContent = unapplied ? `${grouped(unapplied)} not yet applied` : "";
  byId("undo").disabled = !verdicts.done.length;
  byId("redo").disabled = !verdicts.undone.length;
  if (!verdicts.isStored) notify("This browser will not keep your verdicts. Save them before you close or reload the page.");
}

function showSelection() {
  byId("shown").textContent = `${grouped(shown.length)} shown, ${grouped(selected.size)} selected`;
  for (const button of byId("actions").children) button.disabled = !selected.size;
  const place = current && (current.lon === null ? `x ${current.cx_px.toFixed(0)}, y ${current.cy_px.toFixed(0)}` : `lat ${current.lat.toFixed(5)}, lon ${current.lon.toFixed(5)}`);
  const facts = current ? [current.label, lengthText(current), place, current.at_edge && "cut by the edge", current.id] : [];
  byId("details").textContent = facts.filter(Boolean).join(" · ");
  redraw();
}

function notify(message) {
  Object.assign(byId("notice"), { textContent: message, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").hidden = true), 15000);
}

// What is selected

function select(chosen, newCurrent, movesMap = true) {
  selected = new Set(chosen);
  current = newCurrent;
  if (selected.size <= 1 || !selected.has(anchor)) anchor = current;
  if (current) gallery.scrollTo(current);
  if (current && movesMap) map.reveal(current, false);
  showSelection();
}

function withOrWithout(ship) {
  return selected.has(ship) ? [...selected].filter(other => other !== ship) : [...selected, ship];
}

function pickInGallery(ship, { shiftKey, ctrlKey, metaKey }) {
  const ends = [shown.indexOf(anchor ?? ship), shown.indexOf(ship)];
  select(shiftKey ? shown.slice(Math.min(...ends), Math.max(...ends) + 1) : ctrlKey || metaKey ? withOrWithout(ship) : [ship], ship);
}

function pickOnMap(ship, { shiftKey, ctrlKey, metaKey }) {
  select(shiftKey || ctrlKey || metaKey ? withOrWithout(ship) : [ship], ship, false);
}

function step(places, { shiftKey }) {
  if (shown.length) pickInGallery(shown[current ? clamp(shown.indexOf(current) + places, 0, shown.length - 1) : 0], { shiftKey });
}

function selectAll() {
  selected = new Set(shown);
  current ??= shown[0];
  showSelection();
}

function zoomToCurrent() {
  if (current) map.reveal(current, true);
}

function stepScene(places) {
  const from = byId("scene").value === "" && scenes.length > 1 ? map.scene.index - Math.max(places, 0) : map.scene.index;
  byId("scene").value = (from + places + scenes.length) % scenes.length;
  sortShips();
  restart();
}

// Verdicts

function verdictAfter(ship, pressed, keepsTheRest) {
  if (pressed === "flip") return !ship.hasBow ? ship.verdict : ship.verdict === "flip" ? "keep" : "flip";
  // A flipped ship looks right, and so invites a keep.
  const stays = pressed === "keep" && (ship.verdict === "flip" || (keepsTheRest && ship.verdict === "reject"));
  return stays ? ship.verdict : pressed;
}

function judge(targets, pressed) {
  const keepsTheRest = targets.some(ship => ship.verdict === UNDECIDED);
  const overturned = targets.filter(ship => ![UNDECIDED, verdictAfter(ship, pressed, keepsTheRest)].includes(ship.verdict));
  verdicts.give(targets, ship => verdictAfter(ship, pressed, keepsTheRest));
  if (targets.length > 1 && overturned.length) notify(`That replaced ${counted(overturned.length, "earlier verdict")}. Z undoes it.`);
  filterShips();
}

function judgeOne(ship, verdict) {
  const targets = selected.has(ship) ? [...selected] : [ship];
  judge(targets, verdict);
  const stillShown = new Set(shown);
  if (stillShown.has(ship)) select(targets.filter(target => stillShown.has(target)), ship);
}

function judgeSelection(verdict) {
  if (!selected.size) return;
  const next = shown[shown.findLastIndex(ship => selected.has(ship)) + 1];
  judge([...selected], verdict);
  if (next) select([next], next);
}

function retrace(changed) {
  filterShips();
  const wanted = new Set(changed), visible = shown.filter(ship => wanted.has(ship));
  if (visible.length) select(visible, visible[0]);
}

function save() {
  const address = URL.createObjectURL(new Blob([verdicts.saveAsCsv()], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href: address, download: "verdicts.csv" }).click();
  const folder = decodeURIComponent(location.pathname).replace(/\/[^/]*$/, "").replace(/^\/(?=\w:)/, "");
  notify(`Saved. To update the tables, run this with the newest such download:\nchpdet review "${folder}" --apply ~/Downloads/verdicts.csv`);
}

// Controls

const ACTIONS = {
  undo: () => retrace(verdicts.undo()),
  redo: () => retrace(verdicts.redo()),
  save,
  "show-help": () => byId("help").showModal(),
  "select-all": selectAll,
  "reject-below": () => judge(belowThreshold, "reject"),
  "previous-scene": () => stepScene(-1),
  "next-scene": () => stepScene(1),
  "zoom-in": () => map.zoom(2),
  "zoom-out": () => map.zoom(0.5),
  "zoom-fit": () => map.fit(),
};
const KEYS = {
  k: () => judgeSelection("keep"),
  f: () => judgeSelection("flip"),
  x: () => judgeSelection("reject"),
  delete: () => judgeSelection("reject"),
  c: () => judgeSelection(UNDECIDED),
  z: event => (event.shiftKey ? ACTIONS.redo() : ACTIONS.undo()),
  y: ACTIONS.redo,
  a: selectAll,
  s: save,
  o: () => { hasOutlines = !hasOutlines; redraw(); },
  arrowleft: event => step(-1, event),
  arrowright: event => step(1, event),
  arrowup: event => step(-gallery.columns, event),
  arrowdown: event => step(gallery.columns, event),
  pageup: event => step(-3 * gallery.columns, event),
  pagedown: event => step(3 * gallery.columns, event),
  home: event => step(-Infinity, event),
  end: event => step(Infinity, event),
  escape: () => { byId("notice").hidden = true; select([], null); },
  enter: zoomToCurrent,
  0: ACTIONS["zoom-fit"],
  "+": ACTIONS["zoom-in"],
  "-": ACTIONS["zoom-out"],
  "[": ACTIONS["previous-scene"],
  "]": ACTIONS["next-scene"],
  "?": ACTIONS["show-help"],
};

for (const [id, action] of Object.entries(ACTIONS)) byId(id).onclick = action;
for (const button of byId("actions").children) button.onclick = () => judgeSelection(button.dataset.verdict);
byId("filters").onsubmit = event => event.preventDefault();
for (const id of ["shortest", "longest", "threshold"]) byId(id).oninput = restart;
for (const id of ["scene", "verdict", "sort"]) byId(id).onchange = () => { sortShips(); restart(); };
byId("chip-size").oninput = () => {
  gallery.layOut();
  if (current) gallery.scrollTo(current);
  redraw();
};
gallery.element.onscroll = redraw;
new ResizeObserver(() => { gallery.layOut(); redraw(); }).observe(document.querySelector("main"));

// After the mouse has set a control, the keys go back to the gallery. Someone who tabs to one keeps them.
let isUsingMouse = false;
addEventListener("pointerdown", () => (isUsingMouse = true));
for (const type of ["change", "click"]) {
  addEventListener(type, ({ target }) => {
    const isSet = target.matches(type === "change" ? "select, [type=range]" : "button");
    if (isUsingMouse && isSet) gallery.element.focus({ preventScroll: true });
  });
}
addEventListener("keydown", event => {
  const key = event.key.toLowerCase(), isCommand = event.ctrlKey || event.metaKey;
  if (key === "tab") isUsingMouse = false;
  if (["enter", "escape"].includes(key) && event.target.matches("input")) return gallery.element.focus();
  const controlNeedsIt = key.length > 1 ? event.target.matches("input, select") || (key === "enter" && event.target.matches("button")) : event.target.matches("[type=number]");
  if (byId("help").open || controlNeedsIt || event.altKey || !Object.hasOwn(KEYS, key) || (isCommand && !"zyas".includes(key))) return;
  event.preventDefault();
  KEYS[key](event);
});
addEventListener("storage", ({ key }) => { // the same page in another tab
  if (key !== data.storageKey) return;
  verdicts.load();
  filterShips();
});

byId("folder").textContent = data.name;
document.title = `${data.name} · CHPDet review`;
for (const scene of scenes) byId("scene").add(new Option(`${scene.image} (${grouped(scene.ships.length)})`, scene.index));
byId("previous-scene").disabled = byId("next-scene").disabled = scenes.length < 2;
byId("threshold").value = byId("threshold").min = Math.floor(100 * ships.reduce((low, ship) => Math.min(low, ship.score), 1)) / 100;
verdicts.store();
sortShips();
map.open(sorted[0]?.scene ?? scenes[0]);
restart();
gallery.element.focus();
