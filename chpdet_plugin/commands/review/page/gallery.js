// The grid of chips. Only the cards in sight exist, so its cost does not grow with the number of ships.

const GAP_PX = 10, EDGE_PX = 16, CAPTION_PX = 45, CHIP_ASPECT = 1.35;
const MAX_ENLARGEMENT = 3.5; // on the smallest card; a tiny boat is easier to judge by its surroundings
const VERDICT_NAMES = { keep: "kept", flip: "flipped", reject: "rejected" };

class Gallery {
  constructor(tiles, onPick, onVerdict, onOpen) {
    Object.assign(this, { tiles, ships: [], cards: new Map(), upright: document.createElement("canvas") });
    this.element = byId("gallery");
    this.element.onclick = event => {
      const ship = event.target.closest(".card")?.ship, verdict = event.target.closest("button")?.dataset.verdict;
      if (ship) verdict ? onVerdict(ship, verdict) : onPick(ship, event);
    };
    this.element.ondblclick = event => event.target.closest(".card") && !event.target.closest("button") && onOpen();
    this.layOut();
  }

  layOut() {
    const room = this.element.clientWidth - 2 * EDGE_PX + GAP_PX;
    this.columns = Math.max(Math.floor(room / (Number(byId("chip-size").value) + GAP_PX)), 1);
    this.width = Math.floor(room / this.columns) - GAP_PX;
    this.chipHeight = Math.round(this.width * CHIP_ASPECT);
    this.rowPx = this.chipHeight + CAPTION_PX + GAP_PX;
    this.show(this.ships);
  }

  show(shownShips) {
    this.ships = shownShips;
    byId("cards").style.height = `${Math.ceil(shownShips.length / this.columns) * this.rowPx + EDGE_PX}px`;
    byId("no-ships").hidden = shownShips.length > 0;
  }

  scrollTo(ship) {
    const top = Math.floor(this.ships.indexOf(ship) / this.columns) * this.rowPx;
    const lowest = top + this.rowPx + EDGE_PX - this.element.clientHeight;
    this.element.scrollTop = clamp(this.element.scrollTop, Math.min(lowest, top), top);
  }

  draw(selected, hasOutlines) {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(Math.floor(scrollTop / this.rowPx) - 1, 0) * this.columns;
    const inSight = this.ships.slice(first, Math.ceil((scrollTop + clientHeight) / this.rowPx) * this.columns);
    for (const [ship, card] of this.cards) {
      if (!inSight.includes(ship)) {
        card.remove();
        this.cards.delete(ship);
      }
    }
    inSight.forEach((ship, offset) => {
      const card = this.cards.get(ship) ?? this.addCard(ship), index = first + offset;
      card.style.left = `${EDGE_PX + (index % this.columns) * (this.width + GAP_PX)}px`;
      card.style.top = `${EDGE_PX + Math.floor(index / this.columns) * this.rowPx}px`;
      card.setAttribute("aria-selected", selected.has(ship));
      card.setAttribute("aria-posinset", index + 1);
      const look = [ship.verdict, hasOutlines, this.width].join();
      if (card.look !== look) {
        this.caption(card, ship);
        card.look = this.paintChip(card.querySelector("canvas"), ship, hasOutlines) ? look : null;
      }
    });
  }

  addCard(ship) {
    const card = Object.assign(byId("card").content.firstElementChild.cloneNode(true), { ship, id: ship.id });
    card.title = `${ship.label} in ${ship.scene.image}`;
    card.querySelector("button.flip").disabled = !ship.hasBow;
    this.cards.set(ship, card);
    return byId("cards").appendChild(card);
  }

  caption(card, ship) {
    const hasBowScore = ship.bow_score !== null && ship.verdict !== "flip";
    const texts = {
      badge: VERDICT_NAMES[ship.verdict] ?? "",
      length: lengthText(ship),
      heading: `${Math.round(headingOf(ship, ship.true_heading_deg !== null)) % 360}°`,
      score: `score ${ship.score.toFixed(2).replace(/^0/, "")}`,
      bow: hasBowScore ? `bow ${ship.bow_score.toFixed(2).replace(/^0/, "")}` : ship.hasBow ? "" : "no bow",
    };
    for (const [name, text] of Object.entries(texts)) card.querySelector(`.${name}`).textContent = text;
    card.className = `card ${ship.verdict}`;
    card.style.width = `${this.width}px`;
    card.style.height = `${this.rowPx - GAP_PX}px`;
  }

  /** The tiles are joined upright first, since turning each would show their seams. */
  paintChip(canvas, ship, hasOutline) {
    const width = (canvas.width = Math.round(this.width * devicePixelRatio));
    const height = (canvas.height = Math.round(this.chipHeight * devicePixelRatio));
    const margin = 0.2 * ship.length_px + 14;
    const scale = Math.min(height / (ship.length_px + margin), width / (ship.beam_px + margin), (MAX_ENLARGEMENT * width) / byId("chip-size").min);
    const side = (this.upright.width = this.upright.height = Math.ceil(Math.hypot(width, height)));
    const view = { left: ship.cx_px - side / 2 / scale, top: ship.cy_px - side / 2 / scale, scale };
    const isComplete = this.tiles.paint(this.upright.getContext("2d"), ship.scene, view);
    const pen = canvas.getContext("2d");
    pen.translate(width / 2, height / 2);
    pen.rotate((-headingOf(ship, false) * Math.PI) / 180);
    pen.drawImage(this.upright, -side / 2, -side / 2);
    pen.resetTransform();
    if (hasOutline) { // only its corners: an arrow would make any hull look bow up
      const reach = Math.min(8 * devicePixelRatio, (ship.beam_px * scale) / 3);
      for (const [right, down] of [[-1, -1], [1, -1], [1, 1], [-1, 1]]) {
        const x = (width + right * ship.beam_px * scale) / 2, y = (height + down * ship.length_px * scale) / 2;
        pen.moveTo(x - right * reach, y);
        pen.lineTo(x, y);
        pen.lineTo(x, y - down * reach);
      }
      Object.assign(pen, { strokeStyle: COLOURS[ship.verdict], lineWidth: 1.5 * devicePixelRatio }).stroke();
    }
    return isComplete;
  }
}
