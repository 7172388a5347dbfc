//! Fences come and go among random positions. Neither batches nor restarts change the rows, and the index finds what
//! a test of every fence does.

#[path = "../../tests/support/replay.rs"]
mod replay;

use fastrand::Rng;
use geo::{Distance, Euclidean, Geometry, Intersects, Point};
use millrace_core::text::SECOND;
use millrace_core::{Plan, Registry, Schema, Stream, Type, Value};
use replay::{Event, run};
use wkt::TryFromWkt;

const FENCES: usize = 1;

fn plan(algorithm: &str, settings: &[(&str, &str)]) -> (Plan, Stream) {
    let (mut plan, mut registry) = (Plan::default(), Registry::default());
    millrace_geo::register(&mut registry);
    let fields = [("ts", Type::Timestamp), ("object", Type::Long), ("x", Type::Double), ("y", Type::Double)];
    let positions = plan.source("positions", Schema::from(fields)).unwrap();
    let fences = plan
        .source("fences", Schema::from([("id", Type::Long), ("shape", Type::Text), ("radius", Type::Double)]))
        .unwrap();
    let algorithm = registry.algorithm(algorithm).unwrap();
    let mut arguments = algorithm.arguments();
    settings.iter().chain(&[("coordinates", "cartesian")]).for_each(|(name, text)| arguments.set(name, text).unwrap());
    if algorithm.name != "track" {
        arguments.give_stream("fences", fences).unwrap();
    }
    if algorithm.name != "geofence" {
        arguments.give("by", vec![plan.field(positions, "object").unwrap()]).unwrap();
    }
    let output = algorithm.apply(&mut plan, positions, &arguments, &registry).unwrap();
    (plan, output)
}

/// Whole coordinates put many positions right on a border.
fn fence(rng: &mut Rng) -> Vec<Value<'static>> {
    let (id, centre, corners) = (rng.i64(..).rem_euclid(25), [rng.i32(0..100), rng.i32(0..100)], rng.usize(5..40));
    let kind = rng.usize(..10);
    let mut corner = |at: usize| {
        let ((sine, cosine), reach) =
            ((std::f64::consts::TAU * at as f64 / corners as f64).sin_cos(), 12.0 + 10.0 * rng.f64());
        format!("{} {}", centre[0] + (reach * cosine) as i32, centre[1] + (reach * sine) as i32)
    };
    let (first, others) = (corner(0), (1..corners).map(corner).collect::<Vec<_>>().join(","));
    let (shape, radius) = match kind {
        0 => (None, None),
        1 | 2 => (Some(format!("POINT({first})")), Some(10.5)),
        3 => (Some(format!("LINESTRING({first},{others})")), None),
        _ => (Some(format!("POLYGON(({first},{others},{first}))")), None),
    };
    vec![id.into(), shape.into(), radius.into()]
}

fn events(rng: &mut Rng) -> Vec<Event> {
    let mut places = [[50_i32; 2]; 5];
    let event = |number: i64| {
        let (time, object) = (number * SECOND, rng.usize(..places.len()));
        if number < 15 || rng.usize(..60) == 0 {
            return Event { input: FENCES, time, row: fence(rng) };
        }
        places[object] = places[object].map(|at| (at + rng.i32(-9..=9)).clamp(-20, 120));
        let stamp = time - if rng.usize(..30) == 0 { 60 * SECOND } else { 0 };
        let [x, y] = places[object].map(f64::from);
        Event { input: 0, time, row: vec![stamp.into(), (object as i64).into(), x.into(), y.into()] }
    };
    (0..1500).map(event).collect()
}

#[test]
fn batches_and_restarts_change_nothing() {
    let patient = [("margin", "3"), ("min_time", "8 sec"), ("dwell", "30 sec"), ("timeout", "15 sec")];
    let calls: [(&str, &[(&str, &str)]); 5] = [
        ("geofence", &[]),
        ("geofence", &[("results", "sorted"), ("lookup", "4"), ("proximity", "true")]),
        ("transitions", &[]),
        ("transitions", &patient),
        ("track", &[("max_kmh", "10")]),
    ];
    for (seed, (algorithm, settings)) in (0..20).zip(calls.iter().cycle()) {
        let (mut rng, (plan, output)) = (Rng::with_seed(seed), plan(algorithm, settings));
        let (events, longest) = (events(&mut rng), [1, 5, 400][rng.usize(..3)]);
        let whole = run(&plan, output, &events, || events.len());
        assert!(whole.0.len() > 50 && whole == run(&plan, output, &events, || rng.usize(1..=longest)), "seed {seed}");
    }
}

#[test]
fn the_index_finds_what_a_test_of_every_fence_does() {
    let (plan, output) = plan("geofence", &[]);
    let column = plan.schema(output).index_of("fence").unwrap();
    for seed in 0..10 {
        let events = events(&mut Rng::with_seed(seed));
        let (mut fences, mut expected) = (std::collections::BTreeMap::<i64, Geometry>::new(), Vec::new());
        for (number, Event { input, row, .. }) in (1..).zip(&events) {
            let point = || Point::new(row[2].double(), row[3].double());
            let has = |(_, shape): &(&i64, &Geometry)| match shape {
                Geometry::Point(centre) => Euclidean.distance(*centre, point()) <= 10.5,
                Geometry::LineString(_) => false,
                shape => shape.intersects(&point()),
            };
            match *input {
                FENCES if row[1].is_null() => _ = fences.remove(&row[0].word()),
                FENCES => _ = fences.insert(row[0].word(), Geometry::try_from_wkt_str(row[1].text()).unwrap()),
                _ => expected.extend(fences.iter().filter(has).map(|(id, _)| (number, *id))),
            }
        }
        let rows = run(&plan, output, &events, || 100).0;
        let found = rows.iter().filter(|row| !row[column].is_null() && row[column + 2].text() != "polyline");
        let mut found: Vec<_> = found.map(|row| (row[row.len() - 1].word(), row[column].word())).collect();
        found.sort_unstable();
        assert!(found.len() > 200 && found == expected, "seed {seed}");
    }
}
