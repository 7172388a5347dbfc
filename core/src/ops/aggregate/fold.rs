//! Runs a program over the cells of one aggregate call.

use std::borrow::Cow;
use std::collections::BTreeMap;

use millrace_kernels::Bits;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::program::{Action, Instruction};
use super::{Call, Coverage, Setup};
use crate::data::{ColumnBuilder, Series};
use crate::state::{State, grow};
use crate::{Batch, Column, Failures, Fault, Type, Value};

/// The arguments of a call, for each row of a batch.
pub struct Inputs<'a> {
    batch: &'a Batch,
    args: &'a [usize],
    words: [&'a [i64]; 2],
    times: &'a Series,
    serials: &'a [i64],
}

impl Inputs<'_> {
    /// Only for the first two arguments.
    #[inline(always)]
    pub fn word(&self, arg: usize, row: usize) -> i64 {
        self.words[arg][row]
    }

    #[inline(always)]
    pub fn double(&self, arg: usize, row: usize) -> f64 {
        f64::from_bits(self.word(arg, row) as u64)
    }

    #[inline]
    pub fn value(&self, arg: usize, row: usize) -> Value<'_> {
        self.batch.columns[self.args[arg]].value(row)
    }

    #[inline]
    pub fn is_valid(&self, arg: usize, row: usize) -> bool {
        self.batch.columns[self.args[arg]].is_valid(row)
    }

    pub fn change(&self, row: usize) -> crate::Change {
        self.batch.change(row)
    }

    /// When the row arrived, if rows leave by key. A delete has the number of its insert.
    #[inline]
    pub fn serial(&self, row: usize) -> Option<i64> {
        self.serials.get(row).copied()
    }
}

/// The arithmetic of an aggregate. A cell is its state for one group.
pub trait Fold: Send + 'static {
    type Cell: Clone + Default + Serialize + DeserializeOwned + Send;

    fn add(&self, cell: &mut Self::Cell, inputs: &Inputs, row: usize);

    fn remove(&self, cell: &mut Self::Cell, inputs: &Inputs, row: usize);

    fn read<'a>(&self, cell: &'a Self::Cell) -> Result<Value<'a>, Fault>;

    /// What the cell holds besides itself.
    fn heap_bytes(&self, _cell: &Self::Cell) -> usize {
        0
    }
}

pub struct Run<'a> {
    pub(super) batch: &'a Batch,
    /// Of the rows that are added.
    pub(super) times: &'a Series,
    pub(super) serials: &'a [i64],
    pub(super) instructions: &'a [Instruction],
    /// The slot of each row, if every row is to be added.
    pub(super) added: &'a [u32],
    pub(super) reads: usize,
    pub(super) slots: usize,
}

/// A [`Fold`] with its cells, as [`accumulator`] makes it.
pub trait Accumulator: Send {
    /// Gives a value for each read. One that has none is added to `failures`.
    fn run(&mut self, run: &Run, failures: &mut Failures) -> Column;

    fn state(&mut self) -> &mut dyn State;

    fn bytes(&self) -> usize;
}

pub fn accumulator<F: Fold>(fold: F, setup: &Setup) -> Box<dyn Accumulator> {
    Box::new(Folding {
        fold,
        call: setup.call.clone(),
        returns: setup.returns.clone(),
        state: (Vec::new(), Vec::new()),
    })
}

/// What `distinct` and [`Coverage::Timed`] remember of a group.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Gate {
    counts: BTreeMap<Value<'static>, u64>,
    started: Option<i64>,
}

enum Passage {
    Blocked,
    Open,
    /// The cell starts again, and then the row goes in.
    Afresh,
}

impl Gate {
    fn pass(&mut self, call: &Call, action: Action, inputs: &Inputs, row: usize) -> Passage {
        let mut passage = Passage::Open;
        if let Coverage::Timed(period) = call.coverage {
            let now = inputs.times.get(row);
            if self.started.is_none_or(|started| now - started >= period) {
                (*self, passage) = (Self { started: Some(now), ..Self::default() }, Passage::Afresh);
            }
        }
        if !call.is_distinct {
            return passage;
        }
        let value = inputs.value(0, row).into_owned();
        let count = self.counts.remove(&value).unwrap_or(0);
        let now = if action == Action::Remove { count.saturating_sub(1) } else { count + 1 };
        if now > 0 {
            self.counts.insert(value, now);
        }
        if count + now == 1 { passage } else { Passage::Blocked }
    }
}

struct Folding<F: Fold> {
    fold: F,
    call: Call,
    returns: Type,
    state: (Vec<F::Cell>, Vec<Gate>),
}

