//! What a join keeps, and how tuples of row numbers become a batch.

use std::collections::VecDeque;

use millrace_kernels::{Bits, NONE, compact};
use serde::{Deserialize, Serialize};

use super::{Join, Report};
use crate::data::Steps;
use crate::expr::ColumnEvaluator;
use crate::ops::FLUSH_ROWS;
use crate::plan::{Demand, Removal, Shape};
use crate::runtime::{Context, Operator};
use crate::state::{Chains, Key, RowStore, SlotTable, State, grow};
use crate::{Batch, Change, Column, Op, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct SideState {
    store: RowStore,
    /// The rows of each partition, by arrival.
    members: Chains,
    identities: SlotTable,
    row_of_identity: Vec<u32>,
    /// Rows that leave by themselves, oldest first, and by row when.
    expiring: VecDeque<u32>,
    pub dues: Vec<i64>,
}

impl SideState {
    /// Lets a delete find an arriving row.
    #[inline(always)]
    pub fn register(&mut self, arrivals: &Arrivals, at: usize) {
        if let Some(&partition) = arrivals.partitions.get(at) {
            self.members.push(partition, arrivals.rows[at]);
        }
        if let Some(&identity) = arrivals.identities.get(at) {
            self.row_of_identity[identity as usize] = arrivals.rows[at];
        }
    }
}

/// The rows at each end, by the slot of their key.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct LinkState {
    slots: SlotTable,
    pub ends: [Chains; 2],
}

/// One side's rows in this round. The vectors are by row of `batch`.
#[derive(Default)]
pub(super) struct Arrivals {
    pub batch: Batch,
    /// What stands for the row in a tuple: where it is stored, or for a side that is not, its place in `batch`.
    pub rows: Vec<u32>,
    /// For each of the side's ends, the slot of its key, or [`NONE`] if it can match nothing.
    pub slots: Vec<Vec<u32>>,
    partitions: Vec<u32>,
    identities: Vec<u32>,
    /// Where its steps start among those of all sides.
    pub first_step: u32,
}

pub(super) struct JoinedSide {
    pub stored: Option<Removal>,
    pub is_silent: bool,
    /// The links that it is at, each with which end, and its key there.
    pub ends: Vec<(usize, usize, Key)>,
    partition: Key,
    partition_width: usize,
    identity: Key,
    pub state: SideState,
    pub arrivals: Arrivals,
    released: Vec<u32>,
    /// Its row in each output tuple.
    pub output: Vec<u32>,
}

pub(super) struct Joining {
    spec: Join,
    pub keeps: Vec<[bool; 2]>,
    pub wanted: Demand,
    /// The side and the column there of each output column.
    origins: Vec<(usize, usize)>,
    tested: Vec<bool>,
    pub sides: Vec<JoinedSide>,
    pub links: Vec<LinkState>,
    partitions: SlotTable,

    /// The steps of all sides' arrivals, end to end.
    pub steps: Steps,
    pub changes: Vec<Change>,
    pub causes: Vec<u32>,
    /// What has passed the condition of a step that is not yet complete.
    held: Vec<Batch>,
    held_bytes: usize,
    pub scratch: super::by_step::Scratch,
}

