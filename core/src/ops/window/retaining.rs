//! The pass over a batch: it stores the rows, shows each to the rules, and notes which stored rows to emit.

use std::collections::VecDeque;

use millrace_kernels::NONE;

use super::keyed::Index;
use super::lookback::{Looking, View};
use super::rule::{Arrival, Rule};
use super::{Batching, Combination, Keyed, Retention, Window};
use crate::data::{Step, Steps};
use crate::ops::boundaries::without_untimed;
use crate::ops::{Causes, HEAVY_ROWS};
use crate::plan::{Changes, Demand, Shape};
use crate::runtime::{Context, Operator};
use crate::state::{Chains, Key, RowStore, SlotTable, State, grow};
use crate::{Batch, Change, Column, Flag, Op, Result, Schema};

const EXPIRY: Change = Change { op: Op::Delete, flag: Flag::Retention };

pub(super) struct Retaining {
    pub schema: Schema,
    keyed: Option<(Keyed, Key)>,
    group_key: Key,
    combination: Combination,
    batching: Option<Batching>,
    wanted: Demand,
    followed_columns: Vec<usize>,
    uses_clock: bool,
    refuses_rows: bool,
    /// Whether it emits only arriving rows, which then need not be stored for that.
    is_passing: bool,

    pub store: RowStore,
    groups: SlotTable,
    pub index: Index,
    pub rules: Vec<Rule>,
    /// Under [`Combination::Union`], how many rules hold each entry.
    holder_counts: Vec<u8>,
    /// Each group's open batch, and the one before it.
    batches: (Chains, Chains),

    /// If `is_listing`: each group's rows as of its last arrival, so that any of them can be found at once.
    listed: Vec<VecDeque<u32>>,
    is_listing: bool,

    /// No timer is due before this.
    due: i64,
    lookbacks: Vec<Looking>,
    pub evicted: Vec<u32>,
    /// Stored rows that are free once the output has been read.
    pub released: Vec<u32>,
    emitted: Vec<u32>,
    causes: Causes,
}

impl Retaining {
    pub fn new(window: &Window, input: &Shape, wanted: &Demand) -> Self {
        let (schema, group) = (&input.schema, [&window.partition[..], &window.group].concat());
        let is_passing = window.changes(input) == Changes::InsertOnly
            || window.key.is_none() && window.batching.is_none() && !wanted.deletes;
        let stored = if is_passing { Demand::nothing(schema.len()) } else { wanted.passed_on(schema.len()) };
        let is_bare = window.rules.is_empty() && window.key.is_none() && window.batching.is_none();
        let rules = if is_bare { &[Retention::All][..] } else { &window.rules };
        let lookbacks: Vec<Looking> = window.lookbacks.iter().copied().map(Looking::new).collect();
        Self {
            schema: schema.clone(),
            keyed: window.key.as_ref().map(|key| (key.clone(), Key::new(schema, &[&window.partition, &key.columns]))),
            group_key: Key::new(schema, &[&group]),
            combination: window.combination,
            batching: window.batching,
            wanted: wanted.clone(),
            followed_columns: rules.iter().filter_map(Retention::followed_column).collect(),
            uses_clock: rules.iter().any(Retention::uses_clock),
            refuses_rows: rules.iter().any(Retention::refuses_rows),
            is_passing,
            store: RowStore::new(schema, &stored.with_columns(&window.consulted_columns()).columns),
            groups: SlotTable::default(),
            index: Index::default(),
            rules: rules.iter().map(|rule| Rule::new(rule, schema, &group)).collect(),
            holder_counts: Vec::new(),
            batches: Default::default(),
            due: i64::MIN,
            listed: Vec::new(),
            is_listing: rules.iter().all(Retention::is_oldest_first) && lookbacks.iter().any(Looking::may_look_far),
            lookbacks,
            evicted: Vec::new(),
            released: Vec::new(),
            emitted: Vec::new(),
            causes: Causes::default(),
        }
    }

    #[inline(always)]
    pub fn emit(&mut self, stored: u32, change: Change, cause: u32) {
        self.emitted.push(stored);
        self.causes.push(change, cause);
    }

    /// Whether the window took the row.
    #[inline(always)]
    pub fn insert(&mut self, arrival: Arrival, stored: u32, change: Change, start: i64) -> bool {
        let is_taken = match &mut self.rules[..] {
            [rule] if !self.refuses_rows => {
                rule.admit(arrival, &mut self.evicted);
                true
            }
            _ => self.admit_to_several(arrival, start),
        };
        let cause = arrival.row as u32;
        if !is_taken {
            self.released.push(stored);
        } else if let Some(batching) = self.batching {
            self.batches.0.push(arrival.group, stored);
            self.delete_evicted(cause);
            if batching == Batching::Length(self.batches.0.len(arrival.group)) {
                self.end_batch(arrival.group, cause);
            }
        } else {
            self.emit(stored, change, cause);
            self.look_back(arrival.group, stored);
            self.delete_evicted(cause);
        }
        is_taken
    }

