//! Tests of a point against the edges of a polygon or a line, eight at a time.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};

pub const LANES: usize = 8;

/// The x and y of each edge's start, then of its end. A lane with no edge holds NaN.
pub type EdgeBlock = [[f64; LANES]; 4];

/// Both ends, from the point.
#[inline(always)]
fn relative<S: Simd>(simd: S, [x1, y1, x2, y2]: &EdgeBlock, [x, y]: [f64; 2]) -> [f64x8<S>; 4] {
    [
        f64x8::load_array_ref(simd, x1) - x,
        f64x8::load_array_ref(simd, y1) - y,
        f64x8::load_array_ref(simd, x2) - x,
        f64x8::load_array_ref(simd, y2) - y,
    ]
}

/// How many times the edges wind anticlockwise round the point. `None` if it is so near the line of an edge that
/// rounding could have put it on the wrong side.
#[inline]
pub fn winding(blocks: &[EdgeBlock], point: [f64; 2]) -> Option<i32> {
    // Shewchuk's bound on the error of such a determinant is three and a bit units in the last place.
    const ERROR: f64 = 2.0 * f64::EPSILON;
    dispatch!(Level::new(), simd => {
        let (mut turns, mut doubts) = (0, 0);
        for block in blocks {
            let [ax, ay, bx, by] = relative(simd, block, point);
            let (left, right) = (ax * by, ay * bx);
            let side = left - right;
            let (starts_above, ends_above) = (ay.simd_gt(0.0).to_bitmask(), by.simd_gt(0.0).to_bitmask());
            turns += (!starts_above & ends_above & side.simd_gt(0.0).to_bitmask()).count_ones() as i32;
            turns -= (starts_above & !ends_above & side.simd_lt(0.0).to_bitmask()).count_ones() as i32;
            doubts |= ((ay * by).simd_le(0.0) & side.abs().simd_le((left.abs() + right.abs()) * ERROR)).to_bitmask();
        }
        (doubts == 0).then_some(turns)
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nearest {
    pub squared_distance: f64,
    /// The edge, counted through the blocks, and the share of it that comes before its nearest point.
    pub edge: usize,
    pub along: f64,
}

/// The first edge that is nearest to the point, if x and y are stretched by `scale`, and nearer than `limit`, squared.
pub fn nearest(blocks: &[EdgeBlock], point: [f64; 2], scale: [f64; 2], limit: f64) -> Option<Nearest> {
    dispatch!(Level::new(), simd => {
        let mut best = None::<Nearest>;
        for (index, block) in blocks.iter().enumerate() {
            let [ax, ay, bx, by] = relative(simd, block, point);
            let (dx, dy, ax, ay) = ((bx - ax) * scale[0], (by - ay) * scale[1], ax * scale[0], ay * scale[1]);
            let along = (-(ax * dx + ay * dy) / (dx * dx + dy * dy)).max_precise(0.0).min_precise(1.0);
            let (x, y) = (ax + along * dx, ay + along * dy);
            let squares = x * x + y * y;
            let mut nearer = squares.simd_lt(best.map_or(limit, |best| best.squared_distance)).to_bitmask();
            while nearer != 0 {
                let lane = nearer.trailing_zeros() as usize;
                if best.is_none_or(|best| squares[lane] < best.squared_distance) {
                    best = Some(Nearest { squared_distance: squares[lane], edge: index * LANES + lane, along: along[lane] });
                }
                nearer &= nearer - 1;
            }
        }
        best
    })
}