impl Joining {
    pub fn new(spec: &Join, inputs: &[&Shape], wanted: &Demand) -> Self {
        let read = spec.read_columns(inputs, wanted);
        let side = |(index, side): (usize, &super::Side)| {
            let schema = &inputs[index].schema;
            let ends = (0..spec.links.len())
                .flat_map(|link| [(link, 0), (link, 1)])
                .filter(|&(link, end)| spec.side_at(link, end) == index);
            let (members, identities) = Default::default();
            JoinedSide {
                stored: side.stored.clone(),
                is_silent: side.is_silent,
                ends: ends
                    .map(|(link, end)| (link, end, Key::new(schema, &[&side.partition, &spec.links[link].keys[end]])))
                    .collect(),
                partition: Key::new(schema, &[&side.partition]),
                partition_width: side.partition.len(),
                identity: Key::new(schema, &[&side.partition, side.stored.as_ref().map_or(&[], Removal::columns)]),
                state: SideState {
                    store: RowStore::new(schema, &read[index]),
                    members,
                    identities,
                    row_of_identity: Vec::new(),
                    expiring: VecDeque::new(),
                    dues: Vec::new(),
                },
                arrivals: Arrivals::default(),
                released: Vec::new(),
                output: Vec::new(),
            }
        };
        let tested: Vec<usize> = spec.condition.iter().flat_map(crate::Expr::columns).collect();
        Self {
            keeps: spec.effective_keeps(),
            wanted: wanted.clone(),
            origins: inputs
                .iter()
                .enumerate()
                .flat_map(|(side, input)| (0..input.schema.len()).map(move |column| (side, column)))
                .collect(),
            tested: Demand::nothing(wanted.columns.len()).with_columns(&tested).columns,
            sides: spec.sides.iter().enumerate().map(side).collect(),
            links: spec.links.iter().map(|_| LinkState::default()).collect(),
            partitions: SlotTable::default(),
            steps: Steps::default(),
            changes: Vec::new(),
            causes: Vec::new(),
            held: Vec::new(),
            held_bytes: 0,
            scratch: super::by_step::Scratch::new(spec),
            spec: spec.clone(),
        }
    }

    /// Stores a side's rows and finds their slots, though no other side can see them yet.
    fn prepare(&mut self, index: usize, batch: Batch, first_step: usize) {
        let side = &mut self.sides[index];
        let mut arrivals =
            Arrivals { first_step: first_step as u32, slots: vec![Vec::new(); side.ends.len()], ..Arrivals::default() };
        if !batch.is_empty() {
            // A delete that emits nothing needs neither a place nor a key.
            let probes_deletes = !side.is_silent && (self.wanted.deletes || self.spec.report != Report::Steps);
            let adds = (!probes_deletes && batch.changes.is_some())
                .then(|| compact::indices(&batch.rows_where(|change| change.op.adds())));
            let probes =
                adds.as_ref().map_or_else(|| batch.clone(), |adds| Batch { changes: None, ..batch.clone() }.take(adds));
            let spread = |values: Vec<u32>| match &adds {
                None => values,
                Some(adds) => {
                    let mut spread = vec![NONE; batch.len()];
                    adds.iter().zip(values).for_each(|(&row, value)| spread[row as usize] = value);
                    spread
                }
            };
            let is_looked_up =
                self.spec.sides.iter().filter(|side| !side.is_silent).count() == 1 && side.stored.is_none();
            for ((link, _, key), slots) in side.ends.iter().zip(&mut arrivals.slots) {
                let (table, keys) = (&mut self.links[*link].slots, key.of(&probes));
                let mut found = if is_looked_up { table.find(&keys) } else { table.slots(&keys) };
                if let Some(complete) = keys.complete(side.partition_width).filter(|_| !self.spec.matches_null) {
                    compact::indices(&complete.inverted()).into_iter().for_each(|row| found[row as usize] = NONE);
                }
                *slots = spread(found);
            }
            let state = &mut side.state;
            if let Some(removal) = &side.stored {
                arrivals.rows = spread(state.store.append(&probes.columns, probes.len()));
                match removal.period() {
                    Some(period) => {
                        state.expiring.extend(&arrivals.rows);
                        grow(&mut state.dues, state.store.capacity(), 0);
                        for (&row, time) in arrivals.rows.iter().zip(&*batch.steps.times.listed()) {
                            state.dues[row as usize] = time + period;
                        }
                    }
                    // Only these find rows by their partition.
                    None if *removal != Removal::OldestFirst && side.partition.is_empty() => {}
                    None => arrivals.partitions = self.partitions.slots(&side.partition.of(&batch)),
                }
                if let Removal::ByKey(_) = removal {
                    state.identities.sweep(|slot| state.row_of_identity[slot as usize] == NONE);
                    arrivals.identities = state.identities.slots(&side.identity.of(&batch));
                    grow(&mut state.row_of_identity, state.identities.slot_count(), NONE);
                }
                if probes_deletes && batch.changes.is_some() {
                    side.released.extend(
                        (0..batch.len()).filter(|&row| !batch.change(row).op.adds()).map(|row| arrivals.rows[row]),
                    );
                }
            } else {
                arrivals.rows = (0..batch.len() as u32).collect();
            }
        }
        side.arrivals = Arrivals { batch, ..arrivals };
    }

