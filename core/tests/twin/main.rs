//! Random plans and changes, at random batch sizes and thread counts, with a save and restore in the middle.
//!
//! `TWIN_SEEDS=100000` runs more of them.

mod model;
mod twin;

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use millrace_core::data::{Step, Steps};
use millrace_core::io::{Origin, Sink};
use millrace_core::runtime::{Arrival, Horizon, Output, Round};
use millrace_core::state::Key;
use millrace_core::{Batch, Column, Engine, Limits, Op, Result, Value};
use model::{Model, Operation, PART, WIDTH, schema};
use twin::{Changes, Row, Twin};

type Recorded = Vec<(i64, Changes)>;

struct Event {
    time: i64,
    /// The node of its source.
    input: usize,
    op: Op,
    row: Row,
}

fn random_events(rng: &mut Rng, count: usize) -> Vec<Event> {
    const KEYS: [&str; 4] = ["a", "b", "", "a key that is too long to be held inline"];
    let (mut time, parts) = (0, rng.i64(1..4));
    let event = |number: usize| {
        time += if rng.u8(..20) == 0 { rng.i64(0..30) } else { rng.i64(0..2) };
        let (input, or_null) = (
            usize::from(rng.u8(..3) == 0),
            |rng: &mut Rng, value: Value<'static>| if rng.u8(..8) == 0 { Value::Null } else { value },
        );
        let ops = [Op::Insert, Op::Insert, Op::Update, Op::Upsert, Op::Delete, Op::SafeDelete];
        let (op, id) =
            if input == 0 { (Op::Insert, 100 + number as i64) } else { (ops[rng.usize(..ops.len())], rng.i64(0..12)) };

        let fields =
            [KEYS[rng.usize(..KEYS.len())].into(), rng.i64(-2..9).into(), (f64::from(rng.i8(..)) / 4.0).into()];
        let row =
            [id.into(), rng.i64(0..parts).into()].into_iter().chain(fields.map(|value| or_null(rng, value))).collect();
        Event { time, input, op, row }
    };
    (0..count).map(event).collect()
}

struct Recorder(Arc<Mutex<Recorded>>);

impl Sink for Recorder {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let batch = &batches[0];
        let change = |row: usize| {
            (batch.change(row).op, batch.columns.iter().map(|column| column.value(row).into_owned()).collect())
        };
        self.0
            .lock()
            .unwrap()
            .extend(batch.steps.ranges().map(|rows| (batch.steps.times.get(rows.start), rows.map(change).collect())));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

fn batch_of(events: &[(usize, &Event)]) -> Batch {
    let columns = (0..WIDTH).map(|column| {
        Column::from_values(&schema()[column].ty, events.iter().map(|(_, event)| event.row[column].clone()))
    });
    let (times, sequences): (Vec<_>, Vec<_>) =
        events.iter().map(|(number, event)| (event.time, Step::sequence_of(*number as i64 + 1, false))).unzip();
    Batch::new(
        columns.collect(),
        events.iter().map(|(_, event)| event.op.into()).collect(),
        Steps::new(times, sequences),
    )
}

fn round(model: &Model, events: &[Event], first: usize, until: i64) -> Round {
    let arrival = |input: usize| {
        let own: Vec<_> = (first..).zip(events).filter(|(_, event)| event.input == input).collect();
        let (batch, origin) = (batch_of(&own), Origin { name: "events".into(), unit: "row" });
        (!own.is_empty()).then(|| Arrival {
            input: model.nodes[input].stream,
            positions: batch.steps.sequences.clone(),
            batch,
            origin,
        })
    };
    Round {
        arrivals: (0..2).filter_map(arrival).collect(),
        horizon: Some(Horizon { start: 0, until }),
        ..Round::default()
    }
}

struct Rig<'a> {
    model: &'a Model,
    records: Vec<(usize, Arc<Mutex<Recorded>>)>,
}

impl<'a> Rig<'a> {
    fn new(model: &'a Model, observed: &[usize]) -> Self {
        Self { model, records: observed.iter().map(|&node| (node, Arc::default())).collect() }
    }

    fn engine(&self) -> Engine {
        let output = |(node, record): &(usize, Arc<_>)| Output {
            streams: vec![self.model.nodes[*node].stream],
            sink: Box::new(Recorder(Arc::clone(record))),
        };
        Engine::new(&self.model.plan, self.records.iter().map(output).collect(), &[], Limits::default()).unwrap()
    }

    fn take(&self) -> Vec<Recorded> {
        self.records.iter().map(|(_, record)| std::mem::take(&mut *record.lock().unwrap())).collect()
    }

    /// Gives what was recorded, and the rejects.
    fn run(&self, events: &[Event], end: i64, largest_batch: usize, rng: &mut Rng) -> (Vec<Recorded>, Vec<String>) {
        let (mut engine, mut done, mut restore_at, mut rejects) =
            (self.engine(), 0, Some(events.len() / 2), Vec::new());
        while done < events.len() {
            let next = events.len().min(done + rng.usize(1..=largest_batch));
            let until = rng.i64(events[next - 1].time..=events.get(next).map_or(end, |event| event.time));
            rejects.extend(engine.run(round(self.model, &events[done..next], done, until)).unwrap());
            done = next;
            if restore_at.take_if(|at| done >= *at).is_some() {
                let saved = engine.save().unwrap();
                engine = self.engine();
                engine.restore(&saved).unwrap();
            }
        }
        rejects.extend(engine.run(round(self.model, &[], done, end)).unwrap());
        let mut rejects: Vec<String> = rejects.iter().map(ToString::to_string).collect();
        rejects.sort();
        (self.take(), rejects)
    }
}

