//! Patterns: what is refused, warned of and shown, and ESP's operators. The twin and Esper check EPL's matches.

use crate::{Desk, Outcome, numbered_csv};

fn select(query: &str, rows: &str, options: &str) -> (Outcome, Desk) {
    let desk = Desk::with(&[
        ("m.epl", &format!("create schema A(ts timestamp, k long, v int);\n@name('p') {query}")),
        ("a.csv", rows),
    ]);
    (desk.run(&format!("run m.epl --input A=a.csv {options}")), desk)
}

#[test]
fn a_bad_pattern_is_refused_with_its_place() {
    let patterns = [
        ("every a=A -> b=A(k = c.k)", "unknown stream or tag `c`"),
        ("every a=A -> b=A(k = a.kk)", "did you mean `k`"),
        ("[2:3] a=A", "needs `until`"),
        ("a=A -[2]> b=A", "does not support a limit on followed-by"),
        ("a=A@consume", "does not support `@consume`"),
        ("timer:schedule(iso: 'R/PT1H')", "does not support the observer `timer:schedule`"),
        ("timer:at(0, 0, 30, 2, *)", "never comes"),
        ("timer:at(60, *, *, *, *)", "from 0 to 59"),
        ("a=A where a.v > 1", "timer:within"),
        ("timer:interval(-1)", "zero or more"),
        ("every-distinct(a.k, 1) a=A", "expected keys"),
    ];
    for (pattern, message) in patterns {
        select(&format!("select 1 as x from pattern [{pattern}]"), "", "").0.ends(2, &["m.epl:2:", message]);
    }
}

#[test]
fn open_matches_are_indexed_counted_small_and_warned_of() {
    let query = "select a.v as v from pattern [every a=A(v = 0) -> A(v = 1, k = a.k, ts > a.ts)]";
    let (run, desk) =
        select(query, &numbered_csv("ts,k,v", 50_000, |row| format!("0,{},0", row % 1000)), "--stats s.json");
    run.ends(0, &["p keeps partial matches that have no time limit"]);
    let stats: serde_json::Value = serde_json::from_str(&desk.read("s.json")).unwrap();
    let pattern =
        stats["operators"].as_array().unwrap().iter().find(|operator| operator["name"] == "p/pattern").unwrap();
    assert!(pattern["open_matches"] == 50_000 && pattern["state_bytes"].as_u64().unwrap() < 100 * 50_000);
    assert!(desk.run("explain m.epl").out.contains("indexed by k = a.k, testing ts > a.ts"));
    desk.run("run m.epl --input A=a.csv --memory 1MiB").ends(1, &["p/pattern holds the most"]);
}

#[test]
fn a_pattern_that_doubles_is_stopped_at_the_memory_limit() {
    let rows = numbered_csv("ts,k,v", 100, |_| "0,0,0".into());
    select("select 1 as x from pattern [every (every A)] where false", &rows, "--memory 4MiB")
        .0
        .ends(1, &["warning", "p/pattern holds"]);
}

#[test]
fn thirty_optional_steps_do_not_explode() {
    let steps: String = (0..30).map(|step| format!("A{step}? ")).collect();
    let query = |rule: &str| {
        format!("select * from A match_recognize (measures B.v as v {rule} pattern ({steps} B) define B as B.v > 0)")
    };
    let rows = numbered_csv("ts,k,v", 2001, |row| format!("0,0,{}", row / 2000));
    assert_eq!(select(&query(""), &rows, "--memory 4MiB").0.column("v"), "1");
    select(&query("all matches"), &rows, "").0.ends(2, &["30 optional steps"]);
}

#[test]
fn a_failing_condition_rejects_its_event_alone() {
    let query = "select b.v as v from pattern [every a=A(k = 0) -> b=A(k = 1, a.v % v = 0)]";
    assert_eq!(
        select(query, "ts,k,v\n0,0,6\n0,1,0\n0,1,3\n", "").0.ends(3, &["line 3", "division by zero"]).column("v"),
        "3"
    );
}

#[test]
fn a_guard_keeps_its_place_before_what_can_fail() {
    for conditions in ["a.v <> 0, v = 6 % a.v", "k = a.k, 6 % v = 2"] {
        let query = format!("select b.v as v from pattern [every a=A(k = 1) -> b=A({conditions})]");
        let rows = "ts,k,v\n0,0,0\n0,1,4\n0,1,4\n0,0,2\n0,0,0\n";
        let rows = if conditions.starts_with('a') { rows.replace("0,0,0", "0,1,0") } else { rows.into() };
        assert!(!select(&query, &rows, "").0.ends(0, &[]).out.is_empty(), "{conditions}");
    }
}

#[test]
fn a_timer_can_drive_a_join() {
    let query = "select count(*) as n from pattern [every timer:interval(1 sec)] unidirectional, A#time(1500 msec)";
    assert_eq!(select(query, "ts,k,v\n0,0,0\n900,0,0\n2500,0,0\n", "").0.ends(0, &[]).column("n"), "2 1");
}

