//! A regular expression over consecutive rows, and the states that it becomes.

use super::planner::Program;
use crate::plan::Span;
use crate::{Result, bail};

const MAX_STATES: usize = 1000;
/// Each optional part can double the ways in which rows are matched.
const MOST_DOUBLINGS: usize = 12;

#[derive(Clone, Debug)]
pub enum Regex {
    /// A row that this watch takes.
    Row(usize),
    Sequence(Vec<Regex>),

    Either(Vec<Regex>),
    Repeat {
        inner: Box<Regex>,
        least: usize,
        most: Option<usize>,
        is_greedy: bool,
    },
}

/// Which attempts end when a match is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    /// All.
    PastLastRow,
    /// Those that began no later than it.
    ToNextRow,
    /// None.
    ToCurrentRow,
}

/// A match is reported at the first row that completes it.
#[derive(Clone, Debug)]
pub struct Recognition {
    pub regex: Regex,
    pub partition: Vec<usize>,
    pub skip: Skip,
    /// Otherwise only the preferred match of those with one first row is reported.
    pub takes_all: bool,
    /// A match is held until this long after its first row, in microseconds.
    pub interval: Option<i64>,
    /// Or until a row shows that it cannot grow.
    pub ends_early: bool,
    /// An attempt ends when its first row leaves this window.
    pub window: Option<Span>,
}

/// The states of a part of the expression.
#[derive(Default)]
struct Strand {
    firsts: Vec<u32>,
    lasts: Vec<u32>,
    can_be_empty: bool,
}

/// What an attempt waits for.
pub struct State {
    pub leaf: usize,

    pub next: Vec<u32>,
}

pub struct Automaton {
    pub rules: Recognition,
    /// The first is [`ACCEPT`], and its `next` are where attempts begin.
    pub states: Vec<State>,
    /// The tags whose rows count in ranking two ways to match, each with how many it must have anyway. As in Esper,
    /// those under `+` do not.
    pub greedy: Vec<(usize, u32)>,
    /// The tags that conditions read. Two attempts in one state have one future if they agree in these.
    pub deciding: Vec<usize>,
}

pub const ACCEPT: u32 = 0;

impl Regex {
    fn strand(&self, automaton: &mut Automaton) -> Result<Strand> {
        if automaton.states.len() > MAX_STATES {
            bail!("this pattern has over {MAX_STATES} steps once it is written out");
        }
        let mut all = |parts: &mut dyn Iterator<Item = &Self>| {
            parts.map(|part| part.strand(automaton)).collect::<Result<Vec<_>>>()
        };
        let joined = |parts: &[Strand], ends: fn(&Strand) -> &[u32]| parts.iter().flat_map(ends).copied().collect();
        match self {
            Self::Row(leaf) => {
                automaton.states.push(State { leaf: *leaf, next: Vec::new() });
                let own = vec![automaton.states.len() as u32 - 1];
                Ok(Strand { firsts: own.clone(), lasts: own, can_be_empty: false })
            }
            Self::Either(parts) => {
                let parts = all(&mut parts.iter())?;
                let (firsts, lasts) = (joined(&parts, |part| &part.firsts), joined(&parts, |part| &part.lasts));
                Ok(Strand { firsts, lasts, can_be_empty: parts.iter().any(|part| part.can_be_empty) })
            }
            Self::Sequence(parts) => all(&mut parts.iter()).map(|parts| automaton.chained(parts)),
            Self::Repeat { inner, least, most, is_greedy } => {
                let mut copies = all(&mut std::iter::repeat_n(&**inner, most.unwrap_or(*least).max(1)))?;
                if let (Self::Row(leaf), true) = (&**inner, *is_greedy && (*least, *most) != (1, None)) {
                    automaton.greedy.push((*leaf, *least as u32));
                }
                let mut optional = Strand { can_be_empty: true, ..Strand::default() };
                copies
                    .last()
                    .filter(|_| most.is_none())
                    .into_iter()
                    .for_each(|last| automaton.link(&last.lasts, &last.firsts));
                // Each optional copy lies within the one before, so that they match in only one way.
                for copy in copies.split_off((*least).min(copies.len())).into_iter().rev() {
                    optional = Strand { can_be_empty: true, ..automaton.chained(vec![copy, optional]) };
                }
                copies.push(optional);
                Ok(automaton.chained(copies))
            }
        }
    }

