//! What each operator means, one step at a time, with lists that are searched and totals that are worked out afresh.

use std::collections::BTreeMap;

use millrace_core::ops::Boundary;
use millrace_core::ops::aggregate::Report;
use millrace_core::ops::window::{Resolution, Retention};
use millrace_core::plan::Span;
use millrace_core::{Op, Value};

use crate::model::{ID, KEY, LARGE_FACTOR, Model, Operation, PART, REAL, Retain, Summarise, WHOLE, WIDTH};

pub type Row = Vec<Value<'static>>;
pub type Changes = Vec<(Op, Row)>;

fn values(row: &Row, columns: &[usize]) -> Row {
    columns.iter().map(|&column| row[column].clone()).collect()
}

/// Half an update is an insert or a delete.
fn keep(changes: &Changes, map: impl Fn(&Row) -> Option<Row>) -> Changes {
    let mapped: Vec<Option<Row>> = changes.iter().map(|(_, row)| map(row)).collect();
    let mended = |(index, (op, _)): (usize, &(Op, Row))| match op {
        Op::Old if mapped[index + 1].is_none() => Op::Delete,
        Op::New if mapped[index - 1].is_none() => Op::Insert,
        op => *op,
    };
    changes.iter().enumerate().map(mended).zip(mapped.clone()).filter_map(|(op, row)| Some((op, row?))).collect()
}

#[derive(Clone)]
struct Held {
    row: Row,
    /// The row as it first came, by which rules judge it.
    first: Row,
    time: i64,
    /// Which rules hold it.
    holders: Vec<bool>,
}

/// The timer of one group's batches.
#[derive(Default)]
struct Clock {
    reference: Option<i64>,
    /// When it is due, and when it was set.
    due: Option<(i64, u64)>,
    rows: usize,
    had_rows: bool,
}

#[derive(Default)]
struct State {
    held: Vec<Held>,
    /// For a batch window, the last batch. For a join, the rows of each side.
    lists: [Vec<Row>; 3],
    clocks: BTreeMap<Row, Clock>,
    silences: BTreeMap<(usize, Row), (i64, u64)>,
    timers_set: u64,
    /// For each input of an operator that keeps a window itself.
    windows: BTreeMap<usize, State>,
}

impl State {
    fn schedule(&mut self, group: &Row, boundary: Boundary, now: i64) {
        let (Boundary::Time { period, reference }, clock) = (boundary, self.clocks.entry(group.clone()).or_default())
        else {
            return;
        };
        let reference = *clock.reference.get_or_insert(reference.unwrap_or(now));
        self.timers_set += 1;
        clock.due = (now + 1..).find(|time| (time - reference) % period == 0).map(|due| (due, self.timers_set));
    }

    /// Whether the row fills its batch.
    fn count(&mut self, group: &Row, boundary: Boundary, now: i64) -> bool {
        if self.clocks.entry(group.clone()).or_default().due.is_none() {
            self.schedule(group, boundary, now);
        }
        let clock = self.clocks.get_mut(group).unwrap();
        clock.rows += 1;
        let is_full = boundary == Boundary::Length(clock.rows);
        clock.rows = if is_full { 0 } else { clock.rows };
        is_full
    }

    /// The groups whose batches end now.
    fn ending(&mut self, boundary: Boundary, now: i64) -> Vec<Row> {
        let mut due: Vec<_> = self
            .clocks
            .iter()
            .filter_map(|(group, clock)| Some((clock.due.filter(|due| due.0 == now)?, group.clone())))
            .collect();
        due.sort();
        let mut ends = |group: &Row| {
            let clock = self.clocks.get_mut(group).unwrap();
            let ends = clock.rows > 0 || clock.had_rows;
            (clock.had_rows, clock.rows, clock.due) = (clock.rows > 0, 0, None);
            if ends {
                self.schedule(group, boundary, now);
            }
            ends
        };
        due.into_iter().map(|(_, group)| group).filter(|group| ends(group)).collect()
    }

    fn members(&self, retain: &Retain, rule: usize, group: &Row) -> Vec<usize> {
        (0..self.held.len())
            .filter(|&at| self.held[at].holders[rule] && values(&self.held[at].first, &retain.groups) == *group)
            .collect()
    }