    fn admit_to_several(&mut self, arrival: Arrival, start: i64) -> bool {
        if self.combination != Combination::Union && !self.rules.iter_mut().all(|rule| rule.accepts(arrival, start)) {
            return false;
        }
        let mut holders = 0;
        for index in 0..self.rules.len() {
            let first = self.evicted.len();
            if self.rules[index].accepts(arrival, start) {
                self.rules[index].admit(arrival, &mut self.evicted);
                holders += 1;
            }
            if self.combination == Combination::InTurn {
                self.evicted[first..]
                    .iter()
                    .for_each(|&entry| self.rules.iter_mut().for_each(|rule| _ = rule.forget(entry)));
            }
        }
        if self.rules.len() > 1 {
            grow(&mut self.holder_counts, arrival.entry as usize + 1, 0);
            self.holder_counts[arrival.entry as usize] =
                if self.combination == Combination::Union { holders } else { 1 };
            self.settle_evictions();
        }
        holders > 0 || self.rules.is_empty()
    }

    /// Leaves in `evicted`, once each, the entries that leave the window and not just one rule.
    fn settle_evictions(&mut self) {
        self.evicted.retain(|&entry| {
            let count = &mut self.holder_counts[entry as usize];
            let leaves = *count == 1;
            *count = count.saturating_sub(1);
            if leaves {
                self.rules.iter_mut().for_each(|rule| _ = rule.forget(entry));
            }
            leaves
        });
    }

    #[inline(always)]
    fn look_back(&mut self, group: u32, stored: u32) {
        if self.lookbacks.is_empty() {
            return;
        }
        let view = match self.rules.iter().find(|rule| rule.is_sorted()) {
            Some(rule) => View::Sorted { rule, group },
            None if self.is_listing => {
                let count = self.rules[0].state.members.len(group);
                grow(&mut self.listed, group as usize + 1, VecDeque::new());
                let rows = &mut self.listed[group as usize];
                rows.push_back(stored);
                rows.drain(..rows.len() - count);
                View::Listed { rows, newest: count.saturating_sub(1) }
            }
            None => View::Chain { chains: &self.rules[0].state.members, group },
        };
        self.lookbacks.iter_mut().for_each(|looking| looking.look(&view, stored, &self.store, &self.schema));
    }

    #[inline(always)]
    pub fn delete_evicted(&mut self, cause: u32) {
        for index in 0..self.evicted.len() {
            self.delete(self.evicted[index], EXPIRY, cause);
        }
        self.evicted.clear();
    }

    /// The rules must have let go of the entry.
    #[inline(always)]
    pub fn delete(&mut self, entry: u32, change: Change, cause: u32) {
        let stored = self.index.row_of_slot.get_mut(entry as usize).map_or(entry, |row| std::mem::replace(row, NONE));
        self.released.push(stored);
        let was_never_emitted = self.batching.is_some() && self.batches.0.remove(stored);
        if self.wanted.deletes && !was_never_emitted {
            self.emit(stored, change, cause);
            self.lookbacks.iter_mut().for_each(Looking::push_null);
        }
    }

    fn end_batch(&mut self, group: u32, cause: u32) {
        let rows: VecDeque<u32> = self.batches.0.rows(group).collect();
        for (newest, &stored) in rows.iter().enumerate() {
            self.emit(stored, Op::Insert.into(), cause);
            let view = View::Listed { rows: &rows, newest };
            self.lookbacks.iter_mut().for_each(|looking| looking.look(&view, stored, &self.store, &self.schema));
        }
        while let Some(stored) = self.batches.1.pop(group) {
            self.delete(stored, EXPIRY, cause);
        }
        for stored in rows {
            self.batches.0.remove(stored);
            self.rules.iter_mut().for_each(|rule| _ = rule.forget(stored));
            if self.wanted.deletes { self.batches.1.push(group, stored) } else { self.released.push(stored) }
        }
    }

    fn fire(&mut self, now: i64, input: &Steps) {
        loop {
            self.due = self.next_due();
            if self.due > now {
                return;
            }
            let cause = self.causes.own_step(input, self.due, Step::TIMER);
            self.rules.iter_mut().for_each(|rule| rule.fire(self.due, &mut self.evicted));
            if self.rules.len() > 1 {
                self.settle_evictions();
            }
            self.delete_evicted(cause);
        }
    }

    fn read(&self, rows: &[u32]) -> Vec<Column> {
        let column =
            |index: usize| if self.wanted.columns[index] { self.store.read(index, rows) } else { Column::Null };
        (0..self.schema.len()).map(column).collect()
    }

