//! From rings and lines to edges. On the globe an edge takes the short way, across the date line if need be.

use super::edges::Edge;
use super::outline::Path;
use crate::space::{LARGEST, Point, Space};

/// A point, and how many turns round the globe it lies from where it is written.
type Lifted = (Point, f64);

fn placed(([x, y], turns): Lifted, shift: f64) -> Point {
    [x + 360.0 * (turns + shift), y]
}

fn lifted(path: &[Point], space: Space) -> Result<Vec<Lifted>, String> {
    let limits = if space == Space::Globe { [360.0, 90.0 + 1e-9] } else { [LARGEST; 2] };
    if let Some(&point) = path.iter().find(|[x, y]| !(x.abs() <= limits[0] && y.abs() <= limits[1])) {
        return Err(space.misfit(point).detail);
    }
    let mut points = Vec::<Lifted>::with_capacity(path.len());
    for &point in path {
        let (last, turns) = points.last().copied().unwrap_or((point, 0.0));
        // An edge from -180 right to 180 is the side of a map, as round Antarctica, and no crossing.
        let step = (point[0] - last[0]).abs();
        let crosses = space == Space::Globe && step > 180.0 && (step - 360.0).abs() > 1e-6;
        if points.is_empty() || point != last {
            points.push((point, if crosses { turns + ((last[0] - point[0]) / 360.0).round() } else { turns }));
        }
    }
    if points.iter().any(|(_, turns)| turns.abs() > 2.0) { Err("it winds round the globe".into()) } else { Ok(points) }
}

/// A copy of the path for each turn at which some of it is on the map.
fn add_copies(path: &[Lifted], space: Space, edges: &mut Vec<Edge>) {
    let shifts: &[f64] = if space == Space::Globe { &[0.0, -1.0, 1.0, -2.0, 2.0, -3.0, 3.0] } else { &[0.0] };
    for &shift in shifts {
        let xs = || path.iter().map(|&point| placed(point, shift)[0]);
        if shift == 0.0 || xs().any(|x| x > -180.0 + 1e-9) && xs().any(|x| x < 180.0 - 1e-9) {
            edges.extend(path.windows(2).map(|ends| [placed(ends[0], shift), placed(ends[1], shift)]));
        }
    }
}

/// The edges, and the middle of what they draw, which may be a turn off the map.
pub struct Drawing {
    pub edges: Vec<Edge>,
    pub centre: Point,
}

/// A weighted mean of points, from the first, which keeps it accurate and on one side of the date line.
struct Balance {
    space: Space,
    origin: Option<Point>,
    moments: Point,
    weight: f64,
}

impl Balance {
    fn add(&mut self, point: Point, weight: f64) {
        let origin = *self.origin.get_or_insert(point);
        let across = point[0] - origin[0];
        let across = if self.space == Space::Globe { across - 360.0 * (across / 360.0).round() } else { across };
        self.moments = [self.moments[0] + across * weight, self.moments[1] + (point[1] - origin[1]) * weight];
        self.weight += weight;
    }

    fn centre(&self) -> Point {
        let origin = self.origin.unwrap_or_default();
        std::array::from_fn(|axis| {
            origin[axis] + Some(self.moments[axis] / self.weight).filter(|mean| mean.is_finite()).unwrap_or(0.0)
        })
    }
}

pub fn of_lines(lines: &[Path], space: Space) -> Result<Drawing, String> {
    let mut edges = Vec::new();
    for line in lines {
        add_copies(&lifted(line, space)?, space, &mut edges);
    }
    let centre = edges.first().ok_or("a line needs two different points")?[0];
    Ok(Drawing { edges, centre })
}

/// Twice the area, which is positive if the ring runs anticlockwise, and its centroid.
fn area(ring: &[Lifted]) -> (f64, Point) {
    let origin = placed(ring[0], 0.0);
    let relative = |point: Lifted| [placed(point, 0.0)[0] - origin[0], point.0[1] - origin[1]];
    let (area, moments) = ring.windows(2).fold((0.0, [0.0; 2]), |(area, [x, y]), ends| {
        let ([ax, ay], [bx, by]) = (relative(ends[0]), relative(ends[1]));
        let cross = ax * by - ay * bx;
        (area + cross, [x + (ax + bx) * cross, y + (ay + by) * cross])
    });
    (area, std::array::from_fn(|axis| origin[axis] + if area == 0.0 { 0.0 } else { moments[axis] / (3.0 * area) }))
}

/// Shells run anticlockwise and holes clockwise, so that parts which overlap do not cancel.
pub fn of_polygons(polygons: &[Vec<Path>], space: Space) -> Result<Drawing, String> {
    let (mut edges, mut balance) = (Vec::new(), Balance { space, origin: None, moments: [0.0; 2], weight: 0.0 });
    // A sliver is left out, if the fence has any other part.
    let mut problem = "it is empty";
    for (index, ring) in polygons.iter().flat_map(|rings| rings.iter().enumerate()) {
        let mut ring = lifted(ring, space)?;
        let Some(&[first, second]) = ring.first_chunk().filter(|_| ring.len() >= 4) else {
            problem = "a polygon needs three different points";
            continue;
        };
        let line = [placed(first, 0.0), placed(second, 0.0)];
        if index == 0
            && ring.iter().all(|&point| super::edges::side(line, placed(point, 0.0)) == 0)
            && ring[ring.len() - 1].1 == 0.0
        {
            problem = "a polygon's points all lie on one line";
            continue;
        }
        // A ring that goes round the globe is the rim of a cap.
        if let Some(&([x, _], turns)) = ring.last().filter(|(_, turns)| *turns != 0.0) {
            let pole = 90_f64.copysign(ring.iter().map(|([_, y], _)| y).sum());
            ring.extend([([x, pole], turns), ([x, pole], 0.0), first]);
        }
        let (area, centroid) = area(&ring);
        if (area > 0.0) != (index == 0) {
            ring.reverse();
        }
        balance.add(centroid, if index == 0 { area.abs() } else { -area.abs() });
        add_copies(&ring, space, &mut edges);
    }
    if edges.is_empty() { Err(problem.into()) } else { Ok(Drawing { edges, centre: balance.centre() }) }
}