    /// `evictions` has each rule with a row that it lets go.
    fn evict(&mut self, retain: &Retain, evictions: Vec<(usize, usize)>, out: &mut Changes) {
        let mut gone = Vec::new();
        for (rule, at) in evictions {
            self.held[at].holders[rule] = false;
            if (!retain.is_union || !self.held[at].holders.contains(&true)) && !gone.contains(&at) {
                gone.push(at);
                let mut row = self.held[at].row.clone();
                row[WHOLE] = if retain.lookback.is_some() { Value::Null } else { row[WHOLE].clone() };
                out.extend(retain.batch.is_none().then_some((Op::Delete, row)));
            }
        }
        self.held = std::mem::take(&mut self.held)
            .into_iter()
            .enumerate()
            .filter(|(at, _)| !gone.contains(at))
            .map(|(_, held)| held)
            .collect();
    }

    fn insert(&mut self, retain: &Retain, row: &Row, now: i64, out: &mut Changes) {
        let group = values(row, &retain.groups);
        if let Some(boundary @ Boundary::Time { .. }) = retain.batch {
            self.count(&group, boundary, now);
        }
        let accepts = |(index, rule): (usize, &Retention)| !matches!(rule, Retention::FirstLength(length) if self.members(retain, index, &group).len() >= *length);
        let holders: Vec<bool> = retain.rules.iter().enumerate().map(accepts).collect();
        if if retain.is_union { !holders.contains(&true) } else { holders.contains(&false) } {
            return;
        }
        self.held.push(Held { row: row.clone(), first: row.clone(), time: now, holders: holders.clone() });
        let mut evictions = Vec::new();
        for (index, rule) in retain.rules.iter().enumerate().filter(|(index, _)| holders[*index]) {
            let mut members = self.members(retain, index, &group);
            let earlier = members[..members.len() - 1].to_vec();
            let leaving = match rule {
                Retention::Length(length) => members[..members.len().saturating_sub(*length)].to_vec(),
                Retention::JumpingLength(length) if earlier.len() >= *length => earlier,
                Retention::Unique(_) => {
                    earlier.into_iter().filter(|&at| self.held[at].first[KEY] == row[KEY]).collect()
                }
                Retention::Sort { length, order } => {
                    let by_value = |a: &usize, b: &usize| self.held[*a].first[WHOLE].cmp(&self.held[*b].first[WHOLE]);
                    members.sort_by(|a, b| {
                        if order[0].descending { by_value(b, a) } else { by_value(a, b) }.then(b.cmp(a))
                    });
                    members.split_off(members.len().min(*length))
                }
                Retention::UntilSilence(period) => {
                    self.timers_set += 1;
                    let timer = self.silences.entry((index, group.clone())).or_default();
                    *timer = if timer.0 == now + period { *timer } else { (now + period, self.timers_set) };
                    Vec::new()
                }
                _ => Vec::new(),
            };
            evictions.extend(leaving.into_iter().map(|at| (index, at)));
        }
        out.extend(retain.batch.is_none().then(|| (Op::Insert, row.clone())));
        let inserted = out.len().saturating_sub(1);
        self.evict(retain, evictions, out);
        if let Some(distance) = retain.lookback {
            let earlier = self.members(retain, 0, &group).into_iter().nth_back(distance);
            out[inserted].1[WHOLE] = earlier.map_or(Value::Null, |at| self.held[at].row[WHOLE].clone());
        }
        if retain.batch.is_some() && retain.batch == Some(Boundary::Length(self.members(retain, 0, &group).len())) {
            self.end_batch(retain, &group, out);
        }
    }

    fn end_batch(&mut self, retain: &Retain, group: &Row, out: &mut Changes) {
        let batch: Vec<Row> =
            self.held.extract_if(.., |held| values(&held.row, &retain.groups) == *group).map(|held| held.row).collect();
        out.extend(batch.iter().map(|row| (Op::Insert, row.clone())));
        out.extend(
            self.lists[0].extract_if(.., |row| values(row, &retain.groups) == *group).map(|row| (Op::Delete, row)),
        );
        self.lists[0].extend(batch);
    }

