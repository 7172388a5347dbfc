//! Turns a batch into instructions, and keeps count of each group's rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Report;
use crate::state::grow;
use crate::{Batch, Change, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Add,
    Remove,
    /// Gives the value for the next output row.
    Read,
    /// `Add`, then `Read`.
    AddAndRead,
    Reset,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub action: Action,
    pub slot: u32,
    pub row: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Groups {
    pub sizes: Vec<i64>,
    /// For [`Report::Batches`]: by partition, the groups of its open batch, and of the one before.
    pub open: Vec<Vec<u32>>,
    pub closed: Vec<Vec<u32>>,
    /// By slot, whether it is among the `closed`.
    pub is_closed: Vec<bool>,
}

impl Groups {
    pub fn bytes(&self) -> usize {
        let lists = self.open.iter().chain(&self.closed).map(|slots| size_of_val(slots) + size_of_val(&**slots));
        size_of_val(&*self.sizes) + self.is_closed.len() + lists.sum::<usize>()
    }
}

/// The work for one batch, and the output that it leads to.
#[derive(Default)]
pub(super) struct Program {
    pub instructions: Vec<Instruction>,
    /// Whether every row of the batch is added, and nothing else happens. Then there are no instructions.
    pub only_adds: bool,
    /// The time of each step that expiry causes. In `rows` they follow the rows that arrive.
    pub timer_steps: Vec<i64>,
    /// For each `Read`: the change to emit (none at all if they are inserts), and the input row that gives its step
    /// and its other columns.
    pub changes: Vec<Change>,
    pub rows: Vec<u32>,
    /// For each `Read`, if keys are stored and not taken from the input.
    pub slots: Vec<u32>,
    /// The rows whose keys must be stored.
    pub first_rows: Vec<u32>,
    /// The groups of the current step, each with its first row, and by slot whether it is among them.
    touched: Vec<(u32, u32)>,
    is_touched: Vec<bool>,
}

pub(super) struct Compiler<'a> {
    pub batch: &'a Batch,
    pub slots: &'a [u32],
    pub groups: &'a mut Groups,
    pub program: &'a mut Program,
    pub wants_deletes: bool,
    pub restarts_each_step: bool,
    /// Whether a group that empties forgets its past.
    pub resets_when_empty: bool,
    pub is_grouped: bool,
}

impl Program {
    pub fn clear(&mut self) {
        self.instructions.clear();
        self.only_adds = false;
        self.timer_steps.clear();
        self.changes.clear();
        self.rows.clear();
        self.slots.clear();
        self.first_rows.clear();
    }
}

