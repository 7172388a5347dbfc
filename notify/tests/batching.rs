//! Alarms and throttles agree with plain twins, however batches are cut and across restarts.

#[path = "../../tests/support/replay.rs"]
mod replay;

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use millrace_core::plan::Connection;
use millrace_core::registry::Arguments;
use millrace_core::text::SECOND;
use millrace_core::{Expr, Plan, Registry, Schema, Stream, Type, Value};
use replay::{Event, Row, run};

fn readings() -> (Plan, Stream, Registry) {
    let (mut plan, mut registry) = (Plan::default(), Registry::default());
    millrace_notify::register(&mut registry);
    let stream = plan.source("readings", Schema::from([("key", Type::Text), ("level", Type::Long)])).unwrap();
    (plan, stream, registry)
}

fn alarm(settings: &[(&str, Expr)]) -> (Plan, Stream) {
    let (mut plan, input, registry) = readings();
    let fields = [("input", "level"), ("by", "key")].map(|(name, field)| (name, plan.field(input, field).unwrap()));
    let levels = [("raise", 80.into()), ("clear", 75.into())];
    let output = registry.apply("alarm", &mut plan, input, [&fields, &levels, settings].concat()).unwrap();
    (plan, output)
}

/// The rows that an email sink is given.
fn channel(settings: &[(&str, &str)]) -> (Plan, Stream) {
    let (mut plan, input, registry) = readings();
    let mut arguments = Arguments::new(registry.connector("email").unwrap().sink_parameters, Path::new(""));
    settings.iter().chain(&[("to", "a@example.com")]).for_each(|(name, text)| arguments.set(name, text).unwrap());
    let connection = Connection { name: "mail".into(), connector: "email", arguments, after: Vec::new() };
    plan.add_output(input, connection, &registry).unwrap();
    let output = plan.outputs[0].0;
    (plan, output)
}

fn event(time: i64, key: &str, level: Option<i64>) -> Event {
    Event { input: 0, time, row: vec![key.to_owned().into(), level.into()] }
}

fn random_events(rng: &mut Rng, longest_gap: i64) -> Vec<Event> {
    let mut time = 0;
    let mut next = || {
        time += rng.i64(0..=longest_gap) * SECOND;
        event(time, ["a", "b", "c"][rng.usize(..3)], (rng.u8(..20) > 0).then(|| rng.i64(70..90)))
    };
    (0..400).map(|_| next()).collect()
}

/// The same at any cut.
fn rows_of((plan, output): &(Plan, Stream), events: &[Event], rng: &mut Rng) -> Vec<Row> {
    let (whole, rejects) = run(plan, *output, events, || usize::MAX / 2);
    assert_eq!(rejects, [""; 0]);
    assert_eq!(run(plan, *output, events, || 1).0, whole);
    assert_eq!(run(plan, *output, events, || rng.usize(1..40)).0, whole);
    whole
}

/// The time of its step.
fn time_of(row: &Row) -> i64 {
    row[row.len() - 2].word()
}

#[test]
fn an_hour_of_wobbling_gives_one_alarm_and_one_all_clear() {
    let level = |tick: i64| if tick < 36_000 { 77 + tick % 7 } else { 70 };
    let events: Vec<Event> = (0..36_010).map(|tick| event(tick * SECOND / 10, "kiln", Some(level(tick)))).collect();
    let (plan, output) = alarm(&[]);
    // Each cut of 29 events is a save and a restore.
    let rows = run(&plan, output, &events, || 29).0;
    let seen: Vec<_> = rows.iter().map(|row| (row[1].word(), row[2].text(), row[3].clone())).collect();
    assert_eq!(seen, [(81, "raised", Value::Null), (70, "cleared", 3599.6.into())]);
}

#[test]
fn an_alarm_changes_once_its_condition_has_lasted() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let (events, delays) = (random_events(&mut rng, 2), [rng.i64(0..5), rng.i64(0..5)]);
        let settings = [("min_time", delays[0].into()), ("clear_time", delays[1].into())];
        let rows = rows_of(&alarm(&settings), &events, &mut rng);
        for key in ["a", "b", "c"] {
            let (mut expected, mut due, mut newest) = (Vec::new(), None::<i64>, 0);
            for Event { time, row, .. } in &events {
                expected.extend(due.take_if(|due| *due <= *time).map(|due| (due, newest)));
                if row[0].text() == key && !row[1].is_null() {
                    let which = expected.len() % 2;
                    newest = row[1].word();
                    due = [newest > 80, newest <= 75][which].then(|| due.unwrap_or(time + delays[which] * SECOND));
                    expected.extend(due.take_if(|due| due == time).map(|due| (due, newest)));
                }
            }
            let own = rows.iter().filter(|row| row[0].text() == key);
            assert_eq!(own.map(|row| (time_of(row), row[1].word())).collect::<Vec<_>>(), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_throttle_sends_the_first_and_then_the_newest_of_each_period() {
    for seed in 0..30 {
        let mut rng = Rng::with_seed(seed);
        let events = random_events(&mut rng, 6);
        let rows = rows_of(&channel(&[("throttle", "10 sec"), ("max_per_hour", "0")]), &events, &mut rng);
        for key in ["a", "b", "c"] {
            let (mut expected, mut end, mut held) = (Vec::new(), None::<i64>, Vec::new());
            for Event { time, row, .. } in &events {
                while let Some(due) = end.take_if(|end| *end <= *time).filter(|_| !held.is_empty()) {
                    expected.push((due, held.pop().unwrap(), std::mem::take(&mut held).len() as i64));
                    end = Some(due + 10 * SECOND);
                }
                match end {
                    _ if row[0].text() != key => {}
                    Some(_) => held.push(row[1].clone()),
                    None => {
                        expected.push((*time, row[1].clone(), 0));
                        end = Some(time + 10 * SECOND);
                    }
                }
            }
            let own =
                rows.iter().filter(|row| row[0].text() == key).map(|row| (time_of(row), row[1].clone(), row[2].word()));
            assert_eq!(own.collect::<Vec<_>>(), expected, "seed {seed}");
        }
    }
}

#[test]
fn every_alert_is_sent_or_counted_in_a_message_with_an_id_of_its_own() {
    let rules: [&[(&str, &str)]; 4] = [
        &[("max_per_hour", "5")],
        &[("digest", "30 min")],
        &[("throttle", "5 min"), ("max_per_hour", "8")],
        &[("throttle", "5 min"), ("digest", "20 min")],
    ];
    for (seed, settings) in (0..20).zip(rules.iter().cycle()) {
        let mut rng = Rng::with_seed(seed);
        let mut events = random_events(&mut rng, 120);
        events.push(event(100_000 * SECOND, "last", None));
        let rows = rows_of(&channel(settings), &events, &mut rng);
        // The last row of a digest has no more listed after it.
        let messages = rows.iter().filter(|row| row[0].text() != "last" && row[4].word() == 0);
        let by_id: BTreeMap<&str, i64> = messages.map(|row| (row[8].text(), row[2].word() + 1)).collect();
        assert_eq!(by_id.values().sum::<i64>(), 400, "{settings:?}");
        assert!(by_id.len() < 80, "{settings:?}");
    }
}
