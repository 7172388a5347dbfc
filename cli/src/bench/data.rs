//! Events of the kinds that the scripts in `benches/` make. They are the same on every machine.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Float64Array, Int32Array, Int64Array, ListArray, RecordBatch, StringArray};
use fastrand::Rng;

/// Tables come before the streams that look things up in them.
pub type Streams = Vec<(&'static str, Vec<RecordBatch>)>;

/// The samples in one row.
pub const BLOCK: u32 = 2560;
const SAMPLE_RATE: f64 = 25_600.0;
const CHANNELS: u32 = 4;
const BATCH_ROWS: u32 = 65_536;
const DEVICES: u32 = 10_000;
const READINGS_A_MILLISECOND: f64 = 10.0;
const ZONES: u32 = 1000;
const CORNERS: u32 = 16;

fn batches<const N: usize>(
    rows: u32,
    size: u32,
    names: [&str; N],
    mut columns: impl FnMut(Range<u32>) -> [ArrayRef; N],
) -> Vec<RecordBatch> {
    let batch = |first: u32| RecordBatch::try_from_iter(names.into_iter().zip(columns(first..rows.min(first + size))));
    (0..rows).step_by(size as usize).map(batch).collect::<Result<_, _>>().expect("the columns are of one length")
}

fn longs(rows: &Range<u32>, value: impl FnMut(u32) -> i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.clone().map(value)))
}

fn ints(rows: &Range<u32>, value: impl FnMut(u32) -> i32) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(rows.clone().map(value)))
}

fn doubles(rows: &Range<u32>, value: impl FnMut(u32) -> f64) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(rows.clone().map(value)))
}

fn texts<T: AsRef<str>>(rows: &Range<u32>, value: impl FnMut(u32) -> T) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(rows.clone().map(value)))
}

pub fn readings(count: u32) -> Streams {
    let names: Vec<String> = (0..DEVICES).map(|device| format!("dev-{device:06}")).collect();
    let (mut rng, mut now) = (Rng::with_seed(1), 0.0);
    let devices = batches(DEVICES, BATCH_ROWS, ["device", "site", "limit_value"], |rows| {
        [
            texts(&rows, |row| &names[row as usize]),
            texts(&rows, |_| format!("site-{:02}", rng.u32(..100))),
            doubles(&rows, |_| f64::from(rng.u32(90 * 16..100 * 16)) / 16.0),
        ]
    });
    let readings = batches(count, BATCH_ROWS, ["ts", "id", "device", "kind", "value", "qty"], |rows| {
        [
            longs(&rows, |_| {
                now -= (1.0 - rng.f64()).ln() / READINGS_A_MILLISECOND;
                1_700_000_000_000 + now as i64
            }),
            longs(&rows, i64::from),
            texts(&rows, |_| &names[rng.u32(..DEVICES) as usize]),
            ints(&rows, |_| rng.i32(0..10)),
            doubles(&rows, |_| f64::from(rng.u32(..100 * 16)) / 16.0),
            ints(&rows, |_| rng.i32(1..=100)),
        ]
    });
    vec![("devices", devices), ("readings", readings)]
}

/// Noise and a tone, and on every other channel a knock for each ball that passes the outer race.
pub fn samples(count: u32) -> Streams {
    let mut rng = Rng::with_seed(1);
    let mut sample = move |row: u32, index: u32| {
        let time = f64::from(row / CHANNELS * BLOCK + index) / SAMPLE_RATE;
        let since_knock = time % (1.0 / 107.4);
        let knock = (-1000.0 * since_knock).exp() * (TAU * 3200.0 * since_knock).sin();
        Some(0.17 * (rng.f64() - 0.5) + 0.1 * (TAU * 30.0 * time).sin() + f64::from(row % 2) * knock)
    };
    let blocks = batches(count.div_ceil(BLOCK), BATCH_ROWS / BLOCK, ["channel", "g"], |rows| {
        let blocks = rows.clone().map(|row| Some((0..BLOCK).map(|index| sample(row, index)).collect::<Vec<_>>()));
        [
            ints(&rows, |row| (row % CHANNELS) as i32),
            Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(blocks)),
        ]
    });
    vec![("accel", blocks)]
}

/// Polygons that cover about a third of one square degree, and points all over it.
pub fn places(count: u32) -> Streams {
    let mut rng = Rng::with_seed(1);
    let mut polygon = |_| {
        let (x, y, size) = (rng.f64(), rng.f64(), 0.45 / f64::from(ZONES).sqrt());
        let corner = |corner: u32| {
            let (angle, reach) = (TAU * f64::from(corner) / f64::from(CORNERS), size * (0.5 + rng.f64() / 2.0));
            format!("{:.7} {:.7}", x + reach * angle.cos(), y + reach * angle.sin())
        };
        let corners: Vec<String> = (0..CORNERS).map(corner).collect();
        format!("POLYGON(({}, {}))", corners.join(", "), corners[0])
    };
    let zones =
        batches(ZONES, BATCH_ROWS, ["id", "shape"], |rows| [longs(&rows, i64::from), texts(&rows, &mut polygon)]);
    let points = batches(count, BATCH_ROWS, ["lon", "lat"], |rows| [(); 2].map(|()| doubles(&rows, |_| rng.f64())));
    vec![("zones", zones), ("positions", points)]
}
