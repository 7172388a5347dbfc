//! Patterns, slowly: whole events, a tree of owned parts, and a search of all of them for every event.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub stream: usize,
    pub time: i64,
    pub id: i64,
    pub key: Option<i64>,
    pub value: i64,
}

pub type Tags = BTreeMap<usize, Vec<Event>>;

/// Each condition is optional, and the last three read an earlier tag.
#[derive(Clone, Debug)]
pub struct Step {
    pub tag: usize,
    pub stream: usize,
    pub above: Option<i64>,
    pub same_key: Option<usize>,
    pub higher: Option<usize>,
    pub odd_sum: Option<usize>,
}

#[derive(Clone, Debug)]
pub enum Shape {
    Event(Step),
    Timer(i64),
    Then(Box<[Shape; 2]>),
    And(Box<[Shape; 2]>),
    Unless(Box<[Shape; 2]>),
    Or(Box<[Shape; 2]>),
    Until(Box<[Shape; 2]>, usize),
    Times(Box<Shape>, usize),
    Every(Box<Shape>),
    Within(Box<Shape>, i64),
}

impl Step {
    pub fn fits(&self, event: &Event, tags: &Tags) -> bool {
        let holds = |tag: Option<usize>, test: &dyn Fn(&Event) -> bool| {
            tag.is_none_or(|tag| tags.get(&tag).and_then(|events| events.last()).is_some_and(test))
        };
        event.stream == self.stream
            && self.above.is_none_or(|least| event.value > least)
            && holds(self.same_key, &|other| other.key.is_some() && other.key == event.key)
            && holds(self.higher, &|other| event.value > other.value)
            && holds(self.odd_sum, &|other| (event.value + other.value) % 2 == 1)
    }

    fn conditions(&self) -> usize {
        [self.same_key, self.higher, self.odd_sum].iter().flatten().count() + usize::from(self.above.is_some())
    }
}

struct Part<'a> {
    shape: &'a Shape,
    /// Which of its parent's operands it is.
    side: usize,
    serial: usize,
    since: i64,
    tags: Tags,
    parts: Vec<Part<'a>>,
    matches: [Vec<Tags>; 2],
}

/// What a part gives, and whether that is its end. An end with no match is a failure.
type Outcome = (Vec<Tags>, bool);

struct Clock {
    now: i64,
    serial: usize,
}

impl<'a> Part<'a> {
    fn start(shape: &'a Shape, side: usize, tags: &Tags, clock: &mut Clock) -> Self {
        clock.serial += 1;
        let mut own = Self {
            shape,
            side,
            serial: clock.serial,
            since: clock.now,
            tags: tags.clone(),
            parts: Vec::new(),
            matches: Default::default(),
        };
        let operands = match shape {
            Shape::Event(_) | Shape::Timer(_) => vec![],
            Shape::Then(both) => vec![(0, &both[0])],
            Shape::And(both) | Shape::Unless(both) | Shape::Or(both) => vec![(0, &both[0]), (1, &both[1])],
            Shape::Until(both, _) => vec![(1, &both[1]), (0, &both[0])],
            Shape::Times(inner, _) | Shape::Every(inner) | Shape::Within(inner, _) => vec![(0, &**inner)],
        };
        own.parts = operands.into_iter().map(|(side, shape)| Self::start(shape, side, tags, clock)).collect();
        own
    }

