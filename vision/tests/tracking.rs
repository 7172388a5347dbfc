//! Objects keep their ids, whatever the batches and across restarts.

#[path = "../../tests/support/replay.rs"]
mod replay;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use millrace_core::data::array;
use millrace_core::{Expr, Plan, Registry, Schema, Stream, Type, Value};
use replay::{Event, Row, run};

const NUMBERS: [&str; 5] = ["left", "top", "width", "height", "score"];

/// Its rows have the camera, the frame, `class` and the track. Here the class is the object that a box really shows.
fn plan(is_by_frame: bool, method: &str) -> (Plan, Stream) {
    let (mut plan, mut registry) = (Plan::default(), Registry::default());
    millrace_vision::register(&mut registry);
    let of = |ty: Type| if is_by_frame { Type::array_of(ty) } else { ty };
    let fields = [("camera", Type::Long), ("frame", Type::Long), ("class", of(Type::Long))]
        .into_iter()
        .chain(NUMBERS.map(|name| (name, of(Type::Double))));
    let boxes =
        plan.source("boxes", fields.map(|(name, ty)| millrace_core::Field::new(name, ty)).collect::<Schema>()).unwrap();
    let mut tracks = registry.apply("track_objects", &mut plan, boxes, [("method", Expr::from(method))]).unwrap();
    if is_by_frame {
        tracks = registry.apply("objects", &mut plan, tracks, []).unwrap();
    }
    let fields = ["camera", "frame", "class", "track"].map(|name| (name.into(), plan.field(tracks, name).unwrap()));
    let output = plan.project(tracks, fields.into()).unwrap();
    (plan, output)
}

/// Its camera, its number, and its boxes with their objects.
type Frame = (i64, i64, Vec<(i64, [f64; 5])>);

/// Walkers cross paths, and each is hidden for a while.
fn scene(rng: &mut Rng) -> Vec<Frame> {
    let walker =
        |id: i64| (id, rng.i64(0..60), if id % 2 == 0 { 1.0 } else { -1.0 } * (4.0 + rng.f64()), rng.i64(15..40));
    let walkers: Vec<_> = (0..12).map(walker).collect();
    let mut frames = Vec::new();
    for (frame, camera) in (0..150).filter(|frame| frame % 37 != 36).flat_map(|frame| [(frame, 0), (frame, 1)]) {
        let mut boxes = Vec::new();
        for &(id, start, speed, hidden) in walkers.iter().filter(|(id, ..)| id / 6 == camera) {
            if (0..80).contains(&(frame - start)) && !(hidden..hidden + 8).contains(&(frame - start)) {
                let left = 300.0 + speed * (frame - start - 40) as f64;
                boxes.push((
                    id,
                    [
                        left + rng.f64(),
                        (id % 6 * 60) as f64 + rng.f64(),
                        50.0,
                        100.0 + rng.f64(),
                        0.8 + 0.15 * rng.f64(),
                    ],
                ));
            }
        }
        rng.shuffle(&mut boxes);
        frames.push((camera, frame, boxes));
    }
    frames
}

#[test]
fn each_object_has_one_id_in_either_form_of_input() {
    for (seed, method) in (0..12).zip(["bytetrack", "iou"].into_iter().cycle()) {
        let (mut rng, mut events) = (Rng::with_seed(seed), [Vec::new(), Vec::new()]);
        for (camera, frame, boxes) in scene(&mut rng) {
            let event =
                |cells: Row| Event { input: 0, time: 0, row: [vec![camera.into(), frame.into()], cells].concat() };
            let rows: Vec<Row> = boxes
                .iter()
                .map(|(id, numbers)| [(*id).into()].into_iter().chain(numbers.map(Value::from)).collect())
                .collect();
            events[1].push(event(
                (0..6).map(|field| array::encode(&Type::Long, rows.iter().map(|row| row[field].clone()))).collect(),
            ));
            events[0].extend(rows.into_iter().map(event));
        }
        let [by_box, by_frame] = [false, true].map(|is_by_frame| {
            let ((plan, output), events) = (plan(is_by_frame, method), &events[usize::from(is_by_frame)]);
            let (rows, rejects) = run(&plan, output, events, || 1000);
            assert!(
                rejects.is_empty()
                    && run(&plan, output, events, || 1).0 == rows
                    && run(&plan, output, events, || rng.usize(1..30)).0 == rows
            );
            let ids: BTreeSet<_> = rows.iter().map(|row| (row[2].word(), row[3].word())).collect();
            assert_eq!(
                (ids.len(), ids.iter().map(|&(object, id)| (id, object)).collect::<BTreeMap<_, _>>().len()),
                (12, 12),
                "seed {seed}"
            );
            rows.iter().map(|row| [0, 1, 2].map(|field| row[field].word())).collect::<BTreeSet<_>>()
        });
        // Only each camera's last frame is still open.
        assert!(by_box.is_subset(&by_frame) && by_frame.len() - by_box.len() <= 6 && by_box.len() > 750, "seed {seed}");
    }
}