#[test]
fn tags_can_be_selected_whole_tested_and_counted() {
    let query = "select a, b is null as is_alone, b.countOf() as n, b.lastOf().v as last from pattern [every (b=A(v > 0) until a=A(v = 0))]";
    let (rows, _) = select(query, "ts,k,v\n0,7,0\n0,0,4\n0,0,5\n0,8,0\n", "");
    assert_eq!(
        ["a.k", "is_alone", "n", "last"].map(|name| rows.column(name)),
        ["7 8", "true false", "null 2", "null 5"]
    );
}

#[test]
fn a_pattern_of_timers_alone_follows_the_inputs_time() {
    let (rows, _) = select(
        "select current_timestamp as t from pattern [every timer:interval(1 sec)]",
        "ts,k,v\n0,0,0\n2500,0,0\n",
        "",
    );
    assert_eq!(rows.column("t"), "1000 2000");
}

/// Each letter of `story` is an event a second after the last, and a capital is in another partition. A match is the
/// places of two of its events.
fn esp(logic: &str, nodes: [&str; 2], story: &str) -> Outcome {
    let events: String = "abcx".chars().map(|kind| format!("<event name='{kind}'>kind == '{kind}'</event>")).collect();
    let model = format!(
        "<project name='p' index='pi_EMPTY'><contqueries><contquery name='q'><windows>
        <window-source name='S' insert-only='true'><schema-string>id*:int64,part:int32,kind:string,at:stamp</schema-string></window-source>
        <window-pattern name='P'><schema-string>n*:int64,first:int64,second:int64</schema-string><patterns><pattern index='part'>
        <events>{events}</events><logic>{logic}</logic><timefields><timefield field='at'/></timefields>
        <output><field-selection name='id' node='{}'/><field-expr node='{}'>id</field-expr></output></pattern></patterns></window-pattern>
        </windows><edges><edge source='S' target='P'/></edges></contquery></contqueries></project>",
        nodes[0], nodes[1]
    );
    let row = |id: usize| {
        let letter = &story[id..=id];
        format!("{id},{},{},2027-01-01T00:00:{id:02}", u8::from(letter != letter.to_lowercase()), letter.to_lowercase())
    };
    Desk::with(&[("m.xml", &model), ("s.csv", &numbered_csv("id,part,kind,at", story.len(), row))])
        .run("run m.xml --input S=s.csv")
}

#[test]
fn esp_operators_follow_their_rules() {
    let cases = [
        ("fby(a,b)", "b", "aaBbb", ["0 1", "3 3"]),
        ("fby{2 seconds}(a,b)", "b", "aacb", ["1", "3"]),
        ("and(a,b)", "b", "bca", ["2", "0"]),
        ("fby(or(a,a),b)", "b", "ab", ["0", "1"]),
        ("fby(a,or(b,c))", "c", "abac", ["0 2", "null 3"]),
        ("fby(a,and{1 second}(b,c))", "c", "ab.cacb", ["4", "5"]),
        ("fby(a,is:2(b))", "b", "abBbabcb", ["0", "3"]),
        ("fby(a,not(not(b)))", "b", "acbab", ["3", "4"]),
        ("fby(a,not(x),b)", "b", "axbacb", ["3", "5"]),
        ("fby(a,notoccur(x),b)", "b", "acxbaXb", ["4", "6"]),
        ("fby{2 seconds}(a,notoccur(x))", "a", "a.xa...", ["3", "3"]),
        ("fby(a,notoccur{2 seconds}(x),b)", "b", "ab.xb", ["0", "4"]),
    ];
    for (logic, second, story, expected) in cases {
        let rows = esp(logic, ["a", second], story).ends(0, &[]);
        assert_eq!([rows.column("first"), rows.column("second")], expected, "{logic}");
    }
    for (logic, message) in [
        ("fby(a,notoccur(x))", "needs a time bound"),
        ("fby(a,d)", "unknown event `d`"),
        ("and(a,b,c,x,a,b,c,x)", "states"),
    ] {
        esp(logic, ["a", "a"], "a").ends(2, &[message]);
    }
}

#[test]
fn an_esp_pattern_merges_its_sources_by_their_time_fields() {
    let source = |name| {
        format!(
            "<window-source name='{name}' insert-only='true'><schema-string>id*:int64,at:stamp</schema-string></window-source>"
        )
    };
    let model = format!(
        "<project name='p' index='pi_EMPTY'><contqueries><contquery name='q'><windows>{}{}
        <window-pattern name='P'><schema-string>n*:int64,a:int64,b:int64</schema-string><patterns><pattern>
        <events><event name='a' source='A'>true</event><event name='b' source='B'>true</event></events><logic>fby(a,b)</logic>
        <timefields><timefield source='A' field='at'/><timefield source='B' field='at'/></timefields>
        <output><field-selection name='id' node='a'/><field-selection name='id' node='b'/></output></pattern></patterns></window-pattern>
        </windows><edges><edge source='A B' target='P'/></edges></contquery></contqueries></project>",
        source("A"), source("B")
    );
    let rows = |seconds: [u8; 2]| numbered_csv("id,at", 2, |row| format!("{0},2027-01-01T00:00:0{0}", seconds[row]));
    let desk = Desk::with(&[("m.xml", &model), ("a.csv", &rows([1, 3])), ("b.csv", &rows([2, 4]))]);
    assert_eq!(desk.run("run m.xml --input A=a.csv --input B=b.csv").ends(0, &[]).column("b"), "2 4");
}