    /// How many optional parts there are with a row that `matters`, and whether there is such a row.
    fn doublings(&self, matters: &impl Fn(usize) -> bool) -> (usize, bool) {
        match self {
            Self::Row(leaf) => (0, matters(*leaf)),
            Self::Sequence(parts) | Self::Either(parts) => parts
                .iter()
                .map(|part| part.doublings(matters))
                .fold((0, false), |all, part| (all.0 + part.0, all.1 || part.1)),
            Self::Repeat { inner, least, most, .. } => {
                let (count, has_row) = inner.doublings(matters);
                (count * most.unwrap_or(*least).max(1) + usize::from(has_row && *most != Some(*least)), has_row)
            }
        }
    }
}

impl Automaton {
    fn link(&mut self, from: &[u32], to: &[u32]) {
        for &state in from {
            let next = &mut self.states[state as usize].next;
            let known = next.iter().copied().collect::<std::collections::BTreeSet<_>>();
            next.extend(to.iter().filter(|state| !known.contains(state)));
        }
    }

    /// A state leads to the furthest part first, which is Esper's order among ways to match.
    fn chained(&mut self, parts: Vec<Strand>) -> Strand {
        let reach = |parts: &mut dyn Iterator<Item = &Strand>, ends: fn(&Strand) -> &[u32]| {
            let mut is_reached = true;
            parts
                .take_while(|part| std::mem::replace(&mut is_reached, part.can_be_empty))
                .flat_map(ends)
                .copied()
                .collect::<Vec<_>>()
        };
        for (place, part) in parts.iter().enumerate().rev() {
            self.link(&reach(&mut parts[..place].iter().rev(), |part| &part.lasts), &part.firsts);
        }
        let (firsts, lasts) =
            (reach(&mut parts.iter(), |part| &part.firsts), reach(&mut parts.iter().rev(), |part| &part.lasts));
        Strand { firsts, lasts, can_be_empty: parts.iter().all(|part| part.can_be_empty) }
    }

    pub fn new(rules: &Recognition, program: &Program) -> Result<Self> {
        let states = vec![State { leaf: 0, next: Vec::new() }];
        let mut own = Self { rules: rules.clone(), states, greedy: Vec::new(), deciding: Vec::new() };
        let Strand { firsts, lasts, .. } = rules.regex.strand(&mut own)?;
        own.link(&lasts, &[ACCEPT]);
        own.link(&[ACCEPT], &firsts);
        let fits_partition = program
            .leaves
            .first()
            .is_some_and(|all| rules.partition.iter().all(|&column| column < program.tags[all.tag].schema.len()));
        if !fits_partition || own.states.iter().any(|state| state.leaf >= program.leaves.len()) {
            bail!("the pattern names a watch or a column that is not there");
        }

        let read = program.reads.iter().filter(|read| read.pick != super::planner::Pick::Current).map(|read| read.tag);
        let read: Vec<usize> =
            read.chain(program.leaves.iter().flat_map(|leaf| leaf.tests.iter().map(|test| test.tag))).collect();
        let deciding: Vec<usize> = (0..program.width).filter(|tag| read.contains(tag)).collect();
        let (doublings, _) =
            rules.regex.doublings(&|leaf| rules.takes_all || deciding.contains(&program.leaves[leaf].tag));
        if doublings > MOST_DOUBLINGS {
            bail!(
                "{doublings} optional steps are told apart by `all matches` or by a later condition, and each can double the attempts; the most is {MOST_DOUBLINGS}"
            );
        }
        let greedy = own
            .greedy
            .iter()
            .map(|&(leaf, least)| (program.leaves[leaf].tag, least))
            .filter(|&(tag, _)| tag < program.width)
            .collect();
        Ok(Self { deciding, greedy, ..own })
    }

    pub fn unbounded(&self) -> Option<&'static str> {
        let loops = (0..)
            .zip(&self.states)
            .skip(1)
            .any(|(own, state): (u32, _)| state.next.iter().any(|&next| next != ACCEPT && next <= own));
        match (self.rules.window, loops, self.rules.partition.is_empty()) {
            (None, true, _) => Some("the rows of a run of any length"),
            (None, _, false) => Some("partial matches of every partition"),
            _ => None,
        }
    }
}