    #[inline(always)]
    pub fn link(&mut self, side: usize, at: usize) {
        self.register(side, at);
        self.expose(side, at);
    }

    #[inline(always)]
    pub fn register(&mut self, side: usize, at: usize) {
        let JoinedSide { state, arrivals, .. } = &mut self.sides[side];
        state.register(arrivals, at);
    }

    /// Lets other sides see an arriving row.
    #[inline(always)]
    pub fn expose(&mut self, side: usize, at: usize) {
        let JoinedSide { stored: Some(_), ends, arrivals, .. } = &self.sides[side] else { return };
        for ((link, end, _), slots) in ends.iter().zip(&arrivals.slots) {
            if slots[at] != NONE {
                self.links[*link].ends[*end].push(slots[at], arrivals.rows[at]);
            }
        }
    }

    /// The stored row that an arriving delete means, which from now on cannot be found again.
    #[inline(always)]
    pub fn claim(&mut self, side: usize, at: usize) -> u32 {
        let JoinedSide { stored: Some(_), state, arrivals, .. } = &mut self.sides[side] else { return NONE };
        let row = match arrivals.identities.get(at) {
            Some(&identity) => std::mem::replace(&mut state.row_of_identity[identity as usize], NONE),
            None => arrivals.partitions.get(at).map_or(NONE, |&partition| state.members.oldest(partition)),
        };
        state.members.remove(row);
        row
    }

    /// Lets go of the rows that leave by themselves, if they are due by `now`.
    pub fn expire(&mut self, now: i64) {
        for JoinedSide { state: SideState { expiring, dues, .. }, ends, released, .. } in &mut self.sides {
            let first = released.len();
            released.extend(std::iter::from_fn(|| expiring.pop_front_if(|row| dues[*row as usize] <= now)));
            for (link, end, _) in &*ends {
                let chains = &mut self.links[*link].ends[*end];
                released[first..].iter().for_each(|&row| _ = chains.remove(row));
            }
        }
    }

    /// Hides a [claimed](Self::claim) row from other sides.
    #[inline(always)]
    pub fn unlink(&mut self, side: usize, row: u32) {
        if row != NONE {
            let side = &mut self.sides[side];
            side.ends.iter().for_each(|(link, end, _)| _ = self.links[*link].ends[*end].remove(row));
            side.released.push(row);
        }
    }

    #[inline(always)]
    pub fn emit_pair(&mut self, side: usize, own: u32, other: u32, change: Change, cause: u32) {
        self.sides[side].output.push(own);
        self.sides[1 - side].output.push(other);
        self.changes.push(change);
        self.causes.push(cause);
    }

    fn gather(&self, is_gathered: impl Fn(usize) -> bool, rows: &[Vec<u32>]) -> Vec<Column> {
        let column = |(index, &(side, column)): (usize, &(usize, usize))| match &self.sides[side] {
            _ if !is_gathered(index) => Column::Null,
            JoinedSide { stored: Some(_), state, .. } => state.store.read(column, &rows[side]),
            JoinedSide { arrivals, .. } if compact::is_whole(&rows[side], arrivals.batch.len()) => {
                arrivals.batch.columns[column].clone()
            }
            JoinedSide { arrivals, .. } => arrivals.batch.columns[column].take_or_null(&rows[side]),
        };
        self.origins.iter().enumerate().map(column).collect()
    }