    fn expire(&mut self, retain: &Retain, now: i64, out: &mut Changes) {
        let mut evictions = Vec::new();
        for (index, rule) in retain.rules.iter().enumerate() {
            let is_due =
                |&at: &usize| self.held[at].holders[index] && *rule == Retention::Time(now - self.held[at].time);
            evictions.extend((0..self.held.len()).filter(is_due).map(|at| (index, at)));
            let mut silent: Vec<_> =
                self.silences.iter().filter(|((rule, _), (due, _))| (*rule, *due) == (index, now)).collect();
            silent.sort_by_key(|(_, timer)| **timer);
            evictions.extend(
                silent.into_iter().flat_map(|((_, group), _)| self.members(retain, index, group)).map(|at| (index, at)),
            );
        }
        self.evict(retain, evictions, out);
        for group in retain.batch.map_or(Vec::new(), |boundary| self.ending(boundary, now)) {
            self.end_batch(retain, &group, out);
        }
    }

    fn window(&mut self, retain: &Retain, changes: &Changes, now: i64, is_timer: bool) -> Changes {
        let mut out = Vec::new();
        if is_timer {
            self.expire(retain, now, &mut out);
        }
        for (op, row) in changes.iter().filter(|(op, _)| *op != Op::Old) {
            let present = self.held.iter().position(|held| retain.key.is_some() && held.row[ID] == row[ID]);
            match (op, present, retain.key) {
                (Op::Delete | Op::SafeDelete, Some(at), _) => out.push((Op::Delete, self.held.remove(at).row)),
                (Op::Delete | Op::SafeDelete, None, _) | (Op::Update, None, Some(Resolution::Strict)) => {}
                (Op::Insert, Some(_), Some(Resolution::Strict | Resolution::Follow)) => {}
                (_, Some(at), _) => out.extend([
                    (Op::Old, std::mem::replace(&mut self.held[at].row, row.clone())),
                    (Op::New, row.clone()),
                ]),
                (_, None, _) => self.insert(retain, row, now, &mut out),
            }
        }
        out
    }

    /// The changes of an input as a window before the operator would give them.
    fn through_window(
        &mut self,
        input: usize,
        span: Option<Span>,
        changes: &Changes,
        now: i64,
        is_timer: bool,
    ) -> Changes {
        let rule = match span {
            None => return changes.clone(),
            Some(Span::Time(period)) => Retention::Time(period),
            Some(Span::Length(length)) => Retention::Length(length),
        };
        self.windows.entry(input).or_default().window(
            &Retain { rules: vec![rule], ..Retain::default() },
            changes,
            now,
            is_timer,
        )
    }

    fn summary(&self, summarise: &Summarise, row: &Row) -> Row {
        let group: Vec<&Row> = self.lists[0]
            .iter()
            .filter(|other| values(other, &summarise.groups) == values(row, &summarise.groups))
            .collect();
        let is_shown = |column: usize| summarise.report == Report::Rows || summarise.groups.contains(&column);
        let mut summary: Row =
            (0..WIDTH).map(|column| if is_shown(column) { row[column].clone() } else { Value::Null }).collect();
        for (function, column) in summarise.functions.into_iter().zip([WHOLE, REAL]) {
            let number = |row: &&Row| {
                (!row[column].is_null())
                    .then(|| if column == REAL { row[column].double() } else { row[column].word() as f64 })
            };
            let mut numbers: Vec<f64> = group.iter().filter_map(number).collect();
            numbers.sort_by(f64::total_cmp);
            if summarise.is_distinct && column == WHOLE {
                numbers.dedup();
            }
            // In fixed point, so that the sum is exact.
            let (count, scale) = (numbers.len(), 2_f64.powi(96));
            let sum = numbers.iter().map(|number| (number * scale) as i128).sum::<i128>() as f64 / scale;
            let result = match function {
                "count" => Some(count as f64),
                "first" => group.first().and_then(number),
                "last" => group.last().and_then(number),
                _ if count == 0 => None,
                "sum" => Some(sum),
                "avg" => Some(sum / count as f64),
                "min" => Some(numbers[0]),
                "max" => Some(numbers[count - 1]),
                _ => Some((numbers[(count - 1) / 2] + numbers[count / 2]) / 2.0),
            };
            summary[column] = if column == REAL { result.into() } else { result.map(|number| number as i64).into() };
        }
        summary
    }

    fn apply(&mut self, list: usize, (op, row): &(Op, Row)) {
        match op.adds() {
            true => self.lists[list].push(row.clone()),
            false => {
                _ = self.lists[list].iter().position(|other| other[ID] == row[ID]).map(|at| self.lists[list].remove(at))
            }
        }
    }

