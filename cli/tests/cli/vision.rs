//! Frames and tracks, with no model and no `ffmpeg`. `tests/peers` has those.

use serde_json::{Value, json};

use crate::{Desk, numbered_csv};

fn example(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../examples/{name}/model.epl", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

const DRAWN: &str = "@source(type='video', path='demo://traffic', max_frames=20) create schema F(ts timestamp, frame int, image image);";

#[test]
fn the_camera_example_saves_pictures_that_a_folder_reads_back() {
    let reader =
        "create schema F(file string, frame int, image image); select file, frame, image_width(image) as w from F;";
    let desk = Desk::with(&[("m.epl", &example("camera")), ("read.epl", reader)]);
    desk.run("run m.epl").ends(0, &["pictures saved: 7"]);
    desk.write("output/frames/3.jpg", &std::fs::read(desk.path("output/frames/000027.jpg")).unwrap()[..100]);
    desk.write("output/frames/notes.txt", "");
    let read =
        desk.run("run read.epl --input F=output/frames").ends(3, &["frame 1: bad image: `3.jpg`", "not pictures: 1"]);
    assert_eq!([read.column("frame"), read.column("w")], ["2 3 4 5 6 7 8".into(), ["320"; 7].join(" ")]);
    desk.run("run m.epl --input frames=output/frames").ends(2, &["is an output and also an input"]);
}

#[test]
fn motion_gates_frames_and_an_alert_carries_one() {
    let alert = "@sink(type='mms', to='5550100', gateway='example.com', image='image', throttle='1 min', held='count')";
    let model = format!(
        "{DRAWN} insert into M select * from motion(F); {alert} insert into A select image from M(moving); @name('m') select frame from M(moving);"
    );
    let desk = Desk::with(&[("m.epl", &model)]);
    // The first car sets off after the sixth frame.
    assert!(desk.run("run m.epl").ends(0, &[]).column("frame").starts_with("7 8 9"));
    let mail = std::fs::read_dir(desk.path("output/alerts")).unwrap().next().unwrap().unwrap().path();
    assert!(std::fs::read_to_string(mail).unwrap().contains("Content-Type: image/jpeg"));
}

#[test]
fn frames_pass_through_windows_keys_and_files() {
    let model = format!(
        "{DRAWN} @name('o') select frame, prev(1, image) as image, count(distinct image) as n from F#length(3) where frame < 5;"
    );
    let reader = "create schema O(frame int, image image, n long); select n, image_height(image) as h from O;";
    let desk = Desk::with(&[("m.epl", &model), ("read.epl", reader)]);
    desk.run("run m.epl --output o=o.arrow").ends(0, &[]);
    let read = desk.run("run read.epl --input O=o.arrow").ends(0, &[]);
    assert_eq!([read.column("n"), read.column("h")], ["1 2 3 3", "null 180 180 180"]);
}

#[test]
fn tracks_and_visits_of_passing_objects_leave_nothing_behind() {
    let visits = "insert into P select cast(frame * 40, timestamp) as ts, track, left as x, top as y from tracks;
        @name('v') select track from transitions(P, fences='LINESTRING(25 -9, 25 999)', coordinates='cartesian', by=track, timeout='1 sec', forget=true);";
    let model = example("tracking").replace("@source", "@time(field='frame', lateness='0') @source") + visits;
    let state_after = |objects: usize| {
        // Five at a time, for ten frames each, in lanes that are not used again while a track could live.
        let line =
            |row: usize| format!("{},{},{},40,40,0.95", row / 5, row / 5 % 10 * 5, (row % 5 + row / 50 % 4 * 5) * 50);
        let desk = Desk::with(&[
            ("m.epl", &model),
            ("detections.csv", &numbered_csv("frame,left,top,width,height,score", objects * 10, line)),
        ]);
        let crossed = desk.run("run m.epl --stats s.json").ends(0, &[]).column("track");
        assert_eq!(crossed, (1..=objects).map(|id| id.to_string()).collect::<Vec<_>>().join(" "));
        let stats: Value = serde_json::from_str(&desk.read("s.json")).unwrap();
        stats["operators"]
            .as_array()
            .unwrap()
            .iter()
            .map(|operator| operator["state_bytes"].as_u64().unwrap())
            .sum::<u64>()
    };
    // Dead keys are first swept at 16,384.
    assert!(state_after(40_000) < state_after(20_000) * 11 / 10);
}

#[test]
fn cameras_of_one_name_stay_apart_and_no_picture_is_replaced() {
    let source = "@source(type='video', path='demo://traffic', max_frames=5)";
    let sink = "@sink(type='images', path='o', name='camera') select camera, image from F;";
    let model = format!("{source} {source} create schema F(camera string, image image); {sink}");
    let desk = Desk::with(&[("m.epl", &model), ("one.epl", &format!("{source} {DRAWN} select frame from F;"))]);
    assert_eq!([desk.run("run m.epl").ends(0, &[]).out, desk.run("run m.epl").ends(0, &[]).out], ["", ""]);
    assert_eq!(std::fs::read_dir(desk.path("o")).unwrap().count(), 20);
    assert!(desk.path("o/traffic.10.jpg").exists() && desk.path("o/traffic-2.10.jpg").exists());
    desk.run("run one.epl").ends(2, &["needs the string field `camera`"]);
    assert!(!desk.run("run m.epl --input F=rtsp://me:sesame@door/a").ends(2, &["@source"]).err.contains("sesame"));
}

#[test]
fn a_slow_camera_keeps_its_tracks_and_their_arrays_until_it_breaks_off() {
    let model = "create schema B(ts timestamp, left double[], top double[], width double[], height double[], score double[], zone string[]);
        select track, zone from objects(track_objects(B, arrays=[zone]), arrays=[zone]);";
    let frame = |ts| json!({"ts": ts, "left": [0, 99], "top": [0, 0], "width": [9, 9], "height": [9, 9], "score": [0.2, 1], "zone": ["a", "b"]});
    let rows = [0, 2000, 4500, 60_000].map(|ts| frame(ts).to_string() + "\n").concat();
    let found = Desk::with(&[("m.epl", model), ("b.jsonl", &rows)])
        .run("run m.epl --input B=b.jsonl")
        .ends(0, &["no confirmed track: 4"]);
    assert_eq!([found.column("track"), found.column("zone")], ["1 1 1 2", r#""b" "b" "b" "b""#]);
}

#[test]
fn a_bad_box_is_rejected_alone() {
    let rows = "frame,left,top,width,height,score\n1,0,0,9,9,1\n1,50,0,0,9,1\n2,NaN,0,9,9,1\n3,1,0,9,9,\n2,0,0,9,9,1\n,0,0,9,9,1\n";
    let desk = Desk::with(&[("m.epl", &example("tracking")), ("detections.csv", rows)]);
    assert_eq!(
        desk.run("run m.epl").ends(3, &["2 bad box", "line 6: in stmt-1: out of order", "1 no time"]).column("track"),
        "1 1"
    );
    desk.write(
        "detections.csv",
        numbered_csv("frame,left,top,width,height,score", 4002, |row| format!("{},0,0,9,9,1", row / 2001)),
    );
    desk.run("run m.epl").ends(3, &["at most 2000 boxes", "4,000 out"]);
}

/// Two objects, of which the second is missed in the middle frame. Gives the rows of the last frame.
fn esp_tracker(fields: &str, row: fn(i32, &[f64]) -> Value, tracker: &str, output: &str, input: &str) -> Vec<Value> {
    let model = format!(
        "<project name='p' index='pi_EMPTY'><contqueries><contquery name='q'><windows>
        <window-source name='In' insert-only='true'><schema-string>id*:int64,n:int32,{fields}</schema-string></window-source>
        <window-object-tracker name='T'><tracker {tracker}/><output {output}/><input count='n' {input}/></window-object-tracker>
        </windows><edges><edge source='In' target='T'/></edges></contquery></contqueries></project>"
    );
    let rows =
        [row(1, &[10.0, 100.0]), row(2, &[10.0]), row(3, &[100.0, 10.0])].map(|row| row.to_string() + "\n").concat();
    let outcome =
        Desk::with(&[("m.xml", &model), ("in.jsonl", &rows)]).run("run m.xml --input In=in.jsonl").ends(0, &[]);
    outcome.out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|row| row["id"] == 3).collect()
}

#[test]
fn the_esp_tracker_has_three_outputs() {
    let arrays = |id, xs: &[f64]| json!({"id": id, "n": xs.len(), "x": xs, "s": [20.0, 20.0], "p": [0.9, 0.8], "l": if id < 3 { "a,b" } else { "b,a" }});
    let (fields, input) =
        ("x:array(dbl),s:array(dbl),p:array(dbl),l:string", "x='x' y='s' width='s' height='s' score='p' label='l'");
    let array = &esp_tracker(fields, arrays, "method='bytetrack' track-retention='5'", "mode='array'", input)[0];
    let expected = [
        json!(2),
        json!([1, 2]),
        json!("a,b"),
        json!([0.8, 0.9]),
        json!([3, 2]),
        json!([20.0, 20.0, 20.0, 110.0, 110.0]),
    ];
    assert_eq!(
        ["density", "id", "label", "score", "track_count", "track_x"]
            .map(|name| array[format!("Object_{name}")].clone()),
        expected
    );
    let long = esp_tracker(fields, arrays, "method='iou'", "mode='long' prefix='O' scale-x='4/2'", input);
    assert_eq!(
        long.iter().map(|row| json!([row["O_id"], row["O_label"], row["O_x"]])).collect::<Value>(),
        json!([[1, "a", 20.0], [2, "b", 200.0]])
    );

    let numbered =
        |id, xs: &[f64]| json!({"id": id, "n": xs.len(), "x0": xs[0], "x1": xs.get(1), "s0": 20.0, "s1": 20.0});
    let (fields, input) =
        ("x0:double,x1:double,s0:double,s1:double", "coord-type='yolo' x='x%' y='s%' width='s%' height='s%'");
    let wide =
        &esp_tracker(fields, numbered, "max-track-lives='0'", "mode='wide' tracks='3' velocity-vector='true'", input)
            [0];
    let names = ["0_id", "0_x", "1_id", "1_center_x", "1_vvect_x", "2_id"];
    assert_eq!(json!(names.map(|name| &wide[format!("Object{name}")])), json!([1, 10.0, 3, 100.0, 0.0, null]));
}

#[test]
fn a_bad_use_is_refused_with_its_place() {
    let uses = [
        ("detect(F, model='none.onnx')", "cannot read"),
        ("detect(F, model='m.epl')", "not an ONNX model"),
        ("detect(F, input=frame, model='m.epl')", "must be an image"),
        ("track_objects(F)", "`left` is required"),
        ("track_objects(motion(F), fps=10)", "goes with `frame`"),
        ("objects(F)", "no arrays"),
    ];
    for (from, message) in uses {
        Desk::with(&[("m.epl", &format!("{DRAWN}\nselect frame from {from};"))])
            .run("check m.epl")
            .ends(2, &["m.epl:2:", message]);
    }
}
