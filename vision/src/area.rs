//! Boxes in a picture.

use serde::{Deserialize, Serialize};

/// In pixels, from the top left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Area {
    pub fn new([left, top, width, height]: [f64; 4]) -> Self {
        Self { left, top, width, height }
    }

    pub fn around([x, y, width, height]: [f64; 4]) -> Self {
        Self { left: x - width / 2.0, top: y - height / 2.0, width, height }
    }

    pub fn between([left, top, right, bottom]: [f64; 4]) -> Self {
        Self { left, top, width: right - left, height: bottom - top }
    }

    pub fn cornered(&self) -> [f64; 4] {
        [self.left, self.top, self.width, self.height]
    }

    /// The centre's x and y, the width and the height.
    pub fn centred(&self) -> [f64; 4] {
        [self.left + self.width / 2.0, self.top + self.height / 2.0, self.width, self.height]
    }

    /// Whether it has a size, and arithmetic on it cannot overflow.
    pub fn is_sound(&self) -> bool {
        self.width > 1e-12 && self.height > 1e-12 && self.cornered().iter().all(|value| value.abs() < 1e12)
    }

    /// With this share of its size added on each side.
    pub fn padded(&self, share: f64) -> Self {
        let [x, y, width, height] = self.centred();
        Self::around([x, y, width * (1.0 + 2.0 * share), height * (1.0 + 2.0 * share)])
    }

    /// Intersection over union.
    #[inline]
    pub fn overlap(&self, other: &Self) -> f64 {
        let width = (self.left + self.width).min(other.left + other.width) - self.left.max(other.left);
        let height = (self.top + self.height).min(other.top + other.height) - self.top.max(other.top);
        if width <= 0.0 || height <= 0.0 {
            return 0.0;
        }
        width * height / (self.width * self.height + other.width * other.height - width * height)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    pub area: Area,
    pub score: f64,
    pub class: usize,
}

/// Greedy NMS: the places of at most `most` detections that no better one overlaps by more than `overlap`, best first.
pub fn unsuppressed(found: &[Detection], overlap: f64, is_by_class: bool, most: usize) -> Vec<usize> {
    let (mut order, mut kept) = ((0..found.len()).collect::<Vec<_>>(), Vec::<usize>::new());
    order.sort_by(|&a, &b| found[b].score.total_cmp(&found[a].score));
    for next in order {
        let hides = |&better: &usize| {
            (!is_by_class || found[better].class == found[next].class)
                && found[better].area.overlap(&found[next].area) > overlap
        };
        if kept.len() < most && !kept.iter().any(hides) {
            kept.push(next);
        }
    }
    kept
}