    fn groups_of<'a>(summarise: &Summarise, rows: impl Iterator<Item = &'a Row>) -> Vec<Row> {
        rows.fold(Vec::new(), |mut firsts, row| {
            let is_new = firsts.iter().all(|first| values(first, &summarise.groups) != values(row, &summarise.groups));
            firsts.extend(is_new.then(|| row.clone()));
            firsts
        })
    }

    fn report_batch(&mut self, summarise: &Summarise, partition: &Row, out: &mut Changes) {
        let is_inside = |row: &Row| partition.first().is_none_or(|part| row[PART] == *part);
        let groups =
            Self::groups_of(summarise, self.lists[0].iter().chain(&self.lists[1]).filter(|row| is_inside(row)));
        out.extend(groups.iter().map(|row| (Op::Insert, self.summary(summarise, row))));
        self.lists[1].retain(|row| !is_inside(row));
        let batch: Vec<Row> = self.lists[0].extract_if(.., |row| is_inside(row)).collect();
        self.lists[1].extend(batch);
    }

    fn aggregate(&mut self, summarise: &Summarise, changes: &Changes, now: i64, is_timer: bool) -> Changes {
        let (mut out, touched) = (Vec::new(), Self::groups_of(summarise, changes.iter().map(|(_, row)| row)));
        match (summarise.report, summarise.boundary) {
            (_, Some(boundary)) => {
                for partition in if is_timer { self.ending(boundary, now) } else { Vec::new() } {
                    self.report_batch(summarise, &partition, &mut out);
                }
                for (_, row) in changes {
                    let partition = values(row, if summarise.groups.contains(&PART) { &[PART] } else { &[] });
                    self.lists[0].push(row.clone());
                    if self.count(&partition, boundary, now) {
                        self.report_batch(summarise, &partition, &mut out);
                    }
                }
            }
            (Report::EachChange, _) => {
                let group = |index: usize| values(&changes[index].1, &summarise.groups);
                let mut before = None;
                for (index, change @ (op, row)) in changes.iter().enumerate() {
                    let state = |this: &Self| {
                        this.lists[0]
                            .iter()
                            .any(|other| values(other, &summarise.groups) == group(index))
                            .then(|| this.summary(summarise, row))
                    };
                    let old = before.take().unwrap_or_else(|| state(self));
                    self.apply(0, change);
                    match (old, state(self)) {
                        (old, _) if *op == Op::Old && group(index) == group(index + 1) => before = Some(old),
                        (Some(old), Some(new)) => out.extend([(Op::Old, old), (Op::New, new)]),
                        (old, new) => out.extend(old.map(|old| (Op::Delete, old)).or(new.map(|new| (Op::Insert, new)))),
                    }
                }
            }
            (Report::Groups, _) => {
                out.extend(touched.iter().map(|row| (Op::Delete, self.summary(summarise, row))));
                changes.iter().for_each(|change| self.apply(0, change));
                out.extend(touched.iter().map(|row| (Op::Insert, self.summary(summarise, row))));
            }
            _ => {
                changes.iter().for_each(|change| self.apply(0, change));
                out.extend(changes.iter().map(|(op, row)| (*op, self.summary(summarise, row))));
            }
        }
        out
    }

    /// Every joined row that has `row` on `side`.
    fn tuples(&self, keeps: &[[bool; 2]], is_partitioned: bool, side: usize, row: &Row) -> Vec<Row> {
        let matches = |other: &&Row| {
            !row[KEY].is_null() && other[KEY] == row[KEY] && (!is_partitioned || other[PART] == row[PART])
        };
        (0..=keeps.len()).fold(vec![Vec::new()], |tuples, other| {
            let mut partners: Vec<Row> = if other == side {
                vec![row.clone()]
            } else {
                self.lists[other].iter().filter(matches).cloned().collect()
            };
            partners
                .extend((partners.is_empty() && keeps.len() == 1 && keeps[0][side]).then(|| vec![Value::Null; WIDTH]));
            tuples
                .iter()
                .flat_map(|tuple: &Row| partners.iter().map(move |partner| [&tuple[..], partner].concat()))
                .collect()
        })
    }

    fn join(&mut self, keeps: &[[bool; 2]], is_partitioned: bool, is_by_change: bool, sides: &[Changes]) -> Changes {
        // A joined row counts once, however many of its sides have changed.
        let reached = |this: &Self, op: Op| {
            let mut all = Vec::<Row>::new();
            for (side, changes) in sides.iter().enumerate() {
                let probes: Vec<&Row> = match is_by_change {
                    true => this.lists[side].iter().collect(),
                    false => {
                        changes.iter().filter(|(other, _)| other.adds() == op.adds()).map(|(_, row)| row).collect()
                    }
                };
                let own = probes.into_iter().flat_map(|row| this.tuples(keeps, is_partitioned, side, row));
                all.extend(own.filter(|tuple| !all.contains(tuple)).collect::<Vec<_>>());
            }
            all.into_iter().map(move |tuple| (op, tuple))
        };
        if sides.iter().all(|changes| changes.is_empty()) {
            return Vec::new();
        }
        let before = reached(self, Op::Delete);
        sides.iter().enumerate().for_each(|(side, changes)| changes.iter().for_each(|change| self.apply(side, change)));
        before.chain(reached(self, Op::Insert)).collect()
    }
}

