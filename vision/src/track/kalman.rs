//! A box that moves at a steady speed, as far as is known. Each of its four numbers has a filter of its own.

use serde::{Deserialize, Serialize};

use crate::area::Area;

/// Standard deviations, in sizes of the box and in seconds.
struct Noise {
    measurement: f64,
    /// How far the value and its speed wander in a second.
    wander: f64,
    speed_wander: f64,
    first_speed: f64,
}

const CENTRE: Noise = Noise { measurement: 0.07, wander: 0.1, speed_wander: 1.0, first_speed: 1.5 };
const SIZE: Noise = Noise { measurement: 0.105, wander: 0.2, speed_wander: 0.1, first_speed: 0.15 };
const NOISES: [Noise; 4] = [CENTRE, CENTRE, SIZE, SIZE];

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Axis {
    value: f64,
    speed: f64,
    /// The value's variance, the covariance, and the speed's variance.
    doubt: [f64; 3],
}

/// The centre's x and y, the width and the height.
#[derive(Clone, Serialize, Deserialize)]
pub struct Filter([Axis; 4]);

impl Filter {
    pub fn new(area: Area) -> Self {
        let (values, scale) = (area.centred(), area.width * area.height);
        let doubt = |noise: &Noise| [noise.measurement.powi(2) * scale, 0.0, noise.first_speed.powi(2) * scale];
        Self(std::array::from_fn(|index| Axis { value: values[index], speed: 0.0, doubt: doubt(&NOISES[index]) }))
    }

    pub fn area(&self) -> Area {
        let [x, y, width, height] = self.0.map(|axis| axis.value);
        Area::around([x, y, width.max(1e-9), height.max(1e-9)])
    }

    /// Of the centre, in a second.
    pub fn velocity(&self) -> [f64; 2] {
        [self.0[0].speed, self.0[1].speed]
    }

    /// A box that is not seen would else shrink to nothing, or grow without end.
    pub fn keep_size(&mut self) {
        (self.0[2].speed, self.0[3].speed) = (0.0, 0.0);
    }

    pub fn predict(&mut self, seconds: f64) {
        let Area { width, height, .. } = self.area();
        for (axis, noise) in self.0.iter_mut().zip(&NOISES) {
            let ([own, shared, speed], [wander, push]) =
                (axis.doubt, [noise.wander, noise.speed_wander].map(|sigma| sigma * sigma * width * height * seconds));
            axis.value += axis.speed * seconds;
            axis.doubt = [
                own + seconds * (2.0 * shared + seconds * (speed + push / 3.0)) + wander,
                shared + seconds * (speed + push / 2.0),
                speed + push,
            ];
        }
    }

    pub fn update(&mut self, seen: Area) {
        for ((axis, noise), value) in self.0.iter_mut().zip(&NOISES).zip(seen.centred()) {
            let ([own, shared, speed], error) = (axis.doubt, noise.measurement.powi(2) * seen.width * seen.height);
            let (weight, surprise) = (1.0 / (own + error), value - axis.value);
            (axis.value, axis.speed) = (axis.value + own * weight * surprise, axis.speed + shared * weight * surprise);
            axis.doubt = [own * error * weight, shared * error * weight, speed - shared * shared * weight];
        }
    }
}
