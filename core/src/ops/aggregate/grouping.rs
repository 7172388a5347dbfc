use millrace_kernels::compact;
use serde::{Deserialize, Serialize};

use super::fold::Run;
use super::program::{Action, Compiler, Groups, Instruction, Program};
use super::sliding::Sliding;
use super::{Accumulator, Aggregate, Coverage, Report, Setup};
use crate::data::{Step, Steps};
use crate::ops::HEAVY_ROWS;
use crate::plan::{Changes, Demand, Removal, Shape};
use crate::runtime::{Context, Operator};
use crate::state::{Key, RowQueue, RowStore, SlotTable, State, grow};
use crate::{Batch, Column, Result};

/// Numbers rows as they arrive, so that a delete can say which it means.
#[derive(Default, Serialize, Deserialize)]
struct Serials {
    rows: SlotTable,
    /// Zero for a row that has left.
    of_slot: Vec<i64>,
    count: i64,
}

impl Serials {
    fn of(&mut self, identity: &Key, batch: &Batch) -> Vec<i64> {
        self.rows.sweep(|slot| self.of_slot[slot as usize] == 0);
        let slots = self.rows.slots(&identity.of(batch));
        grow(&mut self.of_slot, self.rows.slot_count(), 0);
        let serial = |(row, slot): (usize, u32)| match batch.change(row).op {
            op if op.adds() => {
                self.count += 1;
                self.of_slot[slot as usize] = self.count;
                self.count
            }
            op if op.removes() => std::mem::take(&mut self.of_slot[slot as usize]),
            _ => 0,
        };
        slots.into_iter().enumerate().map(serial).collect()
    }
}

pub(super) struct Grouping {
    spec: Aggregate,
    key: Key,
    partition_key: Key,
    identity: Option<Key>,
    wanted: Demand,
    is_key: Vec<bool>,
    resets_when_empty: bool,
    reads_whole_groups: bool,

    slots: SlotTable,
    partitions: SlotTable,
    groups: Groups,
    /// The keys of each slot, if a group can be reported when none of its rows is in the batch.
    keys: RowStore,
    sliding: Sliding,
    serials: Serials,
    accumulators: Vec<Box<dyn Accumulator>>,
    program: Program,
}

impl Grouping {
    pub fn new(spec: &Aggregate, input: &Shape, wanted: &Demand) -> Self {
        let schema = &input.schema;
        let accumulator = |call: &super::Call| {
            let (types, removal) =
                (call.types(input), if call.coverage == Coverage::Present { &spec.removal } else { &Removal::Never });
            let returns = call.function.result_type(&types).expect("the plan has checked each call");
            (call.function.build)(&Setup { call, types, returns, removal })
        };
        let is_key = Demand::nothing(schema.len()).with_columns(&spec.keys()).columns;
        let is_argument = Demand::nothing(schema.len())
            .with_columns(spec.calls.iter().flat_map(|call| call.args.iter().chain(&call.filter)))
            .columns;
        Self {
            key: Key::new(schema, &[&spec.keys()]),
            partition_key: Key::new(schema, &[&spec.partition]),
            identity: spec.needs_serials().then(|| Key::new(schema, &[&spec.partition, spec.removal.columns()])),
            wanted: wanted.clone(),
            resets_when_empty: !spec.group.is_empty()
                || input.changes <= Changes::Exact && spec.calls.iter().all(|call| call.coverage == Coverage::Present),
            reads_whole_groups: spec.calls.iter().any(|call| call.function.gives_all_values()),
            slots: SlotTable::default(),
            partitions: SlotTable::default(),
            groups: Groups::default(),
            keys: RowStore::new(schema, &is_key),
            sliding: Sliding::new(RowQueue::new(schema, &is_argument)),
            is_key,
            serials: Serials::default(),
            accumulators: spec.calls.iter().map(accumulator).collect(),
            program: Program::default(),
            spec: spec.clone(),
        }
    }

    fn sweep(&mut self) {
        let Groups { sizes, open, closed, is_closed } = &self.groups;
        if self.resets_when_empty {
            self.slots.sweep(|slot| sizes[slot as usize] == 0 && is_closed.get(slot as usize) != Some(&true));
        }
        self.partitions.sweep(|partition| open[partition as usize].is_empty() && closed[partition as usize].is_empty());
    }

    /// The input's columns and the steps of the rows that the program reads.
    fn frame(&mut self, batch: Batch, slots: &[u32]) -> Batch {
        let Program { changes, rows, slots: read_slots, first_rows, timer_steps, .. } = &self.program;
        let changes = Batch::packed(changes.clone());
        if self.spec.report == Report::Batches
            || self.spec.report == Report::Groups && self.spec.removal.span().is_some()
        {
            if !first_rows.is_empty() {
                let key =
                    |(column, &is_key): (&Column, &bool)| if is_key { column.take(first_rows) } else { Column::Null };
                let keys: Vec<Column> = batch.columns.iter().zip(&self.is_key).map(key).collect();
                self.keys.write(&compact::gather(slots, first_rows), &keys, self.slots.slot_count());
            }
            let columns = (0..self.is_key.len()).map(|column| self.keys.read(column, read_slots)).collect();
            let timers = Steps::new(timer_steps.clone(), vec![Step::TIMER; timer_steps.len()]);
            return Batch { columns, changes, steps: Steps::concat([&batch.steps, &timers]).take(rows) };
        }
        let batch = Batch { changes: None, ..batch.pruned(&self.wanted.columns) };
        Batch { changes, ..if compact::is_whole(rows, batch.len()) { batch } else { batch.take(rows) } }
    }

