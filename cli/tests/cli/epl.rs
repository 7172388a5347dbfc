//! What Esper's recordings cannot show: errors, and rows that fail.

use crate::{Desk, Outcome};

fn run(statements: &str, values: &str) -> Outcome {
    let model = format!("create schema A(v double, n long);\n{statements}");
    let rows: String = values.split(' ').map(|value| format!("{value}\n")).collect();
    Desk::with(&[("m.epl", &model), ("a.csv", &format!("v,n\n{rows}"))]).run("run m.epl --input A=a.csv")
}

#[test]
fn errors_point_at_the_place_and_suggest_the_nearest_name() {
    for (statement, phrases) in [
        ("select valu from A", ["m.epl:2:8:", "did you mean `value`"]),
        ("select value from A#lenght(3)", ["m.epl:2:21:", "did you mean `length`"]),
        ("select avgg(value) from A", ["m.epl:2:8:", "did you mean `avg`"]),
        ("select value form A", ["m.epl:2:14:", "expected `from`"]),
        ("select value from A where value > 'x'", ["m.epl:2:33:", "cannot compare double with string"]),
        ("select value from A where sum(value) > 1", ["m.epl:2:27:", "aggregate cannot be used in `where`"]),
        ("select * from A a, A#length(1) b", ["m.epl:2:15:", "needs a window"]),
        ("select * from A where 'x' regexp '('", ["m.epl:2:27:", "not a regular expression"]),
    ] {
        Desk::with(&[("m.epl", &format!("create schema A(value double);\n{statement}"))])
            .run("check m.epl")
            .ends(2, &phrases);
    }
}

#[test]
fn what_is_not_built_is_refused_by_name() {
    for (statement, feature) in [
        ("select * from A output every 1 sec", "`output` clauses"),
        ("select (select v from A#lastevent) from A", "sub-queries"),
        ("create window W#keepall as A", "named windows"),
        ("on A set x = 1", "`on ... set`"),
        ("@priority(1) select * from A", "`@priority`"),
    ] {
        run(statement, "1,1").ends(2, &[&format!("does not support {feature}")]);
    }
}

#[test]
fn a_failing_row_fails_alone_and_in_that_statement_only() {
    let outcome = run(
        "@name('twice') select n * 2 as x from A; @name('same') select n as x from A",
        "0,1 0,9223372036854775807 0,3",
    );
    let outcome = outcome.ends(3, &["a.csv, line 3: in twice: overflow", "1 rejected"]);
    assert_eq!(outcome.column("x"), "2 1 9223372036854775807 6 3");
    assert_eq!(
        run("select case when n != 0 then 6 % n end as x from A where n = 0 or 1 % n >= 0", "0,0 0,4")
            .ends(0, &[])
            .column("x"),
        "null 2"
    );
}

#[test]
fn a_sum_that_overflows_is_reported_and_recovers() {
    let outcome =
        run("select sum(n) as x from A#length(2)", "0,9223372036854775807 0,1 0,2").ends(3, &["line 3", "overflow"]);
    assert_eq!(outcome.column("x"), "9223372036854775807 3");
}

#[test]
fn values_that_have_left_leave_no_trace() {
    // The two selectors take different paths through the aggregate.
    for selector in ["istream", "irstream"] {
        let last = |call: &str, values: &str| {
            run(&format!("select {selector} {call} as x from A#length(3)"), values)
                .column("x")
                .rsplit(' ')
                .next()
                .unwrap()
                .to_owned()
        };
        assert_eq!(last("sum(v)", "1e17,0 1,0 1,0 1,0"), "3.0");
        assert_eq!(last("sum(v)", "NaN,0 1,0 1,0 1,0"), "3.0");
        assert_eq!(last("stddev(v)", "1e9,0 0.1,0 0.1,0 0.1,0"), "0.0");
        assert!((last("stddev(v)", "1,0 1e-28,0 2e-28,0 3e-28,0").parse::<f64>().unwrap() / 1e-28 - 1.0).abs() < 1e-12);
    }
}

#[test]
fn a_cycle_that_never_ends_is_cut_off() {
    let outcome = run("insert into A select v, n + 1 as n from A(v > 0); select n from A(n >= 999)", "1,0 0,5000");
    assert_eq!(outcome.ends(3, &["line 2", "too deep"]).column("n"), "999 1000 5000");
}

#[test]
fn a_table_rejects_a_second_row_for_a_key() {
    let model =
        "create schema A(k int, v int); create table T(k int primary key, v int); insert into T select * from A;";
    let desk = Desk::with(&[("m.epl", model), ("a.csv", "k,v\n1,10\n1,11\n2,20\n")]);
    desk.run("run m.epl --input A=a.csv --snapshot T=t.csv").ends(3, &["line 3", "duplicate key"]);
    assert_eq!(desk.read("t.csv"), "k,v\n1,10\n2,20\n");
}

#[test]
fn a_statement_that_is_named_like_a_stream_is_the_output() {
    let desk = Desk::with(&[
        ("m.epl", "create schema T(v int); @name('T') select v from T where v > 3"),
        ("t.csv", "v\n1\n5\n"),
    ]);
    assert_eq!(desk.run("run m.epl --input T=t.csv --output T=-").column("v"), "5");
}

#[test]
fn a_period_beside_a_timestamp_is_refused() {
    let desk =
        Desk::with(&[("m.epl", "create schema T(ts timestamp); select * from T where ts - prior(1, ts) > 1 min")]);
    desk.run("check m.epl").ends(2, &["counts milliseconds"]);
}