    fn all(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.parts.iter().flat_map(Self::all)).collect()
    }

    /// The part with this serial has its event, or its deadline.
    fn fire(&mut self, serial: usize, event: Option<&Event>, clock: &mut Clock) -> Option<Outcome> {
        if self.serial == serial {
            let mut tags = self.tags.clone();
            if let Shape::Event(step) = self.shape {
                tags.insert(step.tag, vec![*event?]);
            }
            return Some((if matches!(self.shape, Shape::Within(..)) { vec![] } else { vec![tags] }, true));
        }
        let (place, (found, has_ended)) = self
            .parts
            .iter_mut()
            .enumerate()
            .find_map(|(place, part)| Some((place, part.fire(serial, event, clock)?)))?;
        let Part { shape, side, serial, .. } = self.parts[place];
        let has_failed = has_ended && found.is_empty();
        self.parts.retain(|part| !has_ended || part.serial != serial);
        let mut again = |own: &mut Self| own.parts.push(Self::start(shape, side, &own.tags, clock));
        Some(match self.shape {
            Shape::Within(..) => (found, has_ended),
            Shape::Or(_) => (found, has_ended && !has_failed || self.parts.is_empty()),
            Shape::Then(both) if side == 0 => {
                self.parts.extend(found.iter().map(|tags| Self::start(&both[1], 1, tags, clock)));
                (vec![], self.parts.is_empty())
            }
            Shape::Then(_) => (found, self.parts.is_empty()),
            Shape::Every(_) => {
                (0..found.len() + usize::from(has_failed)).for_each(|_| again(self));
                if let (Shape::Event(_), Some(part)) = (shape, self.parts.last_mut()) {
                    part.serial = serial;
                }
                (found, false)
            }
            Shape::Unless(_) if side == 1 => (vec![], has_ended && !has_failed),
            Shape::Unless(_) => (found, has_ended),
            _ if has_failed => (vec![], true),
            Shape::And(_) => {
                let merged = |own: &Tags| {
                    self.matches[1 - side]
                        .iter()
                        .map(|other| own.clone().into_iter().chain(other.clone()).collect())
                        .collect::<Vec<_>>()
                };
                let combined = found.iter().flat_map(merged).collect();
                self.matches[side].extend(found);
                (combined, self.parts.is_empty())
            }
            &Shape::Until(_, least) if side == 1 && !found.is_empty() => {
                (Vec::from_iter((self.matches[0].len() >= least).then(|| self.gathered(&found[0]))), true)
            }
            _ => {
                self.matches[0].extend(found);
                if let &Shape::Times(_, count) = self.shape
                    && self.matches[0].len() >= count
                {
                    self.matches[0].truncate(count);
                    return Some((vec![self.gathered(&self.tags)], true));
                } else if has_ended {
                    again(self);
                }
                (vec![], false)
            }
        })
    }

    fn gathered(&self, last: &Tags) -> Tags {
        let mut all = last.clone();
        for (tag, events) in self.matches[0].iter().flatten().filter(|(tag, _)| !self.tags.contains_key(tag)) {
            all.entry(*tag).or_default().extend(events);
        }
        all
    }
}

/// Each match, with its time.
pub fn matches(shape: &Shape, events: &[Event]) -> Vec<(i64, Tags)> {
    let mut clock = Clock { now: events[0].time, serial: 0 };
    let (mut root, mut found) = (Some(Part::start(shape, 0, &Tags::new(), &mut clock)), Vec::new());
    let mut fire = |root: &mut Option<Part>, now: i64, serial: usize, event: Option<&Event>| {
        clock.now = now;
        let (matches, has_ended) =
            root.as_mut().and_then(|root| root.fire(serial, event, &mut clock)).unwrap_or_default();
        found.extend(matches.into_iter().map(|tags| (now, tags)));
        root.take_if(|_| has_ended);
    };
    for event in events {
        let due = |part: &Part| match *part.shape {
            Shape::Timer(period) | Shape::Within(_, period) => Some((part.since + period, part.serial)),
            _ => None,
        };
        while let Some((time, serial)) =
            root.iter().flat_map(Part::all).filter_map(due).min().filter(|(time, _)| *time <= event.time)
        {
            fire(&mut root, time, serial, None);
        }
        let hit = |part: &Part| match part.shape {
            Shape::Event(step) if step.fits(event, &part.tags) => {
                Some((std::cmp::Reverse(step.conditions()), part.serial))
            }
            _ => None,
        };
        let mut hits: Vec<_> = root.iter().flat_map(Part::all).filter_map(hit).collect();
        hits.sort();
        hits.into_iter().for_each(|(_, serial)| fire(&mut root, event.time, serial, Some(event)));
    }
    found
}