pub struct Twin<'a> {
    model: &'a Model,
    states: Vec<State>,
    /// For each node, its changes in each step that has any, with that step's time.
    pub outputs: Vec<Vec<(i64, Changes)>>,
}

impl<'a> Twin<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self {
            model,
            states: model.nodes.iter().map(|_| State::default()).collect(),
            outputs: vec![Vec::new(); model.nodes.len()],
        }
    }

    /// Runs the timers of `now`, or else an event from a node, and then what that leads to, breadth first.
    pub fn run(&mut self, now: i64, event: Option<(usize, (Op, Row))>) {
        let mut waiting = std::collections::VecDeque::from([event]);
        while let Some(event) = waiting.pop_front() {
            let mut outputs = Vec::<Changes>::new();
            for (index, (node, state)) in self.model.nodes.iter().zip(&mut self.states).enumerate() {
                let inputs: Vec<&Changes> = node.inputs.iter().map(|&input| &outputs[input]).collect();
                let own = event.iter().filter(|(origin, _)| *origin == index).map(|(_, change)| change.clone());
                let changes = match &node.operation {
                    Operation::Inserts | Operation::Changes => own.collect(),
                    Operation::Derive { of_deletes } => {
                        let kept =
                            inputs[0].iter().filter(|(op, _)| *op == if *of_deletes { Op::Delete } else { Op::Insert });
                        waiting.extend(kept.map(|(_, row)| Some((index, (Op::Insert, row.clone())))));
                        own.collect()
                    }
                    Operation::Filter(least) => {
                        keep(inputs[0], |row| (row[WHOLE] > Value::Word(*least)).then(|| row.clone()))
                    }
                    Operation::Scale => keep(inputs[0], |row| {
                        let mut row = row.clone();
                        if let Value::Word(whole) = &mut row[WHOLE] {
                            *whole = whole.checked_mul(LARGE_FACTOR)? % 7;
                        }
                        Some(row)
                    }),
                    Operation::Window(retain) => state.window(retain, inputs[0], now, event.is_none()),
                    Operation::Aggregate(summarise) => {
                        let changes = state.through_window(0, summarise.span, inputs[0], now, event.is_none());
                        let changes = state.aggregate(summarise, &changes, now, event.is_none());
                        changes.into_iter().filter(|(op, _)| summarise.span.is_none() || op.adds()).collect()
                    }
                    Operation::Join { keeps, is_by_change, is_partitioned, period } => {
                        let kept = |(side, changes)| {
                            state.through_window(side, period.map(Span::Time), changes, now, event.is_none())
                        };
                        let sides: Vec<Changes> = inputs.into_iter().enumerate().map(kept).collect();
                        let changes = state.join(keeps, *is_partitioned, *is_by_change, &sides);
                        changes.into_iter().filter(|(op, _)| period.is_none() || op.adds()).collect()
                    }
                    Operation::Union => inputs.into_iter().flatten().cloned().collect(),
                    Operation::Top(limit) => {
                        let top = |op: Op| {
                            let mut rows: Vec<&Row> = inputs[0]
                                .iter()
                                .filter(|(other, _)| other.adds() == op.adds())
                                .map(|(_, row)| row)
                                .collect();
                            rows.sort_by(|a, b| b[WHOLE].cmp(&a[WHOLE]));
                            rows.into_iter().take(*limit).map(move |row| (op, row.clone()))
                        };
                        top(Op::Insert).chain(top(Op::Delete)).collect()
                    }
                };
                self.outputs[index].extend((!changes.is_empty()).then(|| (now, changes.clone())));
                outputs.push(changes);
            }
        }
    }
}