    fn run(&mut self, mut batch: Batch, context: &mut Context) -> Result<()> {
        if self.uses_clock {
            batch = context.without_late(batch);
        }
        for &column in &self.followed_columns {
            batch = without_untimed(batch, column, context);
        }
        let (rules, batches) = (&self.rules, &self.batches);
        self.groups.sweep(|group| {
            rules.iter().all(|rule| rule.is_dead(group)) && batches.0.len(group) + batches.1.len(group) == 0
        });
        let groups = self.groups.slots(&self.group_key.of(&batch));
        let keyed = self.keyed.clone().map(|(keyed, key)| (keyed, self.index.slots_of(&key.of(&batch))));
        self.rules.iter_mut().for_each(|rule| rule.prepare(&batch, &self.schema));
        let rows = self.store.append(&batch.columns, batch.len());
        self.causes.reserve(if self.is_passing { rows.len() } else { 2 * rows.len() });

        let start = context.horizon.start;
        for (row, ((&stored, &group), &now)) in rows.iter().zip(&groups).zip(&*batch.steps.times.listed()).enumerate() {
            if self.due <= now {
                self.fire(now, &batch.steps);
            }
            let arrival = Arrival { row, entry: stored, group, now };
            match (batch.change(row), &keyed) {
                (marker @ Change { op: Op::EmptyStep | Op::BatchEnd, .. }, _) => {
                    self.released.push(stored);
                    if marker.op == Op::BatchEnd {
                        self.end_batch(group, row as u32);
                    } else if self.wanted.empty_steps {
                        self.emit(stored, marker, row as u32);
                        self.lookbacks.iter_mut().for_each(Looking::push_null);
                    }
                }
                (_, Some((key, slots))) => {
                    self.resolve(key, &batch, slots, Arrival { entry: slots[row], ..arrival }, stored, context)
                }
                (change, None) => _ = self.insert(arrival, stored, change, start),
            }
            // One rule's next timer only ever moves later, so a known one is still a bound.
            if self.uses_clock && (self.due == i64::MAX || self.rules.len() > 1 || !self.group_key.is_empty()) {
                self.due = self.next_due();
            }
        }
        self.rules.iter_mut().for_each(Rule::finish_batch);
        self.flush(batch, context)
    }

    fn flush(&mut self, input: Batch, context: &mut Context) -> Result<()> {
        let mut output = if self.is_passing {
            let (input, causes) = (input.pruned(&self.wanted.columns), std::mem::take(&mut self.causes));
            if causes.len() == input.len() { input } else { input.take(&causes.rows) }
        } else {
            let columns = self.read(&self.emitted);
            self.causes.take(&input.steps, columns)
        };
        output.columns.extend(self.lookbacks.iter_mut().map(|looking| looking.take(&self.store)));
        self.store.release(&self.released);
        self.released.clear();
        self.emitted.clear();
        context.emit(output)
    }
}

impl Operator for Retaining {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let most_rows = if self.lookbacks.iter().any(Looking::sees_all) { HEAVY_ROWS } else { usize::MAX };
        batch.in_parts(most_rows).try_for_each(|part| self.run(part, context))
    }

    fn advance(&mut self, context: &mut Context) -> Result<()> {
        if self.due > context.horizon.until {
            return Ok(());
        }
        self.fire(context.horizon.until, &Steps::default());
        self.flush(Batch::empty(self.schema.len()), context)
    }

    #[inline]
    fn next_due(&self) -> i64 {
        self.rules.iter().map(Rule::next_due).min().unwrap_or(i64::MAX)
    }

    fn state(&mut self) -> Vec<&mut dyn State> {
        self.due = i64::MIN;
        let own: [&mut dyn State; _] = [
            &mut self.store,
            &mut self.groups,
            &mut self.index,
            &mut self.holder_counts,
            &mut self.batches,
            &mut self.listed,
        ];
        own.into_iter().chain(self.rules.iter_mut().map(|rule| &mut rule.state as &mut dyn State)).collect()
    }

    fn state_bytes(&self) -> usize {
        let rules: usize = self.rules.iter().map(Rule::bytes).sum();
        rules
            + self.store.bytes()
            + self.groups.bytes()
            + self.index.bytes()
            + self.batches.0.bytes()
            + self.batches.1.bytes()
            + self.listed.iter().map(|rows| size_of_val(rows) + 4 * rows.capacity()).sum::<usize>()
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        let groups = self.groups.slots_in_partition(partition);
        let chains = self.rules.iter().map(|rule| &rule.state.members).chain([&self.batches.0, &self.batches.1]);
        let mut entries: Vec<u32> =
            chains.flat_map(|chains| groups.iter().flat_map(|&group| chains.rows(group))).collect();
        entries.extend(self.index.slots.slots_in_partition(partition));
        entries.sort_unstable();
        entries.dedup();
        for entry in entries {
            self.rules.iter_mut().for_each(|rule| _ = rule.forget(entry));
            self.batches.0.remove(entry);
            self.batches.1.remove(entry);
            let stored =
                self.index.row_of_slot.get_mut(entry as usize).map_or(entry, |row| std::mem::replace(row, NONE));
            self.store.release(if stored == NONE { &[] } else { std::slice::from_ref(&stored) });
        }
        groups.iter().for_each(|&group| self.rules.iter_mut().for_each(|rule| rule.reset(group)));
    }

    fn contents(&self) -> Option<Batch> {
        let rows = self.keyed.as_ref().filter(|_| !self.is_passing).map(|_| self.index.rows_by_arrival())?;
        Some(Batch::new(self.read(&rows), Vec::new(), Steps::new(vec![0; rows.len()], vec![0; rows.len()])))
    }
}
