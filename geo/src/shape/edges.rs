//! The edges of a shape, sorted into horizontal bands so that a test meets only those near it.

use geo::kernels::{Kernel, Orientation, RobustKernel};
use millrace_kernels::edges::{self, EdgeBlock, LANES};
use serde::{Deserialize, Serialize};

use crate::space::{Bounds, Point};

pub type Edge = [Point; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Inside,
    Border,
    Outside,
}

/// Positive if `point` is to the left of the edge. It is exact.
pub fn side([from, to]: Edge, point: Point) -> i32 {
    match RobustKernel::orient2d(from.into(), to.into(), point.into()) {
        Orientation::CounterClockwise => 1,
        Orientation::Clockwise => -1,
        Orientation::Collinear => 0,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Edges {
    bottom: f64,
    /// Bands to a unit of y.
    density: f64,
    /// Where each band starts among the blocks, and then where the last ends. Empty if there is one band.
    starts: Box<[u32]>,
    blocks: Box<[EdgeBlock]>,
}

fn unpacked(blocks: &[EdgeBlock]) -> impl Iterator<Item = Edge> {
    let edges =
        blocks.iter().flat_map(|[x1, y1, x2, y2]| (0..LANES).map(|lane| [[x1[lane], y1[lane]], [x2[lane], y2[lane]]]));
    edges.filter(|[[x, _], _]| !x.is_nan())
}

impl Edges {
    pub fn new(edges: &[Edge]) -> Self {
        let Bounds { low: [_, bottom], high: [_, top] } = Bounds::of(edges.as_flattened().iter().copied());
        // An edge is in every band that it touches, so tall edges leave room for few bands.
        let climb: f64 = edges.iter().map(|[from, to]| (to[1] - from[1]).abs()).sum();
        let count = (edges.len() as f64 / 3.0).min(2.0 * edges.len() as f64 * (top - bottom) / climb) as usize;
        let density = Some(count as f64 / (top - bottom))
            .filter(|density| edges.len() > 2 * LANES && count > 1 && density.is_finite());
        let starts = vec![0; density.map_or(0, |_| count + 1)].into();
        let mut own = Self { bottom, density: density.unwrap_or(0.0), starts, blocks: Box::default() };

        let mut bands = vec![Vec::new(); own.band_of(top) + 1];
        for edge @ [from, to] in edges {
            bands[own.band_of(from[1].min(to[1]))..=own.band_of(from[1].max(to[1]))]
                .iter_mut()
                .for_each(|band| band.push(edge));
        }
        let block = |edges: &[&Edge]| {
            std::array::from_fn(|part| {
                std::array::from_fn(|lane| edges.get(lane).map_or(f64::NAN, |edge| edge[part / 2][part % 2]))
            })
        };
        let mut blocks = Vec::new();
        for (index, band) in bands.iter().enumerate() {
            blocks.extend(band.chunks(LANES).map(block));
            own.starts.get_mut(index + 1).into_iter().for_each(|end| *end = blocks.len() as u32);
        }
        Self { blocks: blocks.into(), ..own }
    }

    #[inline(always)]
    fn band_of(&self, y: f64) -> usize {
        (((y - self.bottom) * self.density) as usize).min(self.starts.len().saturating_sub(2))
    }

    #[inline(always)]
    fn band(&self, band: usize) -> &[EdgeBlock] {
        self.starts.get(band..band + 2).map_or(&self.blocks, |ends| &self.blocks[ends[0] as usize..ends[1] as usize])
    }

    /// All that [`place`](Self::place) looks at for this y.
    #[inline(always)]
    pub fn near(&self, y: f64) -> &[EdgeBlock] {
        self.band(self.band_of(y))
    }

    /// Of a point, if these are the edges of rings. It is inside if they wind round it at all.
    #[inline]
    pub fn place(&self, point: Point) -> Place {
        let blocks = self.near(point[1]);
        match edges::winding(blocks, point).or_else(|| exact_winding(blocks, point)) {
            None => Place::Border,
            Some(0) => Place::Outside,
            Some(_) => Place::Inside,
        }
    }

    /// Each edge that could reach from `low` to `high` in y, once.
    pub fn between(&self, low: f64, high: f64) -> impl Iterator<Item = Edge> {
        let first = self.band_of(low);
        (first..=self.band_of(high)).flat_map(move |band| {
            unpacked(self.band(band)).filter(move |[from, to]| self.band_of(from[1].min(to[1])).max(first) == band)
        })
    }

    /// The nearest point within `limit`, if x and y are stretched by `scale`, with its edge and its distance.
    pub fn nearest(&self, point: Point, scale: [f64; 2], limit: f64) -> Option<(Point, Edge, f64)> {
        let (home, last) = (self.band_of(point[1]), self.band_of(f64::MAX));
        let (mut best, mut limit) = (None, (limit * limit).next_up());
        for step in 0..=home.max(last - home) {
            if step > 1 && ((step - 1) as f64 / self.density * scale[1]).powi(2) > limit {
                break;
            }
            for band in [home.checked_sub(step), Some(home + step).filter(|&band| step > 0 && band <= last)]
                .into_iter()
                .flatten()
            {
                let Some(found) = edges::nearest(self.band(band), point, scale, limit) else { continue };
                let [x1, y1, x2, y2] = self.band(band)[found.edge / LANES].map(|part| part[found.edge % LANES]);
                limit = found.squared_distance;
                best = Some((
                    [x1 + found.along * (x2 - x1), y1 + found.along * (y2 - y1)],
                    [[x1, y1], [x2, y2]],
                    limit.sqrt(),
                ));
            }
        }
        best
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.starts) + size_of_val(&*self.blocks)
    }
}

/// `None` on an edge.
#[cold]
fn exact_winding(blocks: &[EdgeBlock], point @ [x, y]: Point) -> Option<i32> {
    let mut level = unpacked(blocks).filter(|[from, to]| from[1].min(to[1]) <= y && y <= from[1].max(to[1]));
    level.try_fold(0, |turns, edge @ [from, to]| match (side(edge, point), from[1] > y, to[1] > y) {
        (0, ..) if from[0].min(to[0]) <= x && x <= from[0].max(to[0]) => None,
        (1, false, true) => Some(turns + 1),
        (-1, true, false) => Some(turns - 1),
        _ => Some(turns),
    })
}
