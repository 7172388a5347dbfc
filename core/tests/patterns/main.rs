//! Random patterns and events give what the twin does, however batches are cut and across restarts.

#[path = "../../../tests/support/replay.rs"]
mod replay;
mod twin;

use fastrand::Rng;
use millrace_core::data::array;
use millrace_core::expr::{Arithmetic, Comparison, Summary};
use millrace_core::ops::pattern::{Deadline, Form, Logic, Pattern, Recognition, Regex, Skip, Tag, Term, Watch};
use millrace_core::plan::Span;
use millrace_core::text::SECOND;
use millrace_core::{Expr, Plan, Schema, Type, Value};
use replay::Row;
use twin::{Event, Shape, Step, Tags};

const STREAMS: usize = 2;
/// The last is long, so that events are swept out of storage while matches are open.
const FIELDS: [(&str, Type); 4] =
    [("id", Type::Long), ("key", Type::Long), ("value", Type::Long), ("text", Type::Text)];

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TWIN_SEEDS").map_or(300, |count| count.parse().unwrap())
}

fn text(id: i64) -> Value<'static> {
    id.to_string().repeat(5000).into()
}

fn events(rng: &mut Rng, streams: usize) -> Vec<Event> {
    let mut time = 0;
    let event = |id| {
        time += rng.i64(0..3) * SECOND;
        Event {
            stream: rng.usize(..streams),
            time,
            id,
            key: Some(rng.i64(0..12)).filter(|&key| key > 0).map(|key| key % 3),
            value: rng.i64(0..10),
        }
    };
    (0..70).map(event).collect()
}

/// Makes a pattern for the twin, and the same for the engine.
struct Maker {
    rng: Rng,
    is_list: Vec<bool>,
    steps: Vec<Step>,
}

impl Maker {
    fn step(&mut self, known: &[usize], is_list: bool, streams: usize) -> Step {
        let rng = &mut self.rng;
        let mut earlier = |odds: usize| rng.choice(known.iter().copied()).filter(|_| rng.usize(..odds) == 0);
        let (same_key, higher, odd_sum) = (earlier(2), earlier(4), earlier(5));
        let above = rng.bool().then(|| rng.i64(0..5));
        self.is_list.push(is_list);
        self.steps
            .push_mut(Step {
                tag: self.is_list.len() - 1,
                stream: rng.usize(..streams),
                above,
                same_key,
                higher,
                odd_sum,
            })
            .clone()
    }

    fn shape(&mut self, depth: usize, known: &[usize], is_list: bool, may_recur: bool) -> (Shape, Term) {
        let (seconds, count, choice) = (self.rng.i64(1..12), self.rng.usize(1..4), self.rng.usize(..12));
        let (after, bound) = (Deadline::After(seconds.into()), Some(Expr::from(count as i64)));
        if depth == 0 || choice == 0 {
            return match self.rng.usize(..8) {
                0 => (Shape::Timer(seconds * SECOND), Form::Timer(after).of([])),
                _ => (Shape::Event(self.step(known, is_list, STREAMS)), Form::Event(self.steps.len() - 1).of([])),
            };
        }
        let (first_tag, is_every) = (self.is_list.len(), matches!(choice, 10 | 11) && may_recur);
        let (a, first) = self.shape(depth - 1, known, is_list || matches!(choice, 7 | 8), may_recur && !is_every);
        let known: Vec<usize> =
            known.iter().copied().chain((first_tag..self.is_list.len()).filter(|_| choice <= 3)).collect();
        if choice >= 8 {
            return match choice {
                8 => (Shape::Times(a.into(), count), Form::Repeat { least: bound.clone(), most: bound }.of([first])),
                _ if is_every => (Shape::Every(a.into()), Form::Every.of([first])),
                _ => (Shape::Within(a.into(), seconds * SECOND), Form::Within(after).of([first])),
            };
        }
        let (b, second) = self.shape(depth - 1, &known, is_list, may_recur);
        match choice {
            ..=3 => (Shape::Then([a, b].into()), Form::Sequence.of([first, second])),
            4 => (Shape::And([a, b].into()), Form::All.of([first, second])),
            5 => (Shape::Unless([a, b].into()), Form::All.of([first, Form::Not.of([second])])),
            6 => (Shape::Or([a, b].into()), Form::Any.of([first, second])),
            _ => (Shape::Until([a, b].into(), count), Form::Repeat { least: bound, most: None }.of([first, second])),
        }
    }