impl Compiler<'_> {
    /// `partitions` has the slot of each row's partition, for [`Report::Batches`].
    pub fn compile(&mut self, report: Report, partitions: &[u32]) {
        let batch = self.batch;
        grow(&mut self.program.is_touched, self.groups.sizes.len(), false);
        match report {
            Report::Groups | Report::Rows if self.is_row_by_row() => self.add_and_read_each(),
            Report::Batches if batch.changes.is_none() => self.add_all_to_batches(partitions),
            Report::Groups => batch.steps.ranges().for_each(|step| self.step_by_group(step)),
            Report::Rows => batch.steps.ranges().for_each(|step| self.step_by_row(step)),
            Report::EachChange => (0..batch.len()).for_each(|row| self.each_change(row)),
            Report::Batches => self.batches(partitions),
        }
    }

    /// Whether each step is one insert, which gives one row.
    fn is_row_by_row(&self) -> bool {
        let is_plain = self.batch.changes.is_none() && !self.restarts_each_step && !self.wants_deletes;
        is_plain && self.batch.steps.ends().all()
    }

    fn add_and_read_each(&mut self) {
        self.slots.iter().for_each(|&slot| self.groups.sizes[slot as usize] += 1);
        let instruction = |(row, &slot): (u32, &u32)| Instruction { action: Action::AddAndRead, slot, row };
        self.program.instructions.extend((0..self.slots.len() as u32).zip(self.slots).map(instruction));
        self.program.rows.extend(0..self.slots.len() as u32);
    }

    fn add_all_to_batches(&mut self, partitions: &[u32]) {
        let (first_rows, sizes, mut count) = (&mut self.program.first_rows, &mut self.groups.sizes[..], 0);
        first_rows.resize(self.slots.len(), 0);
        let places = &mut first_rows[..];
        for (row, &slot) in (0..).zip(self.slots) {
            places[count] = row;
            count += usize::from(sizes[slot as usize] == 0);
            sizes[slot as usize] += 1;
        }
        first_rows.truncate(count);
        for &row in &*first_rows {
            self.groups.open[partitions[row as usize] as usize].push(self.slots[row as usize]);
        }
        self.program.only_adds = true;
    }

    /// The batch has the rows that arrive, at `times`, and then those that leave: each at its time in `dues`, or if
    /// there are none, with one of the last to arrive.
    pub fn compile_sliding(&mut self, report: Report, times: &[i64], dues: &[i64]) {
        grow(&mut self.program.is_touched, self.groups.sizes.len(), false);
        if report == Report::Rows && (!dues.is_empty() || times.len() == self.slots.len()) {
            return self.slide_rows(times, dues);
        }
        let (arrivals, mut expired) = (times.len(), 0);
        let unopposed = if dues.is_empty() { 2 * arrivals - self.slots.len() } else { arrivals };
        for (row, &now) in times.iter().chain(&[i64::MAX]).enumerate() {
            while dues.get(expired).is_some_and(|&due| due <= now) {
                let count = dues[expired..].iter().take_while(|&&due| due == dues[expired]).count();
                self.program.timer_steps.push(dues[expired]);
                self.slide_groups(
                    0..0,
                    arrivals + expired..arrivals + expired + count,
                    arrivals + self.program.timer_steps.len() - 1,
                );
                expired += count;
            }
            let leaving = row.checked_sub(unopposed).map_or(0..0, |ousted| arrivals + ousted..arrivals + ousted + 1);
            match report {
                _ if row == arrivals => {}
                Report::Rows if leaving.is_empty() => {
                    self.groups.sizes[self.slots[row] as usize] += 1;
                    self.push(Action::AddAndRead, self.slots[row], row);
                }
                Report::Rows => {
                    self.apply(row, Action::Add);
                    self.leave(leaving.start);
                    self.push(Action::Read, self.slots[row], row);
                }
                _ => self.slide_groups(row..row + 1, leaving, row),
            }
        }
        self.program.rows.extend(0..if report == Report::Rows { arrivals as u32 } else { 0 });
    }

    /// Each row that arrives is read, once those that are due by its time have left.
    #[inline(never)]
    fn slide_rows(&mut self, times: &[i64], dues: &[i64]) {
        let (sizes, mut instructions) = (&mut self.groups.sizes[..], std::mem::take(&mut self.program.instructions));
        let (mut arrived, mut expired) = (0, 0);
        instructions.reserve(self.slots.len());
        let (arriving, leaving) = self.slots.split_at(times.len());
        while arrived < times.len() || expired < dues.len() {
            let now = *times.get(arrived).unwrap_or(&i64::MAX);
            for (&slot, _) in leaving[expired..].iter().zip(&dues[expired..]).take_while(|(_, due)| **due <= now) {
                let instruction = Instruction { action: Action::Remove, slot, row: (times.len() + expired) as u32 };
                instructions.push(instruction);
                (sizes[slot as usize], expired) = (sizes[slot as usize] - 1, expired + 1);
                if sizes[slot as usize] == 0 && self.resets_when_empty {
                    instructions.push(Instruction { action: Action::Reset, ..instruction });
                }
            }
            let due = *dues.get(expired).unwrap_or(&i64::MAX);
            for (&slot, _) in arriving[arrived..].iter().zip(&times[arrived..]).take_while(|(_, time)| **time < due) {
                instructions.push(Instruction { action: Action::AddAndRead, slot, row: arrived as u32 });
                (sizes[slot as usize], arrived) = (sizes[slot as usize] + 1, arrived + 1);
            }
        }
        self.program.instructions = instructions;
        self.program.rows.extend(0..times.len() as u32);
    }

    #[inline(always)]
    fn leave(&mut self, row: usize) {
        self.apply(row, Action::Remove);
        self.settle(self.slots[row], row);
    }

    #[inline]
    fn slide_groups(&mut self, arriving: Range<usize>, leaving: Range<usize>, cause: usize) {
        for row in arriving.clone() {
            if self.groups.sizes[self.slots[row] as usize] == 0 {
                self.program.first_rows.push(row as u32);
            }
            self.apply(row, Action::Add);
        }
        leaving.clone().for_each(|row| self.apply(row, Action::Remove));
        for row in arriving.clone().chain(leaving.clone()) {
            if !std::mem::replace(&mut self.program.is_touched[self.slots[row] as usize], true) {
                self.read_stored(self.slots[row], cause);
                self.settle(self.slots[row], row);
            }
        }
        arriving.chain(leaving).for_each(|row| self.program.is_touched[self.slots[row] as usize] = false);
    }

    #[inline(always)]
    fn push(&mut self, action: Action, slot: u32, row: usize) {
        self.program.instructions.push(Instruction { action, slot, row: row as u32 });
    }

    #[inline(always)]
    fn read(&mut self, slot: u32, row: usize, change: Change) {
        self.push(Action::Read, slot, row);
        self.program.changes.push(change);
        self.program.rows.push(row as u32);
    }

    #[inline(always)]
    fn apply(&mut self, row: usize, action: Action) {
        let slot = self.slots[row];
        let size = &mut self.groups.sizes[slot as usize];
        // An outer join can delete a padded row that it never inserted.
        *size = if action == Action::Add { *size + 1 } else { (*size - 1).max(0) };
        self.push(action, slot, row);
    }

    /// Adds come first, because a row can enter and leave in one step.
    #[inline(always)]
    fn apply_step(&mut self, step: Range<usize>) {
        let batch = self.batch;
        step.clone().filter(|&row| batch.change(row).op.adds()).for_each(|row| self.apply(row, Action::Add));
        step.filter(|&row| batch.change(row).op.removes()).for_each(|row| self.apply(row, Action::Remove));
    }

    #[inline(always)]
    fn settle(&mut self, slot: u32, row: usize) {
        let size = &mut self.groups.sizes[slot as usize];
        if self.restarts_each_step || *size == 0 && self.resets_when_empty {
            *size = 0;
            self.push(Action::Reset, slot, row);
        }
    }

    #[inline(always)]
    fn step_by_row(&mut self, step: Range<usize>) {
        if step.len() == 1 && self.batch.change(step.start).op == Op::Insert && !self.restarts_each_step {
            self.apply(step.start, Action::Add);
            return self.read(self.slots[step.start], step.start, Op::Insert.into());
        }
        self.apply_step(step.clone());
        for row in step.clone() {
            let change = self.batch.change(row);
            if change.op.adds() || change.op == Op::Old || change.op.removes() && self.wants_deletes {
                self.read(self.slots[row], row, change);
            }
        }
        step.for_each(|row| self.settle(self.slots[row], row));
    }

    fn step_by_group(&mut self, step: Range<usize>) {
        let mut touched = std::mem::take(&mut self.program.touched);
        for row in step.clone() {
            let slot = self.slots[row];
            if !std::mem::replace(&mut self.program.is_touched[slot as usize], true) {
                touched.push((slot, row as u32));
            }
        }
        if self.wants_deletes {
            touched.iter().for_each(|&(slot, row)| self.read(slot, row as usize, Op::Delete.into()));
        }
        self.apply_step(step);
        for (slot, row) in touched.drain(..) {
            self.program.is_touched[slot as usize] = false;
            self.read(slot, row as usize, Op::Insert.into());
            self.settle(slot, row as usize);
        }
        self.program.touched = touched;
    }

    fn each_change(&mut self, row: usize) {
        let (change, slot) = (self.batch.change(row), self.slots[row]);
        let is_within_group = |old: usize| self.slots[old] == self.slots[old + 1];
        let size = self.groups.sizes[slot as usize];
        match change.op {
            Op::Old if is_within_group(row) => self.read(slot, row, change),
            Op::New if is_within_group(row - 1) => {
                self.apply(row - 1, Action::Remove);
                self.apply(row, Action::Add);
                self.read(slot, row, change);
            }
            op if op.adds() => {
                if size > 0 {
                    self.read(slot, row, change.with(Op::Old));
                }
                self.apply(row, Action::Add);
                self.read(slot, row, change.with(if size > 0 { Op::New } else { Op::Insert }));
            }
            op if op.removes() && size > 0 => {
                self.read(slot, row, change.with(if size > 1 { Op::Old } else { Op::Delete }));
                self.apply(row, Action::Remove);
                if size > 1 { self.read(slot, row, change.with(Op::New)) } else { self.push(Action::Reset, slot, row) }
            }
            _ => {}
        }
    }

    fn batches(&mut self, partitions: &[u32]) {
        for (row, (&slot, &partition)) in self.slots.iter().zip(partitions).enumerate() {
            match self.batch.change(row).op {
                Op::BatchEnd => self.end_batch(partition, row),
                Op::EmptyStep if self.is_grouped => {}
                Op::EmptyStep => {
                    self.program.first_rows.push(row as u32);
                    self.read_stored(slot, row);
                }
                _ => {
                    if self.groups.sizes[slot as usize] == 0 {
                        self.groups.open[partition as usize].push(slot);
                        self.program.first_rows.push(row as u32);
                    }
                    self.apply(row, Action::Add);
                }
            }
        }
    }

    #[inline(always)]
    fn read_stored(&mut self, slot: u32, row: usize) {
        self.push(Action::Read, slot, row);
        self.program.rows.push(row as u32);
        self.program.slots.push(slot);
    }

    fn end_batch(&mut self, partition: u32, row: usize) {
        let (Groups { sizes, open, closed, is_closed }, program) = (&mut *self.groups, &mut *self.program);
        let (open, closed) = (&mut open[partition as usize], &mut closed[partition as usize]);
        closed.iter().for_each(|&slot| is_closed[slot as usize] = false);
        closed.retain(|&slot| sizes[slot as usize] == 0);
        open.iter().for_each(|&slot| (sizes[slot as usize], is_closed[slot as usize]) = (0, true));

        let instruction = |action: Action, slot: u32| Instruction { action, slot, row: row as u32 };
        program.instructions.extend(
            open.iter().flat_map(|&slot| [Action::Read, Action::Reset].map(|action| instruction(action, slot))),
        );
        // The cells of groups that have emptied are all alike, so one stands for them and stays in the cache.
        program.instructions.extend(closed.iter().map(|_| instruction(Action::Read, closed[0])));
        program.slots.extend(open.iter().chain(&*closed));
        program.rows.resize(program.slots.len(), row as u32);
        std::mem::swap(open, closed);
        open.clear();
    }
}
