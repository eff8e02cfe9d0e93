/** The points that no other point equals or exceeds in both coordinates, by ascending `x`. */
export function findParetoFrontier<Point extends { x: number; y: number }>(
  points: Point[],
): Point[] {
  const frontier: Point[] = [];
  for (const point of points.toSorted((a, b) => b.x - a.x || b.y - a.y)) {
    if (point.y > (frontier.at(-1)?.y ?? -Infinity)) frontier.push(point);
  }
  return frontier.reverse();
}
