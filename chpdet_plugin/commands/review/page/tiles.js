// Paints any part of a scene from its pyramid of pictures, which are loaded as they are needed.

const MAX_TILES_HELD = 800;

class Tiles {
  constructor(onLoad, onMissing) {
    Object.assign(this, { onLoad, onMissing });
    this.held = new Map(); // by address, the least recently used first
  }

  /**
   * `view` is the scene's point at the canvas's top left, and canvas pixels per scene pixel.
   * Returns false if sharper pictures are on their way.
   */
  paint(pen, scene, view) {
    if (!scene.pictures) return true;
    const level = clamp(Math.floor(-Math.log2(view.scale)), 0, scene.levels - 1), span = data.tilePx * 2 ** level;
    const reach = (start, canvasPx, scenePx) => [
      Math.max(Math.floor(start / span), 0),
      Math.ceil(Math.min(start + canvasPx / view.scale, scenePx) / span),
    ];
    const [firstColumn, endColumn] = reach(view.left, pen.canvas.width, scene.size[0]);
    const [firstRow, endRow] = reach(view.top, pen.canvas.height, scene.size[1]);
    let isComplete = true;
    for (let row = firstRow; row < endRow; row++) {
      for (let column = firstColumn; column < endColumn; column++) {
        isComplete = this.paintTile(pen, scene, view, level, column * span, row * span) && isComplete;
      }
    }
    return isComplete;
  }

  /** A coarser tile stands in for one that is still loading, or that was left out as far from any ship. */
  paintTile(pen, scene, view, wantedLevel, left, top) {
    const wantedSpan = data.tilePx * 2 ** wantedLevel;
    const right = Math.min(left + wantedSpan, scene.size[0]), bottom = Math.min(top + wantedSpan, scene.size[1]);
    const [x0, x1] = [left, right].map(x => Math.round((x - view.left) * view.scale)); // whole pixels leave no seam
    const [y0, y1] = [top, bottom].map(y => Math.round((y - view.top) * view.scale));
    let isLoading = false;
    for (let level = wantedLevel; level < scene.levels; level++) {
      const step = 2 ** level, span = data.tilePx * step;
      const address = `${scene.pictures}/${level}-${Math.floor(left / span)}-${Math.floor(top / span)}${data.tileSuffix}`;
      const image = isLoading ? this.held.get(address) : this.request(address);
      if (image?.complete && image.naturalWidth) {
        const source = [left % span, top % span, right - left, bottom - top].map(px => px / step);
        pen.drawImage(image, ...source, x0, y0, x1 - x0, y1 - y0);
        break;
      }
      isLoading ||= !image.complete;
      if (!isLoading && level === scene.levels - 1) this.onMissing();
    }
    return !isLoading;
  }

  request(address) {
    const image = this.held.get(address) ?? Object.assign(new Image(), { onload: this.onLoad, onerror: this.onLoad, src: address });
    this.held.delete(address);
    this.held.set(address, image);
    if (this.held.size > MAX_TILES_HELD) this.held.delete(this.held.keys().next().value);
    return image;
  }
}
