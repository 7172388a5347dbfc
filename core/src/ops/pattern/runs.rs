//! Runs an [`Automaton`]. Each partition has a list of threads: the oldest attempt's first.

use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::agenda::Alarm;
use super::automaton::{ACCEPT, Automaton, Skip};
use super::bindings::{Bindings, Marks};
use super::formula::Work;
use super::matching::{Arrival, Matcher};
use super::planner::Program;
use crate::Batch;
use crate::plan::Span;
use crate::state::{Key, SlotTable};

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Thread {
    /// One in the state [`ACCEPT`] is a match.
    state: u32,
    /// The numbers of its first and last rows, and the time of the first.
    first: i64,
    last: i64,
    since: i64,
    /// Whether it is a match that no row could make longer.
    is_final: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Threads {
    threads: Vec<Thread>,
    frames: Vec<u32>,
}

impl Threads {
    fn frame(&self, index: usize, width: usize) -> &[u32] {
        &self.frames[index * width..][..width]
    }

    fn retain(&mut self, width: usize, mut is_kept: impl FnMut(usize, &Thread) -> bool) {
        let mut kept = 0;
        for index in 0..self.threads.len() {
            if is_kept(index, &self.threads[index]) {
                self.threads[kept] = self.threads[index];
                self.frames.copy_within(index * width..(index + 1) * width, kept * width);
                kept += 1;
            }
        }
        self.threads.truncate(kept);
        self.frames.truncate(kept * width);
    }

    /// Of matches that come at once, those that the rules let stand.
    fn ranked(&self, matches: &mut Vec<usize>, automaton: &Automaton) {
        let mut skipped = i64::MIN;
        matches.retain(|&index| {
            let Thread { first, last, .. } = self.threads[index];
            let stands = automaton.rules.takes_all || first > skipped;
            if stands {
                skipped = if automaton.rules.skip == Skip::PastLastRow { last } else { first };
            }
            stands
        });
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Runs {
    slots: SlotTable,
    partitions: Vec<Threads>,
    rows: i64,
    #[serde(skip)]
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    next: Threads,
    frame: Vec<u32>,
    row_of_leaf: Vec<u32>,
    /// For each state, the place in `next` of the last thread that has it. It may be out of date.
    latest: Vec<usize>,
    /// The places of the new matches in `next`.
    matches: Vec<usize>,
    /// The first rows of attempts that have met a row which could have made their match longer, and did not.
    stopped: Vec<i64>,
}

impl Automaton {
    fn has_left_window(&self, thread: &Thread, row: i64, now: i64) -> bool {
        match self.rules.window {
            _ if thread.state == ACCEPT => false,
            Some(Span::Time(period)) => now - thread.since >= period,
            Some(Span::Length(length)) => (row - thread.first) as u64 >= length as u64,
            None => false,
        }
    }

    /// Of two ways to match the same rows, Esper takes the later if it gives any greedy variable more of them.
    fn beats(&self, later: &[u32], earlier: &[u32], bindings: &Bindings) -> bool {
        self.greedy.iter().any(|&(tag, least)| bindings.length(later[tag]) > bindings.length(earlier[tag]).max(least))
    }

    /// Whether two threads have the same future, so that only one of them could be reported.
    fn are_rivals(&self, (thread, frame): (&Thread, &[u32]), (earlier, other): (&Thread, &[u32])) -> bool {
        let rules = &self.rules;
        let oldest_wins = rules.skip == Skip::PastLastRow && rules.window.is_none() && rules.interval.is_none();
        !rules.takes_all
            && thread.state == earlier.state
            && thread.last == earlier.last
            && (thread.first == earlier.first || oldest_wins)
            && (thread.state == ACCEPT || self.deciding.iter().all(|&tag| frame[tag] == other[tag]))
    }
}

impl Scratch {
    /// Adds a thread with [`frame`](Self::frame), unless it has a rival.
    fn push(&mut self, thread: Thread, automaton: &Automaton, bindings: &Bindings) {
        let (latest, width) = (&mut self.latest[thread.state as usize], self.frame.len());
        match self.next.threads.get(*latest).map(|earlier| (earlier, self.next.frame(*latest, width))) {
            Some(rival @ (earlier, frame)) if automaton.are_rivals((&thread, &self.frame), rival) => {
                if thread.first == earlier.first && automaton.beats(&self.frame, frame, bindings) {
                    self.next.threads[*latest] = thread;
                    self.next.frames[*latest * width..][..width].copy_from_slice(&self.frame);
                }
            }
            _ => {
                *latest = self.next.threads.len();
                self.matches.extend((thread.state == ACCEPT).then_some(*latest));
                self.next.threads.push(thread);
                self.next.frames.extend(&self.frame);
            }
        }
    }

    /// Offers the row to a thread whose frame is in [`frame`](Self::frame).
    fn advance(&mut self, thread: Thread, automaton: &Automaton, program: &Program, work: &mut Work) {
        let state = &automaton.states[thread.state as usize];
        let (leaf, row) = (&program.leaves[state.leaf], self.row_of_leaf[state.leaf]);
        if row == NONE || !work.fits(leaf, &self.frame, row) {
            self.stopped.extend((automaton.rules.ends_early && state.next.contains(&ACCEPT)).then_some(thread.first));
            return;
        }
        if let Some(binding) = self.frame.get_mut(leaf.tag) {
            *binding = if program.tags[leaf.tag].is_list { work.bindings.appended(*binding, row) } else { row };
        }
        let is_final = automaton.rules.ends_early && state.next == [ACCEPT];
        state
            .next
            .iter()
            .for_each(|&next| self.push(Thread { state: next, is_final, ..thread }, automaton, &work.bindings));
    }

    /// Reports the matches whose time has come, and sets a timer for the new ones that wait.
    fn hold(&mut self, interval: i64, (slot, row): (u32, i64), automaton: &Automaton, width: usize, work: &mut Work) {
        let Self { next, matches, stopped, .. } = self;
        let is_new = |place: usize| matches.binary_search(&place).is_ok();
        let mut is_gone: Vec<bool> = next
            .threads
            .iter()
            .enumerate()
            .map(|(place, thread)| thread.state == ACCEPT && thread.last == row && !is_new(place))
            .collect();
        let (mut due, mut held) = (Vec::new(), None::<usize>);
        let mut standing: Vec<usize> =
            (0..is_gone.len()).filter(|&place| next.threads[place].state == ACCEPT && !is_gone[place]).collect();
        standing.sort_by_key(|&place| (next.threads[place].first, next.threads[place].last));
        for place in standing {
            let Thread { first, since, is_final, .. } = next.threads[place];
            let rival = held.filter(|&held| {
                !automaton.rules.takes_all
                    && next.threads[held].first == first
                    && (!is_final || due.last() == Some(&held))
            });
            let beats =
                |a: usize, b: usize| automaton.beats(next.frame(a, width), next.frame(b, width), &work.bindings);
            // Of two that rank alike, the longer stands.
            if rival.is_some_and(|rival| beats(rival, place) && !beats(place, rival)) {
                is_gone[place] = true;
                continue;
            }
            rival.into_iter().for_each(|rival| is_gone[rival] = true);
            due.pop_if(|earlier| rival == Some(*earlier));
            held = Some(place);
            if is_final || since + interval <= work.now || stopped.binary_search(&first).is_ok() {
                due.push(place);
            } else if is_new(place) {
                work.agenda.set(0, Alarm { due: since + interval, serial: row as u32, owner: slot });
            }
        }
        due.iter().for_each(|&place| is_gone[place] = true);
        next.ranked(&mut due, automaton);
        due.iter().for_each(|&place| work.report(next.frame(place, width)));
        next.retain(width, |place, _| !is_gone[place]);
    }
}

impl Matcher for Runs {
    type Machine = Automaton;

    fn new(_: &Automaton, _: &Program) -> Self {
        Self::default()
    }

    fn slots(&mut self, automaton: &Automaton, program: &Program, rows: &Batch) -> Option<Vec<u32>> {
        self.slots.sweep(|slot| self.partitions[slot as usize].threads.is_empty());
        let slots = self
            .slots
            .slots(&Key::new(&program.schemas[program.leaves[0].tag], &[&automaton.rules.partition]).of(rows));
        self.partitions.resize_with(self.slots.slot_count(), Threads::default);
        Some(slots)
    }

    fn event(&mut self, arrivals: &[Arrival], automaton: &Automaton, program: &Program, work: &mut Work) {
        let Some(&Arrival { leaf: 0, slot, .. }) = arrivals.first() else { return };
        self.rows += 1;
        let (scratch, own, row, width) =
            (&mut self.scratch, &mut self.partitions[slot as usize], self.rows, program.width);
        scratch.latest.resize(automaton.states.len(), usize::MAX);
        scratch.row_of_leaf.clear();
        scratch.row_of_leaf.resize(program.leaves.len(), NONE);
        arrivals.iter().for_each(|arrival| scratch.row_of_leaf[arrival.leaf as usize] = arrival.row);
        scratch.next.retain(width, |_, _| false);
        scratch.matches.clear();

        scratch.stopped.clear();

        for (index, thread) in own.threads.iter().enumerate() {
            scratch.frame.clear();
            scratch.frame.extend(own.frame(index, width));
            if thread.state == ACCEPT {
                scratch.next.threads.push(*thread);
                scratch.next.frames.extend(&scratch.frame);
            } else if !automaton.has_left_window(thread, row, work.now) {
                scratch.advance(Thread { last: row, ..*thread }, automaton, program, work);
            }
        }
        for &state in &automaton.states[ACCEPT as usize].next {
            scratch.frame.clear();
            scratch.frame.resize(width, NONE);
            scratch.advance(
                Thread { state, first: row, last: row, since: work.now, is_final: false },
                automaton,
                program,
                work,
            );
        }

        scratch.next.ranked(&mut scratch.matches, automaton);
        if let Some(interval) = automaton.rules.interval {
            scratch.hold(interval, (slot, row), automaton, width, work);
        } else if let Some(&newest) = scratch.matches.last() {
            scratch.matches.iter().for_each(|&place| work.report(scratch.next.frame(place, width)));
            let skipped = match automaton.rules.skip {
                Skip::PastLastRow => row,
                Skip::ToNextRow => scratch.next.threads[newest].first,
                Skip::ToCurrentRow => 0,
            };
            scratch.next.retain(width, |_, thread| thread.state != ACCEPT && thread.first > skipped);
        }
        own.threads.clone_from(&scratch.next.threads);
        own.frames.clone_from(&scratch.next.frames);
    }

    fn timer(&mut self, alarm: Alarm, automaton: &Automaton, program: &Program, work: &mut Work) {
        let (own, latest) =
            (&mut self.partitions[alarm.owner as usize], alarm.due - automaton.rules.interval.unwrap_or(0));
        let is_due = |thread: &Thread| thread.state == ACCEPT && thread.since <= latest;
        // A slot that has passed to another partition must not report before that one's own timer does.
        if own.threads.iter().any(|thread| is_due(thread) && thread.last as u32 == alarm.serial) {
            let mut due = (0..own.threads.len()).filter(|&place| is_due(&own.threads[place])).collect();
            own.ranked(&mut due, automaton);
            due.iter().for_each(|&place| work.report(own.frame(place, program.width)));
            own.retain(program.width, |_, thread| !is_due(thread));
        }
    }

    fn mark(&mut self, automaton: &Automaton, program: &Program, work: &mut Work, marks: &mut Marks) {
        for own in &mut self.partitions {
            own.retain(program.width, |_, thread| !automaton.has_left_window(thread, self.rows, work.now));
            own.frames.chunks(program.width.max(1)).for_each(|frame| work.bindings.mark(frame, marks));
        }
    }

    fn drop_partition(&mut self, partition: &[u8]) {
        self.slots
            .slots_in_partition(partition)
            .into_iter()
            .for_each(|slot| self.partitions[slot as usize] = Threads::default());
    }

    fn open_matches(&self, _: &Automaton) -> usize {
        self.partitions.iter().map(|own| own.threads.chunk_by(|a, b| a.first == b.first).count()).sum()
    }

    fn least_bytes(&self) -> usize {
        size_of_val(&*self.scratch.next.threads) + size_of_val(&*self.scratch.next.frames)
    }

    fn bytes(&self) -> usize {
        let own = |own: &Threads| {
            size_of::<Threads>() + own.threads.capacity() * size_of::<Thread>() + own.frames.capacity() * 4
        };
        self.slots.bytes() + self.partitions.iter().map(own).sum::<usize>()
    }
}
