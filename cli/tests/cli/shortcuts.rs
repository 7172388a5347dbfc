//! What is done a quicker way for the usual input gives what the long way gives.

use fastrand::Rng;

use crate::{Desk, Outcome, numbered_csv};

const SCHEMA: &str = "create schema A(id long, n int, v double, s string, t timestamp);";

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn condition(rng: &mut Rng) -> String {
    let conjunct = |rng: &mut Rng| {
        let (comparison, number) = (pick(rng, &["=", "!=", "<", "<=", ">", ">="]), rng.i32(-2..4));
        match rng.u8(..10) {
            0 => format!("n {comparison} {number}"),
            1 => format!("{} {comparison} v", pick(rng, &["0.0", "-0.0", "1.5", "1/0", "0/0", "-1/0"])),
            2 => format!("s {comparison} '{}'", pick(rng, &["", "a", "b", "a string that is not short"])),
            3 => format!("n {}in ({number}, 2, null)", pick(rng, &["", "not "])),
            4 => format!("v not between {number} and 2"),
            5 => format!("(s is null or s = '{}')", pick(rng, &["a", "?"])),
            6 => format!("n {comparison} 0.5"),
            7 => format!("id % n {comparison} 1"),
            8 => format!("n {comparison} v"),
            _ => format!("id {comparison} {}", rng.u8(..)),
        }
    };
    (0..rng.usize(1..4)).map(|_| conjunct(rng)).collect::<Vec<_>>().join(" and ")
}

#[test]
fn many_filters_of_one_stream_pass_and_reject_what_each_would() {
    let mut rng = Rng::with_seed(1);
    let rows: Vec<String> = (0..120)
        .map(|id| {
            let (n, v) = (
                pick(&mut rng, &["", "-1", "0", "1", "2", "3"]),
                ["", "NaN", "Infinity", "-Infinity", "-0.0", "0", "1.5", "2"],
            );
            let s = pick(&mut rng, &["", "\"\"", "a", "b", "?", "a string that is not short"]);
            format!("{id},{n},{},{s},", pick(&mut rng, &v))
        })
        .collect();
    let desk = Desk::with(&[("a.csv", &numbered_csv("id,n,v,s,t", rows.len(), |row| rows[row].clone()))]);
    let conditions: Vec<String> = (0..1400).map(|_| condition(&mut rng)).collect();
    // No index can see into a `case`.
    let [indexed, alone] = [("", ""), ("case when ", " then true else false end")].map(|(before, after)| {
        let statements = conditions.iter().map(|condition| format!("select id from A({before}{condition}{after});\n"));
        desk.write("m.epl", SCHEMA.to_owned() + &statements.collect::<String>());
        (desk.run("run m.epl --input A=a.csv --rejects r.csv --batch-size 50").ends(3, &[]).out, desk.read("r.csv"))
    });
    assert!(indexed.0.lines().count() > 10_000 && indexed.1.lines().count() > 100);
    assert!(indexed == alone);
}

/// The cells of a record, most of them plain.
fn cells(rng: &mut Rng, odd: &[&str]) -> [String; 5] {
    let plain = [
        (rng.i64(..) >> rng.u8(..64)).to_string(),
        (rng.i32(..) >> rng.u8(..32)).to_string(),
        format!("{:.*}", rng.usize(..9), (rng.f64() - 0.5) * 1e4),
        format!("\"{}\"", "é".repeat(rng.usize(..12))),
        format!(
            "\"2024-02-{:02}T23:59:{:02}{}\"",
            rng.u8(1..31),
            rng.u8(..62),
            pick(rng, &["", "Z", ".5Z", ".123456789", "+01:00"])
        ),
    ];
    plain.map(|cell| if rng.u8(..40) == 0 { pick(rng, odd).into() } else { cell })
}

/// The rows and the rejects, without the records' text.
fn read(desk: &Desk, file: &str, options: &str) -> (String, Vec<String>) {
    let Outcome { out, .. } = desk.run(&format!("run m.epl --input A={file} --rejects r.jsonl {options}")).ends(3, &[]);
    let reject = |line: &str| {
        let reject: serde_json::Value = serde_json::from_str(line).unwrap();
        format!("{} {}", reject["position"], reject["reason"])
    };
    (out, desk.read("r.jsonl").lines().map(reject).collect())
}

/// Both must be longer than a block.
fn check_alike(file: &str, uniform: &str, uneven: &str) {
    for selected in ["*", "s"] {
        let desk = Desk::with(&[("m.epl", &format!("{SCHEMA} select {selected} from A")), (file, uneven)]);
        let expected = read(&desk, file, "--threads 1");
        assert!(expected.0.lines().count() > 5000 && expected.1.len() > 100 && !expected.1[0].contains("null"));
        desk.write(file, uniform);
        assert!(read(&desk, file, "--threads 1") == expected && read(&desk, file, "--threads 3") == expected);
    }
}

#[test]
fn csv_lines_of_one_width_read_as_others_do() {
    let mut rng = Rng::with_seed(2);
    let odd =
        ["", "\"\"", "-", "1.", ".5", "-.", "1.2.3", " 7 ", "+7", "1e3", "\"12\"", "2147483648", "null", "'=1", "0x1"];
    let lines: Vec<String> = (0..9000).map(|_| cells(&mut rng, &odd).join(",")).collect();
    for (quote, end) in [("\"", "\r"), ("", "")] {
        let file = |padding: &str| {
            numbered_csv("id,n,v,s,t", lines.len(), |row| lines[row].replace('"', quote) + padding + end)
        };
        check_alike("a.csv", &file(""), &file(","));
    }
}

#[test]
fn json_lines_of_one_shape_read_as_others_do() {
    let mut rng = Rng::with_seed(3);
    let odd = [
        "null",
        "true",
        "01",
        "-",
        "1.",
        "1e3",
        "-0",
        "1.5E-2",
        "\"7\"",
        "\"a\\n\"",
        "\"\t\"",
        "[1]",
        "2147483648",
        "nul",
    ];
    let line = |_| {
        let members = ["id", "n", "v", "s", "t"].iter().zip(cells(&mut rng, &odd)).filter(|_| rng.u8(..50) > 0);
        members.map(|(name, cell)| format!("\"{name}\": {cell}")).collect::<Vec<_>>().join(", ")
    };
    let lines: Vec<String> = (0..9000).map(line).collect();
    let file = |more: &str| {
        lines.iter().map(|line| format!("{{{line}, \"a member with a long name\":{more}}}\n")).collect::<String>()
    };
    check_alike("a.jsonl", &file("0"), &file("[]"));
}

#[test]
fn a_cell_of_several_lines_may_cross_the_blocks_that_threads_read() {
    let csv = numbered_csv("id,s", 40_000, |row| {
        format!("{row},\"{}\"", if row % 9000 < 4000 { "a\n1,b\n\n\nc" } else { "plain words" })
    });
    let desk = Desk::with(&[
        ("m.epl", "create schema A(id long, s string); @name('out') select * from A"),
        ("a.csv", &(csv.repeat(3))),
    ]);
    let [one, three] = [1, 3].map(|threads| read(&desk, "a.csv", &format!("--threads {threads}")));
    assert_eq!((one.0.lines().count(), one.1.len()), (120_000, 2));
    assert!(one == three);
    let [one, three] = [1, 3].map(|threads| read(&desk, "a.csv", &format!("--threads {threads} --limit record=16")));
    assert!(one.1.len() > 10_000 && one == three);
}
