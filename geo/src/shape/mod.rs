//! The shape of one fence, ready to be tested.

mod edges;
mod outline;
mod paths;

pub use edges::{Edges, Place};
pub use outline::Outline;
use serde::{Deserialize, Serialize};

use crate::space::{Bounds, LARGEST, Point, Space};

#[derive(Serialize, Deserialize)]
pub enum Figure {
    Circle,
    Line(Edges),
    Area(Edges),
}

/// How fences are read and tested.
#[derive(Clone, Debug)]
pub struct Rules {
    pub space: Space,
    /// Whether a polygon also has what lies within its radius.
    pub has_proximity: bool,
    pub includes_border: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Shape {
    pub figure: Figure,
    /// How far it reaches beyond its figure.
    pub reach: f64,
    pub centre: Point,
    /// With its reach.
    pub bounds: Bounds,
}

/// Where a move crosses a line.
pub struct Crossing {
    /// The share of the move that comes before.
    pub along: f64,
    /// As one who follows the line would see it.
    pub is_to_left: bool,
}

/// A point on the edge's line is moved a hair along x, and far less along y, in the direction of `nudge`.
fn is_left(edge @ [from, to]: edges::Edge, point: Point, nudge: f64) -> bool {
    match edges::side(edge, point) {
        0 if from[1] != to[1] => (from[1] - to[1]) * nudge > 0.0,
        0 => (to[0] - from[0]) * nudge > 0.0,
        side => side > 0,
    }
}

impl Shape {
    pub fn new(outline: &Outline, radius: Option<f64>, rules: &Rules) -> Result<Self, String> {
        let space = rules.space;
        if let Some(radius) = radius.filter(|radius| !(0.0..LARGEST).contains(radius)) {
            return Err(format!("its radius is {radius}"));
        }
        let (drawing, figure, reach): (_, fn(Edges) -> Figure, _) = match outline {
            &Outline::Point(centre) if !space.holds(centre) => return Err(space.misfit(centre).detail),
            &Outline::Point(centre) => {
                let reach = radius.ok_or("a point needs a radius")?;
                return Ok(Self {
                    figure: Figure::Circle,
                    reach,
                    centre,
                    bounds: space.grown(Bounds::of([centre]), reach),
                });
            }
            Outline::Lines(lines) => (paths::of_lines(lines, space)?, Figure::Line, radius),
            Outline::Polygons(polygons) => {
                (paths::of_polygons(polygons, space)?, Figure::Area, radius.filter(|_| rules.has_proximity))
            }
        };
        let (bounds, reach) = (Bounds::of(drawing.edges.as_flattened().iter().copied()), reach.unwrap_or(0.0));
        Ok(Self {
            figure: figure(Edges::new(&drawing.edges)),
            reach,
            centre: drawing.centre,
            bounds: space.grown(bounds, reach),
        })
    }

    pub fn edges(&self) -> Option<&Edges> {
        if let Figure::Line(edges) | Figure::Area(edges) = &self.figure { Some(edges) } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self.figure {
            Figure::Circle => "circle",
            Figure::Line(_) => "polyline",
            Figure::Area(_) => "polygon",
        }
    }

    /// Whether it has the point, if it reaches further by `extra`. A line that reaches nowhere has none.
    #[inline]
    pub fn has(&self, point: Point, extra: f64, rules: &Rules) -> bool {
        let reach = self.reach + extra;
        let is_near = || reach > 0.0 && self.to_edge(point, reach, rules.space).is_some_and(|(gap, _)| gap <= reach);
        match &self.figure {
            Figure::Circle => rules.space.is_within(self.centre, point, reach),
            Figure::Line(_) => is_near(),
            Figure::Area(edges) => match edges.place(point) {
                Place::Inside => true,
                Place::Border => rules.includes_border || reach > 0.0,
                Place::Outside => is_near(),
            },
        }
    }

    /// The distance to the nearest edge, unless that is well over `limit`, and whether the point is to its left.
    fn to_edge(&self, point: Point, limit: f64, space: Space) -> Option<(f64, bool)> {
        // The nearest point is found on a map that is true at `point`, which stretches what is far from it.
        let (edges, scale, mut limit, mut best) = (self.edges()?, space.scale(point), limit * 1.5, None);
        for turn in space.turns() {
            let seen = [point[0] + turn, point[1]];
            if (self.bounds.low[0] - seen[0]).max(seen[0] - self.bounds.high[0]) * scale[0] <= limit
                && let Some((nearest, edge, gap)) = edges.nearest(seen, scale, limit)
            {
                (limit, best) = (gap, Some((nearest, edges::side(edge, seen) > 0)));
            }
        }
        best.map(|(nearest, is_left)| (space.distance(point, nearest), is_left))
    }

    /// To a circle's centre; to a line, negative on its left; to a polygon's edge, negative inside, or to its centroid.
    pub fn distance(&self, point: Point, is_to_centroid: bool, space: Space) -> f64 {
        let is_inside = match &self.figure {
            Figure::Area(edges) if !is_to_centroid => Some(edges.place(point) == Place::Inside),
            Figure::Line(_) => None,
            _ => return space.distance(point, self.centre),
        };
        let (gap, is_left) = self.to_edge(point, f64::INFINITY, space).unwrap_or((f64::NAN, false));
        if is_inside.unwrap_or(is_left) { 0.0 - gap } else { gap }
    }

    /// The move is taken to lie a hair to the east, so that one which only touches a line crosses it twice or not at all.
    pub fn crossings(&self, from: Point, to: Point) -> impl Iterator<Item = Crossing> {
        let edges = if let Figure::Line(edges) = &self.figure {
            Some(edges.between(from[1].min(to[1]), from[1].max(to[1])))
        } else {
            None
        };
        edges.into_iter().flatten().filter_map(move |edge @ [start, end]| {
            let is_to_left = is_left(edge, to, 1.0);
            let height =
                |[x, y]: Point| ((end[0] - start[0]) * (y - start[1]) - (end[1] - start[1]) * (x - start[0])).abs();
            let crosses = is_to_left != is_left(edge, from, 1.0)
                && is_left([from, to], start, -1.0) != is_left([from, to], end, -1.0);
            crosses.then(|| Crossing { along: (height(from) / (height(from) + height(to))).max(0.0), is_to_left })
        })
    }
}
