// Each ship's verdict: its history, its copy in the browser's storage, and the CSV that `--apply` takes.

const appliedTo = ship => data.applied[ship.id] ?? UNDECIDED;

class Verdicts {
  constructor() {
    this.undone = [];
    this.done = [];
    this.isStored = true;
    this.load();
  }

  /**
   * An entry is a ship's verdict, the applied one that it was to replace, and those saved since, which may have been
   * applied meanwhile. Any other applied verdict is someone's later word, and wins.
   */
  load() {
    try {
      this.stored = JSON.parse(localStorage.getItem(data.storageKey)) ?? {};
    } catch {
      this.stored = {};
    }
    for (const ship of ships) {
      const [verdict, ...replaceable] = this.stored[ship.id] ?? [];
      const isPending = replaceable.includes(appliedTo(ship)) && !(verdict === appliedTo(ship) && verdict !== replaceable[0]);
      ship.verdict = isPending ? verdict : appliedTo(ship);
      ship.saved = isPending ? replaceable.slice(1) : [];
    }
  }

  /** `verdictFor(ship)` gives each one's new verdict. It is one step to undo. */
  give(targets, verdictFor) {
    const step = targets.map(ship => [ship, verdictFor(ship)]).filter(([ship, verdict]) => verdict !== ship.verdict);
    if (step.length) {
      this.done.push(this.carryOut(step));
      this.undone = [];
    }
  }

  /** Both return the ships that changed. */
  undo() { return this.move(this.done, this.undone); }
  redo() { return this.move(this.undone, this.done); }

  move(from, to) {
    const step = from.pop() ?? [];
    if (step.length) to.push(this.carryOut(step));
    return step.map(([ship]) => ship);
  }

  /** Returns the step that reverses it. */
  carryOut(step) {
    const reverse = step.map(([ship]) => [ship, ship.verdict]);
    for (const [ship, verdict] of step) ship.verdict = verdict;
    this.store();
    return reverse;
  }

  /** Those on ships that this page lacks stay, in case the earlier search is repeated. */
  store() {
    for (const ship of ships) {
      if (this.isToSave(ship)) this.stored[ship.id] = [ship.verdict, appliedTo(ship), ...ship.saved];
      else delete this.stored[ship.id];
    }
    try {
      localStorage.setItem(data.storageKey, JSON.stringify(this.stored));
    } catch {
      this.isStored = false;
    }
  }

  unapplied() {
    return ships.filter(ship => ship.verdict !== appliedTo(ship));
  }

  isToSave(ship) {
    return ship.verdict !== appliedTo(ship) || ship.saved.length > 0;
  }

  /** Only what was changed here, so that an old copy of the page undoes no one's later verdicts. */
  saveAsCsv() {
    const changed = ships.filter(ship => this.isToSave(ship));
    for (const ship of changed) ship.saved = [...new Set([...ship.saved, ship.verdict])];
    this.store();
    return ["id,verdict", ...changed.map(ship => `${ship.id},${ship.verdict === UNDECIDED ? "clear" : ship.verdict}`), ""].join("\r\n");
  }
}
