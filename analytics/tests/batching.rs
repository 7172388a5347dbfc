//! However rows are cut into batches, and with a save and restore between them, every algorithm gives the same rows.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use millrace_core::data::{Step, Steps, array};
use millrace_core::io::{Origin, Sink};
use millrace_core::runtime::{Arrival, Horizon, Output, Round};
use millrace_core::{Batch, Column, Engine, Expr, Plan, Registry, Result, Schema, Stream, Type, Value};

type Row = Vec<Value<'static>>;

const RATE: f64 = 1000.0;

struct Collector(Arc<Mutex<Vec<Row>>>);

impl Sink for Collector {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let batch = &batches[0];
        let row = |row: usize| {
            batch
                .columns
                .iter()
                .map(|column| column.value(row).into_owned())
                .chain([batch.steps.sequences[row].into()])
                .collect()
        };
        self.0.lock().unwrap().extend((0..batch.len()).map(row));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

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

/// The rows, and the position and reason of each reject. The engine is replaced by a restored one between some batches.
fn run((plan, output): &(Plan, Stream), rows: &[Row], mut cut: impl FnMut() -> usize) -> (Vec<Row>, Vec<String>) {
    let (collected, input) = (Arc::<Mutex<Vec<Row>>>::default(), plan.inputs[0].stream);
    let start = || {
        Engine::new(
            plan,
            vec![Output { streams: vec![*output], sink: Box::new(Collector(collected.clone())) }],
            &[],
            Default::default(),
        )
        .unwrap()
    };
    let (mut engine, mut done, mut rejects) = (start(), 0, Vec::new());
    while done < rows.len() {
        let part = &rows[done..rows.len().min(done + cut())];
        let column =
            |(index, ty): (usize, &Type)| Column::from_values(ty, part.iter().map(|row| row[index].borrowed()));
        let sequences = (done..done + part.len()).map(|row| Step::sequence_of(row as i64 + 1, false)).collect();
        let batch = Batch::new(
            plan.schema(input).types().enumerate().map(column).collect(),
            Vec::new(),
            Steps::new(vec![0; part.len()], sequences),
        );
        let arrival = Arrival {
            input,
            positions: batch.steps.sequences.clone(),
            batch,
            origin: Origin { name: "test".into(), unit: "row" },
        };
        let round = Round { arrivals: vec![arrival], horizon: Some(Horizon::default()), ..Round::default() };
        rejects.extend(engine.run(round).unwrap().iter().map(ToString::to_string));
        done += part.len();
        if done % 29 == 0 {
            let saved = engine.save().unwrap();
            engine = start();
            engine.restore(&saved).unwrap();
        }
    }
    (std::mem::take(&mut *collected.lock().unwrap()), rejects)
}

#[test]
fn batches_and_restarts_change_nothing() {
    let mut produced = [0; 9];
    for seed in 0..90 {
        let (mut rng, choice, is_array) = (Rng::with_seed(seed as u64), seed % 9, seed % 2 == 0);
        let (plan, rows) = (plan(&mut rng, choice, is_array), rows(&mut rng, is_array));
        let (whole, longest) = (run(&plan, &rows, || rows.len()), [1, 5, 100][rng.usize(..3)]);
        assert!(whole == run(&plan, &rows, || rng.usize(1..=longest)), "seed {seed}");
        produced[choice] += whole.0.len();
    }
    assert!(produced.iter().all(|&rows| rows > 50), "{produced:?}");
}
