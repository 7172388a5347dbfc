//! The points of one line, in bounded memory.

pub type Point = (f64, f64);

/// About one for each pixel of a chart's width.
const MAX_BUCKETS: usize = 1024;
/// A range of values beyond this could overflow.
const LARGEST: f64 = 1e150;

/// Keeps the lowest and the highest point of each run, so that no peak is lost however long the line grows.
#[derive(Default)]
pub struct Series {
    /// Each point with its number.
    buckets: Vec<[(u64, Point); 2]>,
    /// A bucket has two to this power of points.
    halvings: u32,
    pub count: u64,
}

fn merged([low, high]: [(u64, Point); 2], [other_low, other_high]: [(u64, Point); 2]) -> [(u64, Point); 2] {
    [if other_low.1.1 < low.1.1 { other_low } else { low }, if other_high.1.1 > high.1.1 { other_high } else { high }]
}

impl Series {
    /// A point that is not finite is not drawn.
    pub fn push(&mut self, point: Point) {
        if !(point.0.abs() < LARGEST && point.1.abs() < LARGEST) {
            return;
        }
        if self.count >> self.halvings == MAX_BUCKETS as u64 {
            self.buckets = self.buckets.as_chunks().0.iter().map(|&[a, b]| merged(a, b)).collect();
            self.halvings += 1;
        }
        let own = [(self.count, point); 2];
        match self.buckets.get_mut((self.count >> self.halvings) as usize) {
            Some(bucket) => *bucket = merged(*bucket, own),
            None => self.buckets.push(own),
        }
        self.count += 1;
    }

    pub fn points(&self) -> Vec<Point> {
        let mut points = self.buckets.concat();
        points.sort_by_key(|(number, _)| *number);
        points.dedup_by_key(|(number, _)| *number);
        points.into_iter().map(|(_, point)| point).collect()
    }
}