    /// Tests the tuples so far, and gathers the columns of those that pass.
    fn materialise(&mut self, context: &mut Context) -> Batch {
        let mut rows: Vec<Vec<u32>> = self.sides.iter_mut().map(|side| std::mem::take(&mut side.output)).collect();
        let (changes, causes) = (std::mem::take(&mut self.changes), std::mem::take(&mut self.causes));
        let is_in_order = compact::is_whole(&causes, self.steps.len());
        let mut batch =
            Batch::new(Vec::new(), changes, if is_in_order { self.steps.clone() } else { self.steps.take(&causes) });
        if let Some(condition) = &self.spec.condition {
            batch.columns = self.gather(|column| self.tested[column], &rows);
            let mut evaluator = ColumnEvaluator::new(&batch);
            let mut passed: Bits = evaluator.test(condition);
            if !evaluator.failures.is_empty() {
                passed = passed.and(&context.survivors(&batch, evaluator.failures));
            }
            let passed = compact::indices(&passed);
            rows.iter_mut().for_each(|rows| *rows = compact::gather(rows, &passed));
            batch = batch.with_columns(Vec::new()).take(&passed);
        }
        Batch { columns: self.gather(|column| self.wanted.columns[column], &rows), ..batch }
    }

    /// Call it within a step. A step leaves whole, so its rows count against the memory limit.
    #[inline(always)]
    pub fn hold_if_full(&mut self, context: &mut Context) -> Result<()> {
        if self.causes.len() < 4 * FLUSH_ROWS {
            return Ok(());
        }
        let batch = self.materialise(context);
        self.held_bytes += batch.bytes();
        self.held.push(batch);
        context.check_memory(2 * self.held_bytes)
    }

    /// Call it between steps.
    #[inline(always)]
    pub fn flush_if_full(&mut self, context: &mut Context) -> Result<()> {
        if self.causes.len() < FLUSH_ROWS && self.held.is_empty() { Ok(()) } else { self.flush(context) }
    }

    fn flush(&mut self, context: &mut Context) -> Result<()> {
        if self.causes.is_empty() && self.held.is_empty() {
            return Ok(());
        }
        let mut batch = self.materialise(context);
        if !self.held.is_empty() {
            self.held.push(batch);
            (batch, self.held_bytes) = (Batch::concat(&std::mem::take(&mut self.held)), 0);
        }
        context.emit(batch)
    }

    /// The side that changes in this round, if all it does is look up rows of the other.
    fn sole_lookup(&self) -> Option<usize> {
        let [a, b] = &self.sides[..] else { return None };
        let is_lookup = |own: &JoinedSide, other: &JoinedSide| {
            other.state.expiring.is_empty()
                && own.stored.is_none()
                && !own.is_silent
                && own.arrivals.batch.changes.is_none()
                && other.arrivals.batch.is_empty()
        };
        [is_lookup(a, b), is_lookup(b, a)].iter().position(|&is_lookup| is_lookup)
    }

    fn look_up(&mut self, side: usize, context: &mut Context) -> Result<()> {
        let (slots, keeps) = (std::mem::take(&mut self.sides[side].arrivals.slots[0]), self.keeps[0][side]);
        let partners = &self.links[0].ends[1 - side];
        let (mut found, longest) = partners.oldest_of_each(&slots);
        if longest <= 1 {
            let mut rows = std::mem::take(&mut self.sides[side].arrivals.rows);
            if !keeps && compact::has_none(&found) {
                rows = compact::indices(&Bits::from_fn(found.len(), |row| found[row] != NONE));
                found = compact::gather(&found, &rows);
            }
            (self.sides[1 - side].output, self.sides[side].output, self.causes) = (found, rows.clone(), rows);
            return Ok(());
        }
        for (row, mut partner) in (0..).zip(found) {
            if partner == NONE && keeps {
                self.emit_pair(side, row, NONE, Op::Insert.into(), row);
            }
            while partner != NONE {
                self.emit_pair(side, row, partner, Op::Insert.into(), row);
                partner = self.links[0].ends[1 - side].newer(partner);
            }
            match row as usize + 1 == slots.len() || !self.steps.are_same(row as usize, row as usize + 1) {
                true => self.flush_if_full(context)?,
                false => self.hold_if_full(context)?,
            }
        }
        Ok(())
    }
}