/// The rows that count for a call; `None` for all.
fn counted_rows(call: &Call, batch: &Batch) -> Option<Bits> {
    let args = call.args.iter().filter(|_| !call.function.takes_nulls).map(|&column| &batch.columns[column]);
    let chosen =
        call.filter.map(|column| Bits::from_fn(batch.len(), |row| batch.columns[column].value(row).word() != 0));
    let ever = (call.coverage != Coverage::Present).then(|| batch.rows_where(|change| change.op.adds()));
    let counted = Column::joint_validity(args, batch.len())
        .into_iter()
        .chain(chosen)
        .chain(ever)
        .reduce(|all, next| all.and(&next))?;
    // A marker is neither added nor removed, so its nulls need not slow the other rows.
    Some(counted.or(&batch.rows_where(|change| !change.op.adds() && !change.op.removes())))
        .filter(|counted| !counted.all())
}

#[cold]
fn fail(fault: Fault, results: &mut ColumnBuilder, failures: &mut Failures) {
    failures.push((results.rows() as u32, fault));
    results.push_null();
}

/// Follows `instructions`. A row is left out unless `admits` passes it.
#[inline(always)]
fn follow<F: Fold>(
    (fold, cells, inputs): (&F, &mut [F::Cell], &Inputs),
    instructions: &[Instruction],
    mut admits: impl FnMut(Action, u32, usize, &mut F::Cell) -> bool,
    (results, failures): (&mut ColumnBuilder, &mut Failures),
) {
    for &Instruction { action, slot, row } in instructions {
        let (cell, row) = (&mut cells[slot as usize], row as usize);
        let is_admitted = admits(action, slot, row, cell);
        if action == Action::Remove {
            if is_admitted {
                fold.remove(cell, inputs, row);
            }
        } else if action == Action::Reset {
            *cell = F::Cell::default();
        } else {
            if action != Action::Read && is_admitted {
                fold.add(cell, inputs, row);
            }
            if action != Action::Add {
                match fold.read(cell) {
                    Ok(value) => results.push(&value),
                    Err(fault) => fail(fault, results, failures),
                }
            }
        }
    }
}

/// Apart, so that the compiler knows that the cells are not the inputs.
#[inline(never)]
fn add_all<F: Fold>(fold: &F, cells: &mut [F::Cell], inputs: &Inputs, slots: &[u32]) {
    slots.iter().enumerate().for_each(|(row, &slot)| fold.add(&mut cells[slot as usize], inputs, row));
}

#[inline(never)]
fn follow_all<F: Fold>(
    fold: &F,
    cells: &mut [F::Cell],
    inputs: &Inputs,
    instructions: &[Instruction],
    results: &mut ColumnBuilder,
    failures: &mut Failures,
) {
    follow((fold, cells, inputs), instructions, |_, _, _, _| true, (results, failures));
}

impl<F: Fold> Accumulator for Folding<F> {
    fn run(&mut self, run: &Run, failures: &mut Failures) -> Column {
        let Self { fold, call, returns, state: (cells, gates) } = self;
        let is_gated = call.is_distinct || matches!(call.coverage, Coverage::Timed(_));
        grow(cells, run.slots, F::Cell::default());
        grow(gates, if is_gated { run.slots } else { 0 }, Gate::default());
        let Run { batch, times, serials, .. } = *run;
        let words =
            [0, 1].map(|arg| call.args.get(arg).map_or(Cow::default(), |&at| batch.columns[at].words(batch.len())));
        let inputs = Inputs { batch, args: &call.args, words: [&words[0], &words[1]], times, serials };
        let (counted, mut results) = (counted_rows(call, batch), ColumnBuilder::new(returns, run.reads));
        if counted.is_none() && !is_gated {
            add_all(fold, cells, &inputs, run.added);
            follow_all(fold, cells, &inputs, run.instructions, &mut results, failures);
            return results.finish();
        }
        let admits = |action: Action, slot: u32, row: usize, cell: &mut F::Cell| {
            let gate = gates.get_mut(slot as usize);
            match action {
                Action::Read => return true,
                Action::Reset => gate.into_iter().for_each(|gate| *gate = Gate::default()),
                _ if counted.as_ref().is_some_and(|counted| !counted.get(row)) => return false,
                _ => match gate.map_or(Passage::Open, |gate| gate.pass(call, action, &inputs, row)) {
                    Passage::Blocked => return false,
                    Passage::Afresh => *cell = F::Cell::default(),
                    Passage::Open => {}
                },
            }
            true
        };
        let adds = (0..).zip(run.added).map(|(row, &slot)| Instruction { action: Action::Add, slot, row });
        let instructions: Cow<[Instruction]> =
            if run.added.is_empty() { run.instructions.into() } else { adds.collect() };
        follow((fold, cells, &inputs), &instructions, admits, (&mut results, failures));
        results.finish()
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }

    fn bytes(&self) -> usize {
        let (cells, gates) = &self.state;
        let distinct: usize = gates.iter().flat_map(|gate| gate.counts.keys()).map(|value| 2 * value.size()).sum();
        size_of_val(&**cells)
            + size_of_val(&**gates)
            + distinct
            + cells.iter().map(|cell| self.fold.heap_bytes(cell)).sum::<usize>()
    }
}
