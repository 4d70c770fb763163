// The scenes and ships of the output folder, and how they are measured and outlined.

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const scenes = data.scenes;
const UNDECIDED = "undecided";

for (const [index, scene] of scenes.entries()) {
  scene.index = index;
  scene.ships = scene.ships.map(row => {
    const ship = { scene, verdict: UNDECIDED };
    data.fields.forEach((name, column) => (ship[name] = row[column]));
    ship.hasBow = ship.bow_x_px !== null;
    return ship;
  });
}
const ships = scenes.flatMap(scene => scene.ships);

const pageStyle = getComputedStyle(document.documentElement);
const COLOURS = Object.fromEntries(
  [UNDECIDED, "keep", "flip", "reject", "accent"].map(name => [name, pageStyle.getPropertyValue(`--${name}`)]),
);

const grouped = number => number.toLocaleString("en");
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));

/** Degrees clockwise, as reviewed: from true north if `isTrue`, else from the top of the image. */
function headingOf(ship, isTrue) {
  return ((isTrue ? ship.true_heading_deg : ship.heading_deg) + (ship.verdict === "flip" ? 180 : 0)) % 360;
}

function lengthText(ship) {
  return ship.length_m === null ? `${ship.length_px.toFixed(0)} px` : `${ship.length_m.toFixed(ship.length_m < 20 ? 1 : 0)} m`;
}

/** Adds a hull's outline to the pen's path. A known bow is drawn pointed, so that the deck stays clear. */
function traceHull(pen, ship, x, y, scale, headingDeg) {
  const angle = (headingDeg * Math.PI) / 180, sin = Math.sin(angle), cos = Math.cos(angle);
  const half = (ship.length_px * scale) / 2, side = (ship.beam_px * scale) / 2;
  const shoulder = ship.hasBow ? half - Math.min(1.2 * side, half / 2) : half;
  pen.moveTo(x + half * sin, y - half * cos);
  for (const [along, across] of [[shoulder, side], [-half, side], [-half, -side], [shoulder, -side], [half, 0]]) {
    pen.lineTo(x + along * sin + across * cos, y - along * cos + across * sin);
  }
}

function hullHolds(ship, x, y, slackPx) {
  const angle = (ship.heading_deg * Math.PI) / 180, dx = x - ship.cx_px, dy = y - ship.cy_px;
  const along = dx * Math.sin(angle) - dy * Math.cos(angle), across = dx * Math.cos(angle) + dy * Math.sin(angle);
  return Math.abs(along) <= ship.length_px / 2 + slackPx && Math.abs(across) <= ship.beam_px / 2 + slackPx;
}
