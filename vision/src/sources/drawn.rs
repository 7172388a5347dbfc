//! A road with a few cars on it, for trying a model with no camera. It is the same on every run.

use millrace_core::text::SECOND;
use millrace_core::{Notes, Result};

use super::{Frames, Next, Shot};
use crate::area::Area;
use crate::draw::fill;
use crate::frame::{Frame, Pixel};

const FPS: i64 = 10;
const FRAMES: i64 = 16 * FPS;
const WIDTH: f64 = 320.0;
/// When each sets off, its pixels a second to the right, its length and its colour.
const CARS: [(f64, f64, f64, Pixel); 7] = [
    (0.5, 90.0, 40.0, [40, 40, 210]),
    (1.5, -70.0, 44.0, [200, 120, 30]),
    (3.0, 85.0, 36.0, [235, 235, 235]),
    (5.0, -60.0, 70.0, [30, 190, 240]),
    (6.5, 80.0, 42.0, [20, 20, 20]),
    (9.5, -85.0, 38.0, [60, 170, 40]),
    (10.5, 95.0, 40.0, [170, 60, 160]),
];

pub struct Traffic {
    done: i64,
    rng: fastrand::Rng,
}

impl Traffic {
    pub fn new() -> Self {
        Self { done: 0, rng: fastrand::Rng::with_seed(1) }
    }
}

fn draw_road(frame: &mut Frame) {
    fill(frame, Area::new([0.0, 0.0, WIDTH, 180.0]), [80, 130, 95]);
    fill(frame, Area::new([0.0, 45.0, WIDTH, 100.0]), [105; 3]);
    (0..8).for_each(|dash| fill(frame, Area::new([f64::from(dash) * 40.0 + 8.0, 94.0, 22.0, 2.0]), [220; 3]));
}

impl Frames for Traffic {
    fn next(&mut self, _: &mut Notes) -> Result<Next> {
        if self.done == FRAMES {
            return Ok(Next::End);
        }
        let (mut frame, seconds) = (Frame::new([WIDTH as usize, 180])?, self.done as f64 / FPS as f64);
        draw_road(&mut frame);
        for (start, speed, length, colour) in CARS {
            let (first, top) = if speed > 0.0 { (-length, 110.0) } else { (WIDTH, 60.0) };
            let left = first + speed * (seconds - start).max(0.0);
            fill(&mut frame, Area::new([left, top, length, 20.0]), colour);
            fill(
                &mut frame,
                Area::new([left + length * (0.42 + 0.22 * speed.signum()), top + 3.0, 6.0, 14.0]),
                [60, 45, 35],
            );
        }
        // A sensor's noise.
        frame
            .pixels_mut()
            .as_flattened_mut()
            .iter_mut()
            .step_by(5)
            .for_each(|level| *level = level.saturating_add_signed(self.rng.i8(-8..=8)));
        self.done += 1;
        Ok(Next::Shot(Shot {
            picture: frame.into_bytes(),
            time: (self.done - 1) * SECOND / FPS,
            skipped: 0,
            file: None,
        }))
    }

    fn progress(&self) -> Option<(f64, f64)> {
        Some((self.done as f64, FRAMES as f64))
    }
}