    fn condition(&self, step: &Step) -> Expr {
        let own = |column: usize| Expr::column_of_type(Type::Long, self.is_list.len() * FIELDS.len() + column);
        let of = |tag: usize, column: usize| match self.is_list[tag] {
            true => Expr::column_of_type(Type::array_of(Type::Long), tag * FIELDS.len() + column)
                .summarised(Summary::Last)
                .unwrap(),
            false => Expr::column_of_type(Type::Long, tag * FIELDS.len() + column),
        };
        let parity = |tag| own(2).arithmetic(Arithmetic::Add, of(tag, 2))?.arithmetic(Arithmetic::Remainder, 2.into());
        let conditions = [
            step.above.map(|least| own(2).compare(Comparison::Greater, least.into())),
            step.same_key.map(|tag| own(1).compare(Comparison::Equal, of(tag, 1))),
            step.higher.map(|tag| of(tag, 2).compare(Comparison::Less, own(2))),
            step.odd_sum.map(|tag| parity(tag)?.compare(Comparison::Equal, 1.into())),
        ];
        Expr::and(conditions.into_iter().flatten().map(Result::unwrap)).unwrap()
    }

    /// The ids of each tag's events, and then the time.
    fn run(&mut self, logic: Logic, events: &[Event]) -> Vec<Row> {
        let (mut plan, schema) = (Plan::default(), Schema::from(FIELDS));
        let streams = ["A", "B"].map(|name| plan.source(name, schema.clone()).unwrap());
        let tag = |(tag, &is_list)| Tag { name: format!("t{tag}"), schema: schema.clone(), is_list, time: None };
        let watch =
            |step: &Step| Watch { tag: step.tag, stream: streams[step.stream], condition: self.condition(step) };
        let (tags, watches) =
            (self.is_list.iter().enumerate().map(tag).collect(), self.steps.iter().map(watch).collect());
        let all = plan.pattern(Pattern { tags, watches, logic }).unwrap();
        let checked = self.is_list.iter().position(|is_list| !is_list).map(|tag| tag * FIELDS.len());
        let ids = (0..self.is_list.len()).map(|tag| tag * FIELDS.len());
        let output = plan.select(all, checked.into_iter().flat_map(|id| [id, id + 3]).chain(ids)).unwrap();

        let event = |own: &Event| replay::Event {
            input: own.stream,
            time: own.time,
            row: vec![own.id.into(), own.key.into(), own.value.into(), text(own.id)],
        };
        let (events, longest): (Vec<_>, _) = (events.iter().map(event).collect(), [1, 5, 30][self.rng.usize(..3)]);
        let (mut rows, rejects) = replay::run(&plan, output, &events, || self.rng.usize(1..=longest));
        assert!(rejects.is_empty() && rows == replay::run(&plan, output, &events, || events.len()).0);
        for row in &mut rows {
            row.pop();
            if checked.is_some() {
                let [id, long] = [row.remove(0), row.remove(0)];
                assert!(long == if id.is_null() { Value::Null } else { text(id.word()) });
            }
        }
        rows
    }

    fn row(&self, (time, tags): &(i64, Tags)) -> Row {
        let ids = |(tag, &is_list): (usize, &bool)| match tags.get(&tag) {
            Some(events) if is_list => array::encode(&Type::Long, events.iter().map(|event| event.id.into())),
            events => events.map(|events| events[0].id).into(),
        };
        self.is_list.iter().enumerate().map(ids).chain([(*time).into()]).collect()
    }
}

#[test]
fn terms_agree_with_the_twin() {
    let mut with_matches = 0;
    for seed in seeds() {
        let mut maker = Maker { rng: Rng::with_seed(seed), is_list: Vec::new(), steps: Vec::new() };
        let (shape, root) = if seed % 2 == 0 {
            let (shape, term) = maker.shape(3, &[], false, false);
            (Shape::Every(shape.into()), Form::Every.of([term]))
        } else {
            let first = Shape::Every(Shape::Event(maker.step(&[], false, STREAMS)).into());
            let (then, term) = maker.shape(2, &[0], false, true);
            (Shape::Then([first, then].into()), Form::Sequence.of([Form::Every.of([Form::Event(0).of([])]), term]))
        };
        let events = events(&mut maker.rng, STREAMS);
        let mut actual = maker.run(Logic::Terms { root, is_by_opening: false }, &events);
        let mut expected: Vec<Row> = twin::matches(&shape, &events).iter().map(|found| maker.row(found)).collect();
        actual.sort();
        expected.sort();
        assert!(actual == expected, "seed {seed}: {shape:?}");
        with_matches += u64::from(!actual.is_empty());
    }
    assert!(with_matches > seeds().end * 2 / 3);
}

