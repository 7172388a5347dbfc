//! Table functions, ESP's calculate window, the simulator and plots. Their numbers are checked in `tests/peers`.

use crate::{Desk, Outcome, numbered_csv};

fn numbers(outcome: &Outcome, field: &str) -> Vec<f64> {
    outcome.column(field).split(' ').map(|number| number.parse().unwrap()).collect()
}

fn select(desk: &Desk, fields: &str, query: &str) -> Outcome {
    desk.write("m.epl", format!("create schema A({fields}); {query}"));
    desk.run("run m.epl --input A=a.csv")
}

#[test]
fn a_bad_call_is_refused_at_load_with_its_place() {
    let calls = [
        ("butterworth(A, input=g, rate=100, type='low', cutoff=50)", "Nyquist frequency, 50 Hz"),
        ("condition(A, input=g, rate=100, band=[10, 60])", "Nyquist"),
        ("velocity(A, input=g, rate=100)", "Nyquist"),
        ("fir(A, input=g, rate=100, type='band', cutoff=[20, 10])", "lower frequency first"),
        ("conditon(A, input=g, rate=100)", "did you mean `condition`"),
        ("condition(A, input=g, rate=100, sise=8)", "did you mean `size`"),
        ("condition(A, input=g)", "`rate` is required"),
        ("condition(A, input=k, rate=100)", "must be a number"),
        ("condition(A, input=g, rate=100, size=1e9)", "from 2 to 4194304"),
        ("frame(A, input=g, rate=100, window=k)", "must be a constant"),
        ("bearing(A, input=g, rate=12000, speed=1800, bearing='6206')", "give its geometry"),
        ("velocity(A, input=g, rate=12000, class='V')", "unknown class"),
    ];
    for (call, message) in calls {
        Desk::with(&[("m.epl", &format!("create schema A(k string, g double);\nselect * from {call}"))])
            .run("check m.epl")
            .ends(2, &["m.epl:2:", message]);
    }
}

#[test]
fn a_nan_spoils_only_its_frames_and_no_filter() {
    let samples = numbered_csv("g", 400, |row| if row == 25 { "NaN".into() } else { (row as f64).sin().to_string() });
    let desk = Desk::with(&[("a.csv", &samples)]);
    let frames =
        select(&desk, "g double", "select * from condition(A, input=g, rate=100, size=20, hop=10, band=[10, 30])");
    let frames = frames.ends(3, &["line 27", "1 bad sample", "frames skipped for a bad sample: 2"]);
    assert!(frames.column("start").starts_with("0 30 40 "));
    assert!(numbers(&frames, "bandpass_rms")[1..].iter().all(|rms| (0.6..0.8).contains(rms)));
    let filtered = select(&desk, "g double", "select * from fir(A, input=g, rate=100, type='low', cutoff=20)");
    assert_eq!(filtered.out.matches("NaN").count(), 1);
}

#[test]
fn bursts_are_never_spliced() {
    let burst = |row: usize| format!("{},{}", row / 25 * 60_000 + row % 25 / 4, row % 25);
    let desk = Desk::with(&[("a.csv", &numbered_csv("ts,g", 50, burst))]);
    let query = "select * from condition(butterworth(A, input=g, rate=4000, type='low', cutoff=100), input=g, rate=4000, size=10)";
    let frames = select(&desk, "ts timestamp, g double", query).ends(0, &["restarted by a jump in time: 2"]);
    assert_eq!(frames.column("start"), "0 10 25 35");
    assert_eq!(numbers(&frames, "rms")[..2], numbers(&frames, "rms")[2..]);
}

#[test]
fn one_stamp_for_each_packet_times_the_frames_and_shows_gaps() {
    let query = "select start, start_time from condition(A, input=g, rate=10, size=4)";
    let packets =
        |len: usize| Desk::with(&[("a.csv", &numbered_csv("ts,g", 2 * len, |row| format!("{},1", row / len * 1000)))]);
    let times = select(&packets(10), "ts timestamp, g double", query).column("start_time");
    assert!(["00.4", "00.8", "01.2", "01.6"].iter().all(|time| times.contains(time)), "{times}");
    assert_eq!(
        select(&packets(6), "ts timestamp, g double", query).ends(0, &["jump in time: 1"]).column("start"),
        "0 6"
    );
}

#[test]
fn decimation_of_short_arrays_keeps_the_time() {
    let desk = Desk::with(&[("a.csv", &numbered_csv("ts,g", 100, |row| format!("{},[1;2;3]", row * 30)))]);
    let query =
        |rate| format!("select start from condition(decimate(A, input=g, rate=100, factor=5), input=g, size=20{rate})");
    assert_eq!(select(&desk, "ts timestamp, g double[]", &query("")).column("start"), "0 20 40");
    select(&desk, "ts timestamp, g double[]", &query(", rate=100")).ends(2, &["has 20 samples a second"]);
}