/// The twin leaves open the order of a join's rows within a step, and whether a delete and an insert are an update.
fn normalised(operation: &Operation, recorded: &Recorded) -> Recorded {
    let Operation::Join { is_by_change, .. } = operation else { return recorded.clone() };
    let step = |(time, changes): &(i64, Changes)| {
        let mut counts = std::collections::BTreeMap::<(Row, bool), i64>::new();
        for (op, row) in changes {
            *counts.entry((row.clone(), *is_by_change || op.adds())).or_default() += if op.adds() { 1 } else { -1 };
        }
        let repeated = |((row, _), count): ((Row, bool), i64)| {
            vec![(if count > 0 { Op::Insert } else { Op::Delete }, row); count.unsigned_abs() as usize]
        };
        (*time, counts.into_iter().flat_map(repeated).collect::<Changes>())
    };
    recorded.iter().map(step).filter(|(_, changes)| !changes.is_empty()).collect()
}

/// Gives how many steps were compared.
fn check(seed: u64, event_count: usize, largest_batch: usize) -> usize {
    let mut rng = Rng::with_seed(seed);
    let (model, events) = (Model::random(&mut rng).unwrap(), random_events(&mut rng, event_count));
    let (end, mut twin, mut pending) =
        (events[events.len() - 1].time + 20, Twin::new(&model), events.iter().peekable());
    for now in 0..=end {
        twin.run(now, None);
        while let Some(event) = pending.next_if(|event| event.time == now) {
            twin.run(now, Some((event.input, (event.op, event.row.clone()))));
        }
    }

    // What is not observed is pruned, which must change nothing else.
    let observed: Vec<usize> =
        (0..model.nodes.len()).filter(|&node| node + 1 == model.nodes.len() || rng.bool()).collect();
    let (rig, pool) =
        (Rig::new(&model, &observed), rayon::ThreadPoolBuilder::new().num_threads(rng.usize(1..4)).build().unwrap());
    let (batched, single) =
        pool.install(|| (rig.run(&events, end, largest_batch, &mut rng), rig.run(&events, end, 1, &mut rng)));
    assert!(batched == single, "seed {seed}: the batch size changed the output of\n{}", model.plan.explain());
    for (&node, recorded) in observed.iter().zip(&batched.0) {
        let operation = &model.nodes[node].operation;
        let (actual, expected) = (normalised(operation, recorded), normalised(operation, &twin.outputs[node]));
        let step = (0..).find(|&step| actual.get(step) != expected.get(step) || step >= expected.len()).unwrap();
        assert_eq!(
            actual.get(step),
            expected.get(step),
            "seed {seed}, node {node}, {operation:?}, of\n{}",
            model.plan.explain()
        );
    }
    batched.0.iter().map(Vec::len).sum()
}

#[test]
fn random_plans_agree_with_the_twin() {
    let seeds = std::env::var("TWIN_SEEDS").map_or(400, |seeds| seeds.parse().unwrap());
    let steps: usize = (0..seeds).map(|seed| check(seed, 80, [2, 7, 80][seed as usize % 3])).sum();
    assert!(steps as u64 > 100 * seeds, "only {steps} steps were compared");
}

/// Only batches this large are shared among threads.
#[test]
fn large_batches_on_several_threads_agree_with_single_events() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let model = std::iter::repeat_with(|| Model::random(&mut rng).unwrap())
            .find(|model| !model.nodes.iter().any(|node| matches!(node.operation, Operation::Join { .. })))
            .unwrap();
        let (events, observed) = (random_events(&mut rng, 8000), (0..model.nodes.len()).collect::<Vec<_>>());
        let (rig, end) = (Rig::new(&model, &observed), events[events.len() - 1].time);
        let batched = rayon::ThreadPoolBuilder::new()
            .num_threads(3)
            .build()
            .unwrap()
            .install(|| rig.run(&events, end, 8000, &mut rng));
        assert!(batched == rig.run(&events, end, 3, &mut rng), "seed {seed}:\n{}", model.plan.explain());
    }
}

#[test]
fn a_dropped_partition_starts_afresh() {
    let is_partitioned = |operation: &Operation| match operation {
        Operation::Window(retain) => retain.key.is_none() && retain.groups.contains(&PART),
        Operation::Aggregate(summarise) => summarise.groups.contains(&PART),
        Operation::Join { is_partitioned, .. } => *is_partitioned,
        Operation::Inserts | Operation::Filter(_) | Operation::Scale | Operation::Union => true,
        _ => false,
    };
    let mut compared = 0;
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let (model, mut events) = (Model::random(&mut rng).unwrap(), random_events(&mut rng, 60));
        let mut observed = Vec::new();
        for (index, node) in model.nodes.iter().enumerate() {
            observed.extend(
                (is_partitioned(&node.operation) && node.inputs.iter().all(|input| observed.contains(input)))
                    .then_some(index),
            );
        }
        if observed.len() < 2 {
            continue;
        }
        events.iter_mut().for_each(|event| event.row[PART] = 7.into());
        let (rig, partition) =
            (Rig::new(&model, &observed), Key::new(&schema(), &[&[PART]]).of(&batch_of(&[(0, &events[0])])).encoded(0));
        let [mut used, mut fresh] = [rig.engine(), rig.engine()];
        used.run(round(&model, &events[..30], 0, events[29].time)).unwrap();
        (0..model.nodes.len()).for_each(|node| used.drop_partition(&format!("node {node}"), &partition));
        rig.take();
        let [after_drop, from_new] = [&mut used, &mut fresh].map(|engine| {
            engine.run(round(&model, &events[30..], 30, events[59].time + 20)).unwrap();
            rig.take()
        });
        assert!(after_drop == from_new, "seed {seed}:\n{}", model.plan.explain());
        compared += from_new[1..].iter().map(Vec::len).sum::<usize>();
    }
    assert!(compared > 1000);
}