    /// Rows of its own window that are due by `now` leave too.
    fn run(&mut self, batch: Batch, now: i64, context: &mut Context) -> Result<()> {
        self.sweep();
        let (slots, report) = (self.slots.slots(&self.key.of(&batch)), self.spec.report);
        grow(&mut self.groups.sizes, self.slots.slot_count(), 0);
        let mut partitions = Vec::new();
        if report == Report::Batches {
            partitions = self.partitions.slots(&self.partition_key.of(&batch));
            grow(&mut self.groups.is_closed, self.slots.slot_count(), false);
            grow(&mut self.groups.open, self.partitions.slot_count(), Vec::new());
            grow(&mut self.groups.closed, self.partitions.slot_count(), Vec::new());
        }
        let serials = self.identity.as_ref().map_or(Vec::new(), |identity| self.serials.of(identity, &batch));
        let times = self.spec.removal.span().map_or_else(Default::default, |_| batch.steps.times.listed());
        let turnover = self.spec.removal.span().map(|span| self.sliding.turn(span, &batch, &times, slots.clone(), now));
        let (changes, slots) =
            turnover.as_ref().map_or((&batch, &slots), |turnover| (&turnover.batch, &turnover.slots));
        self.program.clear();
        let mut compiler = Compiler {
            batch: changes,
            slots,
            groups: &mut self.groups,
            program: &mut self.program,
            wants_deletes: self.wanted.deletes,
            restarts_each_step: self.spec.restarts_each_step,
            resets_when_empty: self.resets_when_empty,
            is_grouped: !self.spec.group.is_empty(),
        };
        match &turnover {
            Some(turnover) => compiler.compile_sliding(report, &times, &turnover.dues),
            None => compiler.compile(report, &partitions),
        }

        let (mut failures, Program { instructions, rows, only_adds, .. }) = (Vec::new(), &self.program);
        let added = if *only_adds { &slots[..] } else { &[] };
        let run = Run {
            batch: changes,
            times: &batch.steps.times,
            serials: &serials,
            instructions,
            added,
            reads: rows.len(),
            slots: self.slots.slot_count(),
        };
        let results: Vec<Column> =
            self.accumulators.iter_mut().map(|accumulator| accumulator.run(&run, &mut failures)).collect();
        let mut output = self.frame(batch, slots);
        output.columns.extend(results);
        let output = context.without_failures(output, failures);
        context.emit(output)
    }
}

impl Operator for Grouping {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        if self.spec.removal.period().is_some() {
            batch = context.without_late(batch);
        }
        let most_rows = if self.reads_whole_groups { HEAVY_ROWS } else { usize::MAX };
        batch.in_parts(most_rows).try_for_each(|part| {
            let now = part.steps.times.last();
            self.run(part, now, context)
        })
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if self.next_due() > context.horizon.until {
            return Ok(());
        }
        self.run(Batch::empty(self.is_key.len()), context.horizon.until, context)
    }

    fn next_due(&self) -> i64 {
        self.sliding.next_due()
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        let own: [&mut dyn State; _] = [
            &mut self.slots,
            &mut self.partitions,
            &mut self.groups,
            &mut self.keys,
            &mut self.serials,
            &mut self.sliding,
        ];
        own.into_iter().chain(self.accumulators.iter_mut().map(|accumulator| accumulator.state())).collect()
    }

    fn state_bytes(&self) -> usize {
        let tables = self.slots.bytes()
            + self.partitions.bytes()
            + self.serials.rows.bytes()
            + size_of_val(&*self.serials.of_slot);
        self.groups.bytes()
            + tables
            + self.keys.bytes()
            + self.sliding.bytes()
            + self.accumulators.iter().map(|accumulator| accumulator.bytes()).sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for own in self.partitions.slots_in_partition(partition) {
            self.groups.open[own as usize].clear();
            self.groups.closed[own as usize].clear();
        }
        let mut instructions = Vec::new();
        for slot in self.slots.slots_in_partition(partition) {
            self.groups.sizes[slot as usize] = 0;
            self.groups.is_closed.get_mut(slot as usize).map(std::mem::take);
            instructions.push(Instruction { action: Action::Reset, slot, row: 0 });
        }
        self.serials
            .rows
            .slots_in_partition(partition)
            .into_iter()
            .for_each(|slot| self.serials.of_slot[slot as usize] = 0);
        let batch = Batch::empty(self.wanted.columns.len());
        let run = Run {
            added: &[],
            batch: &batch,
            times: &batch.steps.times,
            serials: &[],
            instructions: &instructions,
            reads: 0,
            slots: self.slots.slot_count(),
        };
        self.accumulators.iter_mut().for_each(|accumulator| _ = accumulator.run(&run, &mut Vec::new()));
    }
}
