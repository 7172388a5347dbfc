//! Sends rows through a plan in batches of any size, with a save and restore between some of them.

use std::sync::{Arc, Mutex};

use millrace_core::data::{Step, Steps};
use millrace_core::io::{Origin, Sink};
use millrace_core::runtime::{Arrival, Horizon, Output, Round};
use millrace_core::{Batch, Column, Engine, Plan, Result, Stream, Type, Value};

pub type Row = Vec<Value<'static>>;

pub struct Event {
    /// Its place among the plan's inputs.
    pub input: usize,
    pub time: i64,
    pub row: Row,
}

struct Collector(Arc<Mutex<Vec<Row>>>);

impl Sink for Collector {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let Batch { columns, steps, .. } = &batches[0];
        let row = |row: usize| {
            let step = [steps.times.get(row), Step::number_of(steps.sequences.get(row))].map(Value::from);
            columns.iter().map(|column| column.value(row).into_owned()).chain(step).collect()
        };
        self.0.lock().unwrap().extend((0..steps.len()).map(row));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

fn arrival(plan: &Plan, input: usize, events: &[Event], first_number: usize) -> Arrival {
    let own: Vec<(i64, &Event)> =
        (first_number as i64..).zip(events).filter(|(_, event)| event.input == input).collect();
    let column =
        |(index, ty): (usize, &Type)| Column::from_values(ty, own.iter().map(|(_, event)| event.row[index].borrowed()));
    let (times, sequences): (Vec<_>, Vec<_>) =
        own.iter().map(|(number, event)| (event.time, Step::sequence_of(*number, false))).unzip();
    let input = plan.inputs[input].stream;
    let batch = Batch::new(
        plan.schema(input).types().enumerate().map(column).collect(),
        Vec::new(),
        Steps::new(times, sequences),
    );
    Arrival {
        input,
        positions: batch.steps.sequences.clone(),
        batch,
        origin: Origin { name: "test".into(), unit: "row" },
    }
}

/// Gives the rows, and the position and reason of each reject. A row ends with the time of its step and the number of
/// its event, from 1. `cut` gives the size of each batch.
pub fn run(plan: &Plan, output: Stream, events: &[Event], mut cut: impl FnMut() -> usize) -> (Vec<Row>, Vec<String>) {
    let collected = Arc::<Mutex<Vec<Row>>>::default();
    let start = || {
        let outputs = vec![Output { streams: vec![output], sink: Box::new(Collector(collected.clone())) }];
        Engine::new(plan, outputs, &[], Default::default()).unwrap()
    };
    let (mut engine, mut done, mut rejects) = (start(), 0, Vec::new());
    while done < events.len() {
        let part = &events[done..events.len().min(done + cut())];
        let arrivals = (0..plan.inputs.len()).map(|input| arrival(plan, input, part, done + 1));
        let arrivals = arrivals.filter(|arrival| !arrival.batch.is_empty()).collect();
        let horizon = Some(Horizon { start: events[0].time, until: part[part.len() - 1].time });
        rejects.extend(
            engine.run(Round { arrivals, horizon, ..Round::default() }).unwrap().iter().map(ToString::to_string),
        );
        done += part.len();
        if done % 29 == 0 {
            let saved = engine.save().unwrap();
            engine = start();
            engine.restore(&saved).unwrap();
        }
    }
    (std::mem::take(&mut *collected.lock().unwrap()), rejects)
}
