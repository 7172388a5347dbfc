//! Options, exit statuses, limits and signals.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::{Desk, Outcome, numbered_csv};

const COPY: (&str, &str) = ("m.epl", "create schema A(id long, s string); @name('out') select * from A;");

fn long_input() -> String {
    numbered_csv("id,s", 50_000, |id| format!("{id},text {id}"))
}

#[test]
fn an_output_that_is_anything_else_is_refused_and_nothing_is_touched() {
    let desk = Desk::with(&[COPY, ("a.csv", "id,s\n1,x\n"), ("kept.csv", "old")]);
    std::fs::hard_link(desk.path("a.csv"), desk.path("link.csv")).unwrap();
    for (options, role) in [
        ("--output out=./a.csv", "an input"),
        ("--output out=link.csv", "an input"),
        ("--output out=new/../a.csv", "an input"),
        ("--stats m.epl", "the model"),
        ("--output out=b.csv --rejects ./b.csv", "another output"),
    ] {
        desk.run(&format!("run m.epl --input A=a.csv --output A=kept.csv {options}")).ends(2, &[role]);
    }
    desk.run("run m.epl --input A=missing.csv --output A=kept.csv").ends(2, &["missing.csv"]);
    assert_eq!([desk.read("a.csv"), desk.read("kept.csv")], ["id,s\n1,x\n", "old"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_failed_write_names_the_file() {
    let desk = Desk::with(&[COPY, ("a.csv", "id,s\n1,x\n")]);
    for format in ["csv", "jsonl", "arrow", "parquet"] {
        desk.run(&format!("run m.epl --input A=a.csv --output out=/dev/full --format out={format}"))
            .ends(1, &["cannot write /dev/full"]);
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let desk = Desk::with(&[COPY, ("a.csv", &long_input())]);
    let mut child = desk.command("run m.epl --input A=a.csv").spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    assert_eq!(Outcome::from(child.wait_with_output().unwrap()).ends(0, &[]).err, "");
}

#[test]
#[cfg(unix)]
fn a_signal_finishes_what_was_read_and_closes_the_files() {
    let desk = Desk::with(&[COPY]);
    let mut child = desk
        .command("run m.epl --input A=- --output out=- --output A=a.parquet")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"{\"id\":7,\"s\":\"x\"}\n").unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    Outcome::from(child.wait_with_output().unwrap()).ends(0, &["interrupted: 1 event in"]);
    assert_eq!(desk.run("run m.epl --input A=a.parquet").column("id"), "7");
}

#[test]
fn state_past_the_memory_limit_stops_the_run_and_names_the_operator() {
    let model = "create schema A(id long, s string); @name('seen') select s, count(*) as n from A group by s;";
    let desk = Desk::with(&[("m.epl", model), ("a.csv", &long_input())]);
    desk.run("check m.epl").ends(0, &["seen keeps every group"]);
    desk.run("run m.epl --input A=a.csv --memory 200KiB --output seen=o.csv").ends(1, &["seen/aggregate", "--memory"]);
}

#[test]
fn state_follows_the_strings_that_are_kept_and_stops_growing_when_windows_are_full() {
    let model = "create schema A(id long, s string); @name('out') select irstream * from A(id % 1000 = 0)#length(20);
                 select s, count(*) as n from A#length(10) group by s;";
    let state_bytes = |rows: usize| {
        let desk =
            Desk::with(&[("m.epl", model), ("a.csv", &numbered_csv("id,s", rows, |id| format!("{id},{id:040}")))]);
        desk.run("run m.epl --input A=a.csv --output out=o.csv --stats s.json").ends(0, &[]);
        let stats: serde_json::Value = serde_json::from_str(&desk.read("s.json")).unwrap();
        assert_eq!(stats["events_in"], rows);
        let bytes = |name: &str| {
            stats["operators"].as_array().unwrap().iter().find(|operator| operator["name"] == name).unwrap()["state_bytes"].as_u64().unwrap()
        };
        (bytes("out/window"), bytes("stmt-2/aggregate"))
    };
    let (short, long) = (state_bytes(40_000), state_bytes(200_000));
    assert!(long.0 < 10_000 && long.1 < short.1 * 3 / 2, "{short:?} {long:?}");
}

#[test]
fn tokens_come_from_the_option_then_the_environment_then_the_model() {
    let model = "@token(LEAST=1) create schema A(id long, s string); @name('out') select id from A where id > @LEAST@;";
    let desk = Desk::with(&[("m.epl", model), ("a.csv", "id,s\n2,\n3,\n987654,\n")]);
    let with_variable =
        |arguments: &str| Outcome::from(desk.command(arguments).env("MILLRACE_SET_LEAST", "123456").output().unwrap());
    assert_eq!(desk.run("run m.epl --input A=a.csv").column("id"), "2 3 987654");
    assert_eq!(with_variable("run m.epl --input A=a.csv").column("id"), "987654");
    assert_eq!(with_variable("run m.epl --input A=a.csv --set LEAST=2").column("id"), "3 987654");
    assert!(with_variable("explain m.epl").out.contains("id > @LEAST@"));
    desk.run("check m.epl --set LEEST=2").ends(2, &["did you mean `LEAST`"]);
}

#[test]
fn models_past_a_limit_are_refused() {
    let select = |expr: String| format!("create schema A(v int); select {expr} as x from A");
    let doubling: String =
        (1..60).map(|n| format!("create expression f{n} {{ x => f{0}(x) + f{0}(x) }};", n - 1)).collect();
    for (name, model, phrase) in [
        ("m.epl", select("(".repeat(100_000) + "v"), "--limit expression"),
        ("m.epl", select("v+".repeat(100_000) + "v"), "--limit expression"),
        ("m.epl", select("not ".repeat(100_000) + "v"), "--limit expression"),
        ("m.epl", format!("create expression f0 {{ x => x }}; {doubling} {}", select("f59(v)".into())), "written out"),
        ("m.epl", " ".repeat(9 << 20), "--limit model"),
        ("m.xml", format!("<project>{}{}</project>", "<a>".repeat(1000), "</a>".repeat(1000)), "--limit nesting"),
    ] {
        Desk::with(&[(name, &model)]).run(&format!("check {name}")).ends(2, &[phrase]);
    }
    let desk = Desk::with(&[("m.epl", &select("(".repeat(1000) + "v" + &")".repeat(1000)))]);
    desk.run("check m.epl --limit expression=2000").ends(0, &[]);
}

#[test]
fn a_plan_that_is_built_in_rust_runs_like_a_model() -> millrace::core::Result<()> {
    use millrace::core::expr::Comparison;
    use millrace::core::{Plan, Schema, Type};

    let (desk, mut plan) = (Desk::with(&[("a.csv", "v\n1\n90\n")]), Plan::default());
    let readings = plan.source("readings", Schema::from([("v", Type::Double)]))?;
    let high = plan.filter(readings, plan.field(readings, "v")?.compare(Comparison::Greater, 80.into())?)?;
    plan.name("high", high);
    let pair = |name: &str, file: &str| vec![(name.to_owned(), desk.path(file).display().to_string())];
    let options =
        millrace::RunOptions { input: pair("readings", "a.csv"), output: pair("high", "o.csv"), ..Default::default() };
    millrace::Job::prepare(&millrace::Model::of_plan(plan), &options)?.run(&mut ())?;
    assert_eq!(desk.read("o.csv"), "v\n90.0\n");
    Ok(())
}
