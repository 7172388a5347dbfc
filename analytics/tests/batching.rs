//! However rows are cut into batches, and with a save and restore between them, every algorithm gives the same rows.

#[path = "../../tests/support/replay.rs"]
mod replay;

use fastrand::Rng;
use millrace_core::data::array;
use millrace_core::{Expr, Plan, Registry, Schema, Stream, Type, Value};
use replay::{Event, Row, run};

const RATE: f64 = 1000.0;

fn schema(is_array: bool) -> Schema {
    let signal = if is_array { Type::array_of(Type::Double) } else { Type::Double };
    Schema::from([
        ("ts", Type::Timestamp),
        ("key", Type::Long),
        ("g", signal),
        ("rpm", Type::Double),
        ("edge", Type::Double),
    ])
}

/// Now and then a sample is bad, the time jumps, the shaft stops, or a setting changes or is impossible.
fn rows(rng: &mut Rng, is_array: bool) -> Vec<Row> {
    let (mut times, mut edges) = (vec![0; rng.usize(1..12)], [100.0; 12]);
    let (rarely, count) = if is_array { (40, 250) } else { (300, 2500) };
    let row = |_| {
        let (key, len) = (rng.usize(..times.len()), if is_array { rng.usize(..40) } else { 1 });
        let mut sample = |_| match rng.usize(..1000) {
            0 => Value::Null,
            1 => f64::NAN.into(),
            _ => rng.f64().into(),
        };
        let g = if is_array { array::encode(&Type::Double, (0..len).map(sample)) } else { sample(0) };
        let mut happens = || rng.usize(..rarely) == 0;
        let (g, time) = (if happens() { Value::Null } else { g }, times[key] + if happens() { 1_000_000 } else { 0 });
        times[key] = time + len as i64 * 1000;
        edges[key] = if happens() { 250.0 - edges[key] } else { edges[key] };
        let (edge, stops) = (if happens() { 900.0 } else { edges[key] }, happens());
        vec![
            time.into(),
            (key as i64).into(),
            g,
            if stops { 0.0 } else { f64::from(rng.u32(5200..5203)) }.into(),
            edge.into(),
        ]
    };
    (0..count).map(row).collect()
}

fn plan(rng: &mut Rng, choice: usize, is_array: bool) -> (Plan, Stream) {
    let (mut plan, mut registry) = (Plan::default(), Registry::default());
    millrace_analytics::register(&mut registry);
    let input = plan.source("in", schema(is_array)).unwrap();
    let field = |name: &str| plan.field(input, name).unwrap();
    let list = |items: &[Expr]| Expr::array(items.to_vec()).unwrap();
    let framing = vec![("size", rng.i32(16..70).into()), ("hop", rng.i32(1..90).into())];
    let (pass, band) =
        (vec![("type", "low".into()), ("cutoff", field("edge"))], ("band", list(&[field("edge"), 490.0.into()])));
    let (name, mut given) = match choice {
        0 => ("butterworth", [pass, vec![("order", rng.i32(1..12).into())]].concat()),
        1 => ("fir", [pass, vec![("taps", rng.i32(3..50).into())]].concat()),
        2 => ("decimate", vec![("factor", rng.i32(2..6).into())]),
        3 => ("frame", framing),
        4 => ("condition", [framing, vec![band]].concat()),
        5 => ("spectrum", [framing, vec![("speed", field("rpm"))]].concat()),
        6 => ("stft", framing),
        7 => (
            "bearing",
            vec![
                ("size", 120.into()),
                ("hop", 20.into()),
                ("speed", field("rpm")),
                ("orders", list(&[1.3.into(), 1.5.into(), 0.7.into()])),
                band,
            ],
        ),
        _ => ("baseline", vec![("input", list(&[field("rpm"), field("edge")])), ("learn", 5.into())]),
    };
    given.extend((name != "baseline").then(|| [("input", field("g")), ("rate", RATE.into())]).into_iter().flatten());
    given.push(("by", field("key")));
    let output = registry.apply(name, &mut plan, input, given).unwrap();
    (plan, output)
}

#[test]
fn batches_and_restarts_change_nothing() {
    let mut produced = [0; 9];
    for seed in 0..90 {
        let (mut rng, choice, is_array) = (Rng::with_seed(seed as u64), seed % 9, seed % 2 == 0);
        let (plan, output) = plan(&mut rng, choice, is_array);
        let rows: Vec<Event> =
            rows(&mut rng, is_array).into_iter().map(|row| Event { input: 0, time: 0, row }).collect();
        let (whole, longest) = (run(&plan, output, &rows, || rows.len()), [1, 5, 100][rng.usize(..3)]);
        assert!(whole == run(&plan, output, &rows, || rng.usize(1..=longest)), "seed {seed}");
        produced[choice] += whole.0.len();
    }
    assert!(produced.iter().all(|&rows| rows > 50), "{produced:?}");
}
