//! The clock, on files.

use crate::{Desk, Outcome};

const BATCHES: &str =
    "create schema A(ts long); @name('batches') select count(*) as n from A#time_batch(1 min, 0L) having count(*) > 0;";
const ROWS: &str = "create schema A(ts long); @name('rows') select ts from A;";
const DAY: i64 = 86_400_000;

fn run(model: &str, times: &[i64], options: &str) -> Outcome {
    let lines: String = times.iter().map(|time| format!("{time}\n")).collect();
    Desk::with(&[("m.epl", model), ("a.csv", &format!("ts\n{lines}"))])
        .run(&format!("run m.epl --input A=a.csv {options}"))
}

#[test]
fn a_model_that_uses_the_clock_needs_a_time_field() {
    run(BATCHES, &[1], "").ends(2, &["--time FIELD"]);
    run(BATCHES, &[1], "--time tz").ends(2, &["did you mean `ts`"]);
    assert_eq!(run(BATCHES, &[1, 2], "--time arrival").ends(0, &[]).column("n"), "2");
    assert_eq!(run(&BATCHES.replace("long", "timestamp"), &[1, 2, 60_000], "").column("n"), "2 1");
}

#[test]
fn a_stamp_from_the_future_is_set_aside() {
    let future = 47_000 * DAY;
    assert_eq!(
        run(BATCHES, &[0, future, 1000, 61_000], "--time ts").ends(3, &["line 3: future time"]).column("n"),
        "2 1"
    );
    assert_eq!(run(ROWS, &[future, 0, 1000], "--time ts").ends(3, &["line 2: future time"]).column("ts"), "0 1000");
    assert_eq!(run(ROWS, &[0, 3 * DAY, 6 * DAY], "--time ts").ends(0, &[]).column("_time"), "0 259200000 518400000");
}

#[test]
fn a_late_event_is_rejected_only_where_the_clock_matters() {
    let times = [0, 1000, 200_000, 2000, 190_000];
    assert_eq!(
        run(BATCHES, &times, "--time ts").ends(3, &["line 5: in batches: late", "--lateness '198 sec'"]).column("n"),
        "2 2"
    );
    assert_eq!(run(BATCHES, &times, "--time ts --lateness 198~sec").ends(0, &[]).column("n"), "3 2");
    assert_eq!(run(ROWS, &times, "--time ts").ends(0, &[]).column("ts"), "0 1000 2000 190000 200000");
}

#[test]
fn stragglers_are_put_in_order_whatever_the_batch_size() {
    let mut rng = fastrand::Rng::with_seed(3);
    for (spread, lateness) in [(50_000, "1min"), (10 * DAY, "all")] {
        let mut times: Vec<i64> = (0..70_000).map(|row| 1_700_000_000_000 + row * 10 + rng.i64(0..spread)).collect();
        let outcomes = ["", "--batch-size 77"]
            .map(|size| run(ROWS, &times, &format!("--time ts --lateness {lateness} {size}")).ends(0, &[]));
        times.sort_unstable();
        let sorted = times.iter().map(i64::to_string).collect::<Vec<_>>().join(" ");
        assert!(outcomes.iter().all(|outcome| outcome.column("_time") == sorted));
    }
}

#[test]
fn timed_inputs_are_merged_and_tables_are_read_first() {
    let model = "create schema A(ts long, k int); create schema B(ts long, k int); create table T(k int primary key, name string);
        insert into Both select * from A; insert into Both select * from B; select ts, name from Both, T where Both.k = T.k;";
    let desk = Desk::with(&[
        ("m.epl", model),
        ("a.csv", "ts,k\n1,1\n3,1\n4,1\n"),
        ("b.csv", "ts,k\n2,2\n3,2\n"),
        ("t.csv", "k,name\n1,a\n2,b\n"),
    ]);
    for size in [1, 2, 100] {
        let outcome = desk
            .run(&format!("run m.epl --input A=a.csv --input B=b.csv --input T=t.csv --time ts --batch-size {size}"));
        assert_eq!([outcome.column("ts"), outcome.column("name").replace('"', "")], ["1 2 3 3 4", "a b a b a"]);
    }
}

#[test]
fn the_end_of_the_input_releases_batches_in_turn_and_expires_nothing() {
    let model = "create schema A(ts long); insert into Counts select count(*) as n from A#time_batch(1 min);
        select sum(n) as n from Counts#time_batch(1 hour); select rstream ts as n from A#time(1 hour);";
    assert_eq!(run(model, &[0, 1, 61_000], "--time ts").ends(0, &[]).column("n"), "3");
}
