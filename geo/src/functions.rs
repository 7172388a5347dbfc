//! Geodesic distance, bearing and speed, between two longitudes and latitudes.

use millrace_core::registry::Function;
use millrace_core::text::SECOND;
use millrace_core::{Fault, Type, Value};

use crate::space::{Point, Space};

pub fn kmh(metres: f64, micros: i64) -> f64 {
    metres * 3.6 * SECOND as f64 / micros as f64
}

fn point(args: &[Value]) -> Result<Point, Fault> {
    let point = [args[0].double(), args[1].double()];
    if Space::Globe.holds(point) { Ok(point) } else { Err(Space::Globe.misfit(point)) }
}

pub fn all() -> [Function; 3] {
    use Type::{Double, Timestamp};
    let pair = [Double, Double, Double, Double];
    [
        Function::new("geo_distance", &pair, Double, |args| {
            Ok(Space::Globe.distance(point(args)?, point(&args[2..])?).into())
        }),
        Function::new("geo_bearing", &pair, Double, |args| {
            let (from, to) = (point(args)?, point(&args[2..])?);
            Ok((from != to).then(|| Space::Globe.bearing(from, to)).into())
        }),
        Function::new("geo_speed", &[Double, Double, Timestamp, Double, Double, Timestamp], Double, |args| {
            let (metres, micros) = (
                Space::Globe.distance(point(args)?, point(&args[3..])?),
                args[5].word().saturating_sub(args[2].word()),
            );
            Ok((micros != 0).then(|| kmh(metres, micros).abs()).into())
        }),
    ]
}