/// A bearing's diagnoses, where something knocks `order` times in a turn and makes the housing ring.
fn knocked(order: f64, call: &str) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut sample = |number: usize| {
        let since = (number as f64 / 12000.0) % (1.0 / (30.0 * order));
        ((-900.0 * since).exp() * (20_700.0 * since).sin() + 0.2 * (rng.f64() - 0.5)).to_string()
    };
    let desk =
        Desk::with(&[("a.csv", &format!("g\n[{}]\n", (0..24_000).map(&mut sample).collect::<Vec<_>>().join(";")))]);
    select(&desk, "g double[]", &format!("select fault from bearing(A, input=g, rate=12000, {call})")).column("fault")
}

#[test]
fn lines_that_something_else_explains_name_no_fault() {
    for (order, call) in
        [(0.5, "speed=1800"), (1.0 / 3.0, "speed=1800"), (1.0, "speed=1650"), (4.0, "speed=1530, mains=60")]
    {
        assert_eq!(knocked(order, &format!("bearing='6205', {call}")), r#""none" "none""#, "{order}");
    }
    assert_eq!(knocked(3.585, "bearing=6205, speed=1755"), r#""outer_race" "outer_race""#);
}

const DIAGNOSIS: &str =
    "select machine, fault from bearing(A, input=g, by=machine, rate=12000, speed=rpm, bearing='6205')";

fn simulated(options: &str, query: &str) -> Outcome {
    let source =
        format!("@source(type='simulator', rate=12000, machines='good, bad', onset=0, duration='6 sec', {options})");
    Desk::with(&[("m.epl", &format!("{source} create schema A(machine string, rpm double, g double[]); {query}"))])
        .run("run m.epl")
}

#[test]
fn each_fault_is_named_while_the_speed_sweeps() {
    for fault in ["outer_race", "inner_race", "ball"] {
        let outcome = simulated(
            &format!("sweep=0.2, fault='{fault}'"),
            &format!("{DIAGNOSIS} where start >= 24000 or machine = 'good'"),
        );
        assert_eq!(outcome.out.matches(r#""good","fault":"none""#).count(), 6);
        assert_eq!(outcome.out.matches(&format!(r#""bad","fault":"{fault}""#)).count(), 4, "{}", outcome.out);
    }
}

#[test]
fn a_stopped_machine_is_not_diagnosed() {
    assert_eq!(simulated("rpm=0", DIAGNOSIS).ends(0, &["shaft was stopped, or its speed unknown: 12"]).out, "");
}

#[test]
fn speed_and_settings_can_come_from_other_streams() {
    let model = "@source(type='simulator', rate=12000, machines='a, b', onset=0, duration='2 sec')
        create schema Raw(machine string, g double[]);
        create schema Tacho(machine string, rpm double);
        create table Sensor(machine string primary key, balls int, low double, sensitivity double);
        insert into A select r.machine as machine, g, rpm, balls, low, sensitivity
        from Raw as r unidirectional, Tacho#unique(machine) as t, Sensor as s where r.machine = t.machine and r.machine = s.machine;
        select fault from bearing(A, input=g, by=machine, rate=12000, speed=rpm, geometry=[balls, 7.94, 39.04], band=[low, 5000], sensitivity=sensitivity)";
    let desk = Desk::with(&[("m.epl", model), ("t.csv", "machine,rpm\na,1797\nb,1797\n")]);
    for (sensor, faults) in
        [("9,2500,1", r#""none" "outer_race""#), ("9,2500,0.01", r#""none" "none""#), ("11,2500,1", r#""none" "none""#)]
    {
        desk.write("s.csv", format!("machine,balls,low,sensitivity\na,8,2000,1\nb,{sensor}\n"));
        assert!(
            desk.run("run m.epl --input Tacho=t.csv --input Sensor=s.csv")
                .ends(0, &[])
                .column("fault")
                .ends_with(faults)
        );
    }
    desk.write("s.csv", "machine,balls,low,sensitivity\na,8,2000,1\nb,9,7000,1\n");
    assert_eq!(
        desk.run("run m.epl --input Tacho=t.csv --input Sensor=s.csv").ends(3, &["bad setting"]).out.lines().count(),
        2
    );
}

#[test]
fn each_state_has_a_baseline_of_its_own() {
    let desk = Desk::with(&[(
        "a.csv",
        "mode,x,y\nidle,1,5\nidle,3,7\nrun,10,5\nidle,2,6\nrun,12,7\nrun,11,6\nidle,2,10\n,2,6\n",
    )]);
    let rows = select(
        &desk,
        "mode string, x double, y double",
        "select * from baseline(A, input=[x, y], state=mode, learn=2) where distance is not null",
    );
    let rows = rows.ends(0, &["for want of a state or a feature: 1"]);
    assert!(
        numbers(&rows, "distance")
            .iter()
            .zip([0.0, 0.0, 2.0])
            .all(|(actual, expected)| (actual - expected).abs() < 1e-12)
    );
    assert!(rows.column("furthest").ends_with(r#""y""#));
}

#[test]
fn each_frame_of_one_row_is_an_event_of_its_own() {
    let desk = Desk::with(&[("a.csv", "g\n[1;1;2;2;3;3]\n")]);
    assert_eq!(
        select(&desk, "g double[]", "select sum(rms) as s from condition(A, input=g, rate=1, size=2)#length(2)")
            .column("s"),
        "1.0 3.0 5.0"
    );
}

fn calculate(algorithm: &str, schema: &str, [parameters, inputs, outputs]: [&str; 3]) -> Outcome {
    let section = |tag: &str, pairs: &str| {
        let property = |pair: &str| {
            pair.split_once('=').map(|(name, value)| format!("<property name='{name}'>{value}</property>"))
        };
        format!("<{tag}><properties>{}</properties></{tag}>", pairs.split(' ').filter_map(property).collect::<String>())
    };
    let sections = section("parameters", parameters) + &section("input-map", inputs) + &section("output-map", outputs);
    let model = format!(
        "<project name='p' index='pi_EMPTY'><contqueries><contquery name='q'><windows>
        <window-source name='S' insert-only='true'><schema-string>id*:int64,n:double</schema-string></window-source>
        <window-calculate name='C' algorithm='{algorithm}'><schema-string>{schema}</schema-string>{sections}</window-calculate>
        </windows><edges><edge source='S' target='C' role='data'/></edges></contquery></contqueries></project>"
    );
    Desk::with(&[("m.xml", &model), ("s.csv", "id,n\n10,1\n11,0\n12,-1\n13,0\n14,3\n15,\n")])
        .run("run m.xml --input S=s.csv")
}

#[test]
fn esp_calculates_transforms_as_rows_or_lists() {
    let [parameters, inputs] =
        ["windowLength=4 overlap=0 windowType=7 windowParam=-1.0 fftLength=4", "input=n timeId=id"];
    let rows = calculate("STFT", "t*:int64,b*:int64,p:double", [parameters, inputs, "timeIdOut=t binOut=b powerOut=p"]);
    assert_eq!(["t", "b", "p"].map(|name| rows.column(name)), ["13 13 13 13", "0 1 2 3", "0.0 4.0 0.0 4.0"]);
    let lists = calculate(
        "STFT",
        "k*:int64,p1:double,p2:double,all:array(dbl)",
        [parameters, inputs, "keyOut=k powerListOut=p[1-2] phaseListOut=all[1-3]"],
    );
    assert_eq!(["p1", "p2", "all"].map(|name| lists.column(name)), ["0.0", "4.0", "[0.0,0.0,0.0]"]);
}

#[test]
fn esp_copies_the_fields_that_are_not_mapped() {
    let maps = |outputs| ["windowLength=2", "input=n", outputs];
    let rows = calculate("Summary", "id*:int64,n:double,c:int64,m:int64,s:double", maps("nOut=c nmissOut=m sumOut=s"))
        .ends(0, &[]);
    assert_eq!(
        ["n", "c", "m", "s"].map(|name| rows.column(name)),
        ["1.0 0.0 -1.0 0.0 3.0 null", "1 2 2 2 2 1", "0 0 0 0 0 1", "1.0 1.0 -1.0 -1.0 3.0 3.0"]
    );
    calculate("Summary", "id*:int64,s:double", maps("sunOut=s")).ends(2, &["did you mean `sumOut`"]);
    calculate("Summary", "id*:int64,s:double", maps("")).ends(2, &["`s` is neither"]);
    calculate("SST", "id*:int64", maps("")).ends(2, &["does not support the algorithm `SST`"]);
}

#[test]
fn a_plot_keeps_its_peaks_and_its_text_stays_text() {
    let samples = numbered_csv("k,v", 50_000, |row| format!("<b>&,{}", if row == 31_234 { 900 } else { row % 2 }));
    let desk = Desk::with(&[("a.csv", &samples)]);
    let plot = |options: &str| {
        select(
            &desk,
            "k string, v double",
            &format!("@sink(type='plot', {options}) insert into P select * from A; select * from P(v > 1)"),
        )
    };
    assert_eq!(plot("path='p.svg', y='v', by='k'").ends(0, &["saved p.svg"]).column("v"), "900.0");
    let picture = desk.read("p.svg");
    assert!(picture.contains("&lt;b&gt;&amp;") && picture.contains("\n800\n") && picture.len() < 50_000);
    plot("path='p.svg', y='k'").ends(2, &["must name numbers"]);
    plot("path='p.png', y='v'").ends(2, &[".svg"]);
}
