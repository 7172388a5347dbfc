//! From a detector's outputs to boxes in its input.

use super::prepare::{Fit, Style};
use crate::area::{Area, Detection};
use crate::frame::Size;

/// A shape, and its items.
pub type Output = (Vec<usize>, Vec<f32>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decoder {
    /// `[1, boxes, 4 + 1 + classes]`: centre and size, objectness, class scores.
    YoloV5,
    /// `[boxes, 7]`: batch, corners, class, score. It has been through NMS.
    YoloV7,
    /// `[1, 4 + classes, boxes]`: centre and size, class scores.
    YoloV8,
    /// `[1, boxes, 6]`: corners, score, class. It needs no NMS.
    YoloV10,
    /// As `YoloV5`, but with a box for each cell of its grids, and relative to that.
    YoloX,
    /// `[1, 5 + classes, rows, columns]`
    FastestDet,
    /// Heat, log size, offset and landmarks, each `[1, channels, rows, columns]`.
    CenterFace,
}

const DECODERS: [Decoder; 7] = [
    Decoder::YoloV5,
    Decoder::YoloV7,
    Decoder::YoloV8,
    Decoder::YoloV10,
    Decoder::YoloX,
    Decoder::FastestDet,
    Decoder::CenterFace,
];
pub const NAMES: [&str; 7] = ["yolov5", "yolov7", "yolov8", "yolov10", "yolox", "fastestdet", "centerface"];
const STRIDES: [usize; 3] = [8, 16, 32];
const LONGEST_FINAL_LIST: usize = 1000;

/// The column, row and stride of each cell of YOLOX's grids.
fn cells([width, height]: Size) -> impl Iterator<Item = [f32; 3]> {
    STRIDES.into_iter().flat_map(move |stride| {
        (0..height / stride)
            .flat_map(move |y| (0..width / stride).map(move |x| [x, y, stride].map(|value| value as f32)))
    })
}

fn best(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    scores.enumerate().fold((0, f32::NEG_INFINITY), |best, next| if next.1 > best.1 { next } else { best })
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

impl Decoder {
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().position(|known| *known == name).map(|index| DECODERS[index])
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }

    /// How many classes it has, or 0 if that cannot be seen. `None` if the outputs are not of its form.
    pub fn classes(self, outputs: &[Output], size: Size) -> Option<usize> {
        match (self, &outputs[0].0[..]) {
            (Self::YoloV5, &[1, _, width @ (6..)]) => Some(width - 5),
            (Self::YoloX, &[1, boxes, width @ (6..)]) if boxes == cells(size).count() => Some(width - 5),
            (Self::YoloV7, [_, 7]) | (Self::YoloV10, [1, _, 6]) => Some(0),
            (Self::YoloV8, &[1, channels @ (5..), _]) => Some(channels - 4),
            (Self::FastestDet, &[1, channels @ (6..), _, _]) if outputs.len() == 1 => Some(channels - 5),
            (Self::CenterFace, &[1, 1, rows, columns])
                if outputs.get(1..3)?.iter().all(|(shape, _)| *shape == [1, 2, rows, columns]) =>
            {
                Some(1)
            }
            _ => None,
        }
    }

    pub fn guess(outputs: &[Output], size: Size) -> Option<Self> {
        let likely = match outputs[0].0[..] {
            [1, boxes, _] if boxes == cells(size).count() => Self::YoloX,
            [1, ..=LONGEST_FINAL_LIST, 6] => Self::YoloV10,
            [1, first, second] => {
                if first < second {
                    Self::YoloV8
                } else {
                    Self::YoloV5
                }
            }
            [_, _] => Self::YoloV7,
            _ => {
                if outputs.len() > 1 {
                    Self::CenterFace
                } else {
                    Self::FastestDet
                }
            }
        };
        likely.classes(outputs, size).map(|_| likely)
    }

    pub fn style(self) -> Style {
        match self {
            Self::YoloX => Style::new(Fit::Cornered, false, 1.0),
            Self::FastestDet => Style::new(Fit::Stretch, false, 1.0 / 255.0),
            Self::CenterFace => Style::new(Fit::Stretch, true, 1.0),
            _ => Style::new(Fit::Letterbox, true, 1.0 / 255.0),
        }
    }

    /// The least score, and the overlap above which NMS drops a box, that its makers use.
    pub fn thresholds(self) -> (f64, f64) {
        match self {
            Self::YoloV7 | Self::YoloV10 => (0.25, 1.0),
            Self::FastestDet => (0.65, 0.45),
            Self::CenterFace => (0.5, 0.3),
            _ => (0.25, 0.45),
        }
    }

    /// The outputs must be of its form. Channels past `classes`, such as masks and keypoints, are ignored.
    pub fn decode(self, outputs: &[Output], size: Size, classes: usize, least: f32) -> Vec<Detection> {
        let ((shape, items), mut found) = (&outputs[0], Vec::new());
        let mut keep = |(class, score): (usize, f32), area: &dyn Fn() -> Area| {
            found.extend((score > least).then(|| Detection { area: area(), score: score.into(), class }));
        };
        let (last, wide) = (shape[shape.len() - 1].max(1), |values: [f32; 4]| values.map(f64::from));
        let four = |row: &[f32]| wide([row[0], row[1], row[2], row[3]]);
        let scored = |row: &[f32]| {
            Some(best(row[5..][..classes].iter().copied())).map_or((0, 0.0), |(class, score)| (class, score * row[4]))
        };
        match self {
            Self::YoloV5 => items
                .chunks_exact(last)
                .filter(|row| row[4] > least)
                .for_each(|row| keep(scored(row), &|| Area::around(four(row)))),
            Self::YoloX => {
                for (row, [x, y, stride]) in items.chunks_exact(last).zip(cells(size)).filter(|(row, _)| row[4] > least)
                {
                    keep(scored(row), &|| {
                        Area::around(wide(
                            [row[0] + x, row[1] + y, row[2].exp(), row[3].exp()].map(|value| value * stride),
                        ))
                    });
                }
            }
            Self::YoloV7 => items
                .chunks_exact(last)
                .for_each(|row| keep((row[5] as usize, row[6]), &|| Area::between(four(&row[1..])))),
            Self::YoloV10 => {
                items.chunks_exact(last).for_each(|row| keep((row[5] as usize, row[4]), &|| Area::between(four(row))))
            }
            Self::YoloV8 => {
                for (at, _) in
                    greatest(&items[4 * last..], classes, last).iter().enumerate().filter(|(_, score)| **score > least)
                {
                    let channel = |channel: usize| items[channel * last + at];
                    keep(best((4..4 + classes).map(channel)), &|| Area::around(wide([0, 1, 2, 3].map(channel))));
                }
            }
            Self::FastestDet => {
                let (rows, cells, [width, height]) = (shape[2], shape[2] * last, size.map(|side| side as f32));
                for (at, greatest) in greatest(&items[5 * cells..], classes, cells).into_iter().enumerate() {
                    let (channel, score) =
                        (|channel: usize| items[channel * cells + at], items[at].powf(0.6) * greatest.powf(0.4));
                    let class = if score > least { best((5..5 + classes).map(channel)).0 } else { continue };
                    let (x, y) = (
                        ((at % last) as f32 + channel(1).tanh()) / last as f32,
                        ((at / last) as f32 + channel(2).tanh()) / rows as f32,
                    );
                    keep((class, score), &|| {
                        Area::around(wide([
                            x * width,
                            y * height,
                            sigmoid(channel(3)) * width,
                            sigmoid(channel(4)) * height,
                        ]))
                    });
                }
            }
            Self::CenterFace => {
                for (at, &heat) in items.iter().enumerate() {
                    let [[height, width], [y, x]] =
                        [1, 2].map(|output| [0, items.len()].map(|plane| outputs[output].1[plane + at]));
                    let in_cells =
                        || [(at % last) as f32 + x + 0.5, (at / last) as f32 + y + 0.5, width.exp(), height.exp()];
                    keep((0, heat), &|| Area::around(wide(in_cells().map(|value| 4.0 * value))));
                }
            }
        }
        found
    }
}

/// For each place in a plane, its greatest item over the first `count` planes.
fn greatest(planes: &[f32], count: usize, len: usize) -> Vec<f32> {
    let mut greatest = vec![f32::NEG_INFINITY; len];
    for plane in planes.chunks_exact(len.max(1)).take(count) {
        greatest
            .iter_mut()
            .zip(plane)
            .for_each(|(greatest, &item)| *greatest = if item > *greatest { item } else { *greatest });
    }
    greatest
}