/// Every way in which `regex` matches the first of `rows`, with the rows that are left.
fn ways<'a>(regex: &Regex, steps: &[Step], (tags, rows): (Tags, &'a [Event])) -> Vec<(Tags, &'a [Event])> {
    let after = |part: &Regex, from: Vec<(Tags, &'a [Event])>| {
        from.into_iter().flat_map(|way| ways(part, steps, way)).collect::<Vec<_>>()
    };
    match regex {
        Regex::Row(watch) => Vec::from_iter(rows.first().filter(|row| steps[*watch].fits(row, &tags)).map(|row| {
            let mut tags = tags.clone();
            tags.entry(*watch).or_default().push(*row);
            (tags, &rows[1..])
        })),
        Regex::Sequence(parts) => parts.iter().fold(vec![(tags, rows)], |from, part| after(part, from)),
        Regex::Either(parts) => parts.iter().flat_map(|part| ways(part, steps, (tags.clone(), rows))).collect(),
        Regex::Repeat { inner, least, most, .. } => {
            let rounds = std::iter::successors(Some(vec![(tags, rows)]), |from| {
                Some(after(inner, from.clone())).filter(|next| !next.is_empty())
            });
            rounds.take(most.map_or(usize::MAX, |most| most + 1)).skip(*least).flatten().collect()
        }
    }
}

#[test]
fn consecutive_rows_agree_with_a_search() {
    let mut with_matches = 0;
    for seed in seeds() {
        let every_row = Step { tag: 0, stream: 0, above: None, same_key: None, higher: None, odd_sum: None };
        let mut maker = Maker { rng: Rng::with_seed(seed), is_list: vec![false], steps: vec![every_row] };
        let part = |maker: &mut Maker| {
            let (least, most) =
                [(1, Some(1)), (1, Some(1)), (0, Some(1)), (0, None), (1, None), (2, Some(3))][maker.rng.usize(..6)];
            let row = Regex::Row(maker.step(&Vec::from_iter(1..maker.steps.len()), most != Some(1), 1).tag);
            Regex::Repeat { inner: row.into(), least, most, is_greedy: maker.rng.bool() }
        };
        let regex = Regex::Sequence(vec![
            part(&mut maker),
            Regex::Either(vec![part(&mut maker), part(&mut maker)]),
            part(&mut maker),
        ]);
        let (skip, takes_all) =
            ([Skip::PastLastRow, Skip::ToNextRow, Skip::ToCurrentRow][maker.rng.usize(..3)], maker.rng.bool());
        let (events, period) = (events(&mut maker.rng, 1), [i64::MAX, 9 * SECOND][maker.rng.usize(..2)]);
        let window = (period < i64::MAX).then_some(Span::Time(period));
        let rules = Recognition {
            regex: regex.clone(),
            partition: vec![1],
            skip,
            takes_all,
            interval: None,
            ends_early: false,
            window,
        };
        let mut actual = maker.run(Logic::Rows(rules), &events).into_iter();

        let mut partitions = std::collections::BTreeMap::<_, Vec<Event>>::new();
        for event in &events {
            let rows = partitions.entry(event.key).or_default();
            rows.push(*event);
            let whole = |first: usize| {
                ways(&regex, &maker.steps, (Tags::new(), &rows[first..]))
                    .into_iter()
                    .filter(|(_, rest)| rest.is_empty())
            };
            let found = (0..rows.len()).filter(|&first| event.time - rows[first].time < period).map(|first| {
                (
                    first,
                    whole(first)
                        .map(|(tags, _)| maker.row(&(event.time, tags)))
                        .collect::<std::collections::BTreeSet<_>>(),
                )
            });
            let mut found: Vec<_> = found.filter(|(_, ways)| !ways.is_empty()).collect();
            found.truncate(if skip == Skip::PastLastRow && !takes_all { 1 } else { usize::MAX });
            for (_, ways) in &found {
                let given: Vec<Row> = actual.by_ref().take(if takes_all { ways.len() } else { 1 }).collect();
                assert!(
                    given.iter().all(|row| ways.contains(row))
                        && (ways.iter().all(|row| given.contains(row)) || !takes_all && given.len() == 1),
                    "seed {seed}"
                );
            }
            match (found.last(), skip) {
                (Some(_), Skip::PastLastRow) => rows.clear(),
                (Some(&(first, _)), Skip::ToNextRow) => _ = rows.drain(..=first),
                _ => {}
            }
            with_matches += found.len() as u64;
        }
        assert_eq!(actual.next(), None, "seed {seed}");
    }
    assert!(with_matches > 10 * seeds().end);
}