impl Operator for Joining {
    fn process(&mut self, _: Batch, _: &mut Context) -> Result<()> {
        unreachable!("a join has several inputs")
    }

    fn process_all(&mut self, mut batches: Vec<Batch>, context: &mut Context) -> Result<()> {
        for LinkState { slots, ends } in &mut self.links {
            slots.sweep(|slot| ends[0].len(slot) + ends[1].len(slot) == 0);
        }
        self.partitions.sweep(|partition| self.sides.iter().all(|side| side.state.members.len(partition) == 0));
        for (batch, _) in batches.iter_mut().zip(&self.spec.sides).filter(|(_, side)| side.period().is_some()) {
            *batch = context.without_late(std::mem::take(batch));
        }
        let mut order: Vec<usize> = (0..batches.len()).collect();
        if let Report::EachChange { first, .. } = self.spec.report {
            order.swap(0, first);
        }
        self.steps = Steps::concat(order.iter().map(|&side| &batches[side].steps));
        let lengths: Vec<usize> = order.iter().map(|&side| batches[side].len()).collect();
        // Stored sides go first, so that a side that only looks keys up finds those of this round.
        let mut places: Vec<(usize, usize)> =
            order.iter().enumerate().map(|(rank, &side)| (side, lengths[..rank].iter().sum())).collect();
        places.sort_by_key(|(side, _)| self.sides[*side].stored.is_none());
        for (side, first_step) in places {
            self.prepare(side, std::mem::take(&mut batches[side]), first_step);
        }

        match (self.sole_lookup(), self.spec.report) {
            (Some(side), _) => self.look_up(side, context)?,
            (None, Report::Steps) => self.run_by_step(&self.steps.merged_order(lengths), context)?,
            (None, Report::EachChange { first, keyed_by }) => {
                self.run_by_change(&self.steps.merged_order(lengths), first, keyed_by, context)?
            }
        }
        self.flush(context)?;
        for side in &mut self.sides {
            side.state.store.release(&side.released);
            side.released.clear();
            side.arrivals = Arrivals::default();
        }
        self.steps = Steps::default();
        Ok(())
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        let own: [&mut dyn State; _] = [&mut self.links, &mut self.partitions];
        own.into_iter().chain(self.sides.iter_mut().map(|side| &mut side.state as &mut dyn State)).collect()
    }

    fn state_bytes(&self) -> usize {
        let side = |JoinedSide { state, .. }: &JoinedSide| {
            state.store.bytes()
                + state.members.bytes()
                + state.identities.bytes()
                + size_of_val(&*state.row_of_identity)
                + state.expiring.len() * 4
                + size_of_val(&*state.dues)
        };
        let link = |link: &LinkState| link.slots.bytes() + link.ends[0].bytes() + link.ends[1].bytes();
        self.sides.iter().map(side).chain(self.links.iter().map(link)).sum::<usize>() + self.partitions.bytes()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        for index in 0..self.sides.len() {
            for slot in self.partitions.slots_in_partition(partition) {
                while let Some(row) = self.sides[index].state.members.pop(slot) {
                    self.unlink(index, row);
                }
            }
            let state = &mut self.sides[index].state;
            state
                .identities
                .slots_in_partition(partition)
                .into_iter()
                .for_each(|slot| state.row_of_identity[slot as usize] = NONE);
            let released = std::mem::take(&mut self.sides[index].released);
            self.sides[index].state.store.release(&released);
        }
    }
}
