// Plotly lets labels overlap, so a free place is found here for each. Lengths are in pixels.

const DISTANCES = [16, 28, 46, 70, 100, 136, 178, 226, 280, 340];
const DIRECTIONS = 24;
const NEARBY = 12;
// These costs are on the scale of a label's distance from its point.
const OVER_INTERVAL = 45;
const BESIDE_ANOTHER = 40;
const CROSSING = 70;
const HIDING = 10000;

function overlap(a, b, margin = 0) {
  const gap = Math.max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom);
  return gap < margin;
}

function boxAround(point) {
  const { x, y, radius } = point;
  return { point, left: x - radius, right: x + radius, top: y - radius, bottom: y + radius };
}

function linesCross([a, b], [c, d]) {
  const side = (p, q, r) => Math.sign((q.x - p.x) * (r.y - p.y) - (q.y - p.y) * (r.x - p.x));
  return side(a, b, c) * side(a, b, d) < 0 && side(c, d, a) * side(c, d, b) < 0;
}

/** Tell whether a line runs through a box, in which case it crosses a diagonal. */
function runsThrough(line, { left, right, top, bottom }) {
  const [a, b] = line;
  if (Math.max(a.x, b.x) < left || Math.min(a.x, b.x) > right) return false;
  if (Math.max(a.y, b.y) < top || Math.min(a.y, b.y) > bottom) return false;
  const diagonal = (from, to) => [
    { x: left, y: from },
    { x: right, y: to },
  ];
  return linesCross(line, diagonal(top, bottom)) || linesCross(line, diagonal(bottom, top));
}

/** List the places for a label around its point, each with the line that leads to it. */
function* placesAround(point, { width, height }) {
  for (const distance of DISTANCES) {
    for (let step = 0; step < DIRECTIONS; step++) {
      // No line is quite level or upright, since it would then look like an interval.
      const angle = (2 * Math.PI * (step + 0.5)) / DIRECTIONS;
      const [across, down] = [Math.cos(angle), -Math.sin(angle)];
      const end = { x: point.x + distance * across, y: point.y + distance * down };
      // The label lies beyond the end of the line.
      const left = end.x - (width * (1 - Math.sign(Math.round(across * 2)))) / 2;
      const top = end.y - (height * (1 - Math.sign(Math.round(down * 1.2)))) / 2;
      const box = { left, right: left + width, top, bottom: top + height };
      yield { box, line: [point, end], distance };
    }
  }
}

/** Add up what is wrong with a place. Counting may stop once the cost is past `limit`. */
function costOf({ box, line, distance }, { area, solid, intervals, placed }, limit) {
  const isInside =
    box.left >= area.left &&
    box.right <= area.right &&
    box.top >= area.top &&
    box.bottom <= area.bottom;
  let cost = distance + (isInside ? 0 : 10 * HIDING);
  for (const other of solid) {
    if (cost >= limit) return cost;
    cost += HIDING * overlap(box, other);
    if (other.point === line[0]) continue;
    // A label beside another row's point, or led through it, would seem to be that row's.
    cost += BESIDE_ANOTHER * overlap(box, other, NEARBY) + CROSSING * runsThrough(line, other);
  }
  for (const other of intervals) cost += OVER_INTERVAL * overlap(box, other);
  for (const other of placed) {
    if (cost >= limit) return cost;
    const hides =
      overlap(box, other.box) || runsThrough(line, other.box) || runsThrough(other.line, box);
    cost += HIDING * hides + CROSSING * linesCross(line, other.line);
  }
  return cost;
}

/**
 * Place a label of each size near its point, within `area` and off the boxes that are `taken`.
 *
 * Return the places, and whether every label is clear of the others and of the points.
 */
function placeLabels(points, sizes, { area, taken, intervals }) {
  const solid = [...taken, ...points.map(boxAround)];
  const places = [];
  // Later rounds move each label again, now that it is known where the others went.
  for (let round = 0; round < 3; round++) {
    points.forEach((point, at) => {
      const around = { area, solid, intervals, placed: places.filter((_, other) => other !== at) };
      let best = { cost: Infinity };
      for (const place of placesAround(point, sizes[at])) {
        if (place.distance >= best.cost) break;
        const cost = costOf(place, around, best.cost);
        if (cost < best.cost) best = { ...place, cost };
      }
      places[at] = best;
    });
  }
  return { places, areClear: places.every(({ cost }) => cost < HIDING) };
}
