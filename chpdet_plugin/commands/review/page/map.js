// One scene with its ships, to pan, zoom and pick from.

const MAX_SCALE = 16; // screen pixels per scene pixel
const DOT_PX = 6; // a hull that would be shorter on the screen is drawn as a dot
const CLICK_SLACK_PX = 5;

class SceneMap {
  constructor(tiles, redraw, onPick, onArea) {
    Object.assign(this, { tiles, redraw, onPick, onArea, ships: [], canvas: byId("map").querySelector("canvas") });
    const pointOf = event => [event.offsetX, event.offsetY];
    this.canvas.addEventListener("wheel", event => {
      event.preventDefault();
      this.zoom(2 ** (-event.deltaY / (event.deltaMode ? 10 : 300)), pointOf(event));
    }, { passive: false });
    this.canvas.ondblclick = event => this.zoom(2, pointOf(event));
    this.canvas.onpointerdown = event => {
      this.canvas.setPointerCapture(event.pointerId);
      this.drag = { from: pointOf(event), to: pointOf(event), selects: event.shiftKey, hasMoved: false };
    };
    this.canvas.onpointermove = event => this.drag && this.dragTo(pointOf(event));
    this.canvas.onpointerup = event => this.drag && this.drop(event);
    this.canvas.onpointercancel = () => (this.drag = null);
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }
  get fittingScale() { return Math.min(...this.size.map((px, axis) => px / this.scene.size[axis])); }

  toScene(point) { return point.map((px, axis) => this.centre[axis] + (px - this.size[axis] / 2) / this.scale); }

  open(scene) {
    this.scene = scene;
    byId("scene-name").textContent = byId("scene-name").title = scene.image;
    byId("scene-fault").textContent = scene.fault ?? "";
    this.fit();
  }

  fit() { this.lookAt(this.scene.size.map(px => px / 2), this.fittingScale); }

  lookAt(centre, scale) {
    this.centre = centre.map((px, axis) => clamp(px, 0, this.scene.size[axis]));
    this.scale = scale;
    this.redraw();
  }

  zoom(factor, point = this.size.map(px => px / 2)) {
    const fixed = this.toScene(point), scale = clamp(this.scale * factor, this.fittingScale / 2, MAX_SCALE);
    this.lookAt(fixed.map((px, axis) => px + ((this.centre[axis] - px) * this.scale) / scale), scale);
  }

  /** Brings a ship into sight at a size that shows it, or with `isClose` makes it fill the map. */
  reveal(ship, isClose) {
    if (ship.scene !== this.scene) this.open(ship.scene);
    const centre = [ship.cx_px, ship.cy_px], filling = Math.min((0.8 * Math.min(...this.size)) / ship.length_px, MAX_SCALE);
    const scale = isClose ? filling : clamp(this.scale, Math.min(48 / ship.length_px, filling), filling);
    const isInSight = centre.every((px, axis) => (2 * Math.abs(px - this.centre[axis]) + ship.length_px) * scale < this.size[axis]);
    if (scale !== this.scale || !isInSight) this.lookAt(centre, scale);
  }

  dragTo(point) {
    const { from, to, selects } = this.drag;
    this.drag.hasMoved ||= Math.hypot(point[0] - from[0], point[1] - from[1]) > CLICK_SLACK_PX;
    if (!this.drag.hasMoved) return;
    this.drag.to = point;
    this.lookAt(this.centre.map((px, axis) => px - (selects ? 0 : point[axis] - to[axis]) / this.scale), this.scale);
  }

  drop(event) {
    const { from, to, selects, hasMoved } = this.drag, [x, y] = this.toScene(from), [endX, endY] = this.toScene(to);
    const own = this.ships.filter(ship => ship.scene === this.scene);
    this.drag = null;
    if (!hasMoved) {
      const under = slackPx => own.filter(ship => hullHolds(ship, x, y, slackPx));
      const distance = ship => Math.hypot(ship.cx_px - x, ship.cy_px - y);
      const [ship] = (under(0).length ? under(0) : under(CLICK_SLACK_PX / this.scale)).sort((a, b) => distance(a) - distance(b));
      if (ship) this.onPick(ship, event);
    } else if (selects) {
      this.onArea(own.filter(ship => (ship.cx_px - x) * (ship.cx_px - endX) <= 0 && (ship.cy_px - y) * (ship.cy_px - endY) <= 0));
    }
    this.redraw();
  }

  draw(selected, hasOutlines) {
    const [width, height] = this.size, [left, top] = this.toScene([0, 0]), pen = this.canvas.getContext("2d");
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.tiles.paint(pen, this.scene, { left, top, scale: this.scale * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    for (const ship of hasOutlines ? this.ships : []) {
      if (ship.scene !== this.scene) continue;
      const x = (ship.cx_px - left) * this.scale, y = (ship.cy_px - top) * this.scale, length = ship.length_px * this.scale;
      if (x < -length || y < -length || x > width + length || y > height + length) continue;
      const isSelected = selected.has(ship), colour = COLOURS[isSelected ? "accent" : ship.verdict];
      if (length < DOT_PX) {
        const side = isSelected ? 5 : 3;
        Object.assign(pen, { fillStyle: colour }).fillRect(x - side / 2, y - side / 2, side, side);
        continue;
      }
      pen.beginPath();
      traceHull(pen, ship, x, y, this.scale, headingOf(ship, false));
      if (isSelected) Object.assign(pen, { strokeStyle: "#000", lineWidth: 5 }).stroke();
      Object.assign(pen, { strokeStyle: colour, lineWidth: isSelected ? 2.5 : length < 30 ? 1 : 1.5 }).stroke();
    }
    if (this.drag?.selects) {
      const { from, to } = this.drag;
      Object.assign(pen, { strokeStyle: COLOURS.accent, lineWidth: 1 }).strokeRect(...from, to[0] - from[0], to[1] - from[1]);
    }
    this.drawScaleBar();
  }

  drawScaleBar() {
    const unitsPerPx = (this.scene.gsd ?? 1) / this.scale, decade = 10 ** Math.floor(Math.log10(120 * unitsPerPx));
    const units = decade * ([5, 2].find(step => step * decade <= 120 * unitsPerPx) ?? 1);
    byId("scale-bar").textContent = `${grouped(units)} ${this.scene.gsd ? "m" : "px"}`;
    byId("scale-bar").style.width = `${units / unitsPerPx}px`;
  }
}
