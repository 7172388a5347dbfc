//! Reading and writing each format.

use crate::{Desk, numbered_csv};

const READINGS: (&str, &str) =
    ("m.epl", "create schema A(ts timestamp, name string, v double); @name('out') select * from A;");
const CLEAN: &str = "ts,name,v\n2024-03-31T08:00:00.000000Z,Köln,1234.5\n";

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let utf16: Vec<u8> =
        format!("\u{feff}{}", CLEAN.replace(',', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms = [
        "\u{feff}\"ts\",name,v\r\n2024-03-31 08:00:00,Köln,1234.5\r\n",
        "sep=;\nTS;Name;V\n31.03.2024 08:00;Köln;1.234,5",
        "Readings of March,,\n\n,,\nv , name , ts , extra\n\"1,234.5\" , Köln , 3/31/2024 8:00 AM , x\n,,,\n",
        "ts|name|v\r2024-03-31T10:00:00+02:00|Köln|1.2345e3\r",
        "ts,name,v,,\n1711872000000,\"Köln\",+1234.50,,\n",
    ];
    let desk = Desk::with(&[READINGS]);
    for form in forms.map(|form| form.as_bytes().to_vec()).into_iter().chain([utf16]) {
        desk.write("a.csv", &form);
        desk.run("run m.epl --input A=a.csv --output out=o.csv").ends(0, &[]);
        assert_eq!(desk.read("o.csv"), CLEAN, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn what_is_missing_or_ambiguous_is_named() {
    let desk = Desk::with(&[
        READINGS,
        ("a.csv", "time,name,v\n1,a,1\n"),
        ("b.csv", "ts,name,v\n03/04/2024,a,1\n"),
        ("c.jsonl", r#"{"tz":1,"name":"a","v":1}"#),
    ]);
    desk.run("run m.epl --input A=a.csv").ends(2, &["a.csv", "no column `ts`"]);
    desk.run("run m.epl --input A=c.jsonl").ends(2, &["c.jsonl", "no column `ts`"]);
    desk.write("d.csv", "ts,name,v\n45376.5,a,1\n");
    desk.run("run m.epl --input A=d.csv").ends(2, &["spreadsheet's days"]);
    assert_eq!(
        desk.run("run m.epl --input A=d.csv --map A.ts=(ts*1.0-25569)*86400000").column("ts"),
        r#""2024-03-25T12:00:00.000000Z""#
    );
    desk.run("run m.epl --input A=b.csv").ends(3, &["line 2", "day or the month first"]);
    assert_eq!(
        desk.run("run m.epl --input A=b.csv --date-format %m/%d/%Y").column("ts"),
        r#""2024-03-04T00:00:00.000000Z""#
    );
}

#[test]
fn a_bad_record_costs_only_itself() {
    let desk = Desk::with(&[("m.epl", "create schema A(id int, s string); @name('out') select id from A;")]);
    let json: [&[u8]; 3] = [br#"{"id":1,"s":"cut"#, br#"{"id":"x","s":"a"}"#, b"{\"id\":1,\"s\":\"\xFF\"}"];
    let csv: [&[u8]; 3] = [b"1,\"never closed", b"1,a,too many", b"1,\xFF"];
    let others: Vec<String> = (0..1000).filter(|id| ![100, 200, 300].contains(id)).map(|id| id.to_string()).collect();
    for (file, header, bad, good) in [("a.jsonl", "", json, r#"{"id":#,"s":"a"}"#), ("a.csv", "id,s", csv, "#,a")] {
        let line = |id: usize| {
            if [100, 200, 300].contains(&id) {
                bad[id / 100 - 1].to_vec()
            } else {
                good.replace('#', &id.to_string()).into()
            }
        };
        desk.write(file, [header.into()].into_iter().chain((0..1000).map(line)).collect::<Vec<Vec<u8>>>().join(&b'\n'));
        let outcome = desk
            .run(&format!("run m.epl --input A={file} --rejects r.csv"))
            .ends(3, &["line 102", "line 202", "line 302", "3 rejected"]);
        assert_eq!(outcome.column("id"), others.join(" "));
        assert_eq!(desk.read("r.csv").lines().filter(|line| line.starts_with(file)).count(), 3);
    }
}

#[test]
fn records_past_a_limit_are_rejected_and_the_rest_goes_on() {
    let (long, deep) = ("x".repeat(600_000), format!("{}{}", "[".repeat(100), "]".repeat(100)));
    let json = format!(
        "{{\"ts\":1,\"name\":\"{long}\",\"v\":1}}\n{{\"ts\":1,\"name\":{deep},\"v\":2}}\n{{\"ts\":1,\"name\":\"a\",\"v\":3}}\n"
    );
    let desk =
        Desk::with(&[READINGS, ("a.jsonl", &json), ("a.csv", &format!("ts,name,v\n1,{long},1\n1,a,x\n1,a,3\n"))]);
    assert_eq!(
        desk.run("run m.epl --input A=a.jsonl --limit record=1KiB")
            .ends(3, &["line 1: too long", "line 2: too deep"])
            .column("v"),
        "3.0"
    );
    assert_eq!(
        desk.run("run m.epl --input A=a.csv --limit record=1KiB")
            .ends(3, &["line 2: too long", "line 3: bad value"])
            .column("v"),
        "3.0"
    );
}

#[test]
fn every_value_comes_back_from_every_format() {
    let model = "create schema A(id long, s string, v double, ok boolean, ts timestamp, xs double[], tags string[], b byte[]); select * from A;";
    let mut rng = fastrand::Rng::with_seed(1);
    let pieces = ["", " ", "a", ",", ";", "\"", "'", "=", "-", "\n", "\r", "\t", "\\", "é", "[", "]", "null"];
    let text =
        |rng: &mut fastrand::Rng| (0..rng.usize(..4)).map(|_| pieces[rng.usize(..pieces.len())]).collect::<String>();
    let row = |_| {
        let v =
            [serde_json::json!(f64::from_bits(rng.u64(..0x7FF << 52))), "NaN".into(), "-Infinity".into(), ().into()]
                [rng.usize(..4)]
            .clone();
        let (id, s, ts, tags) = (
            rng.i64(..),
            (rng.u8(..9) > 0).then(|| text(&mut rng)),
            rng.i64(0..1 << 41),
            [text(&mut rng), text(&mut rng)],
        );
        let blob = ["+/8=", "AA=="][rng.usize(..2)];
        format!(
            "{}\n",
            serde_json::json!({"id": id, "s": s, "v": v, "ok": rng.bool(), "ts": ts, "xs": [1.5, null], "tags": tags, "b": blob})
        )
    };
    let desk = Desk::with(&[("m.epl", model), ("a.jsonl", &(0..6000).map(row).collect::<String>())]);
    let original = desk.run("run m.epl --input A=a.jsonl").ends(0, &["6,000 events in"]).out;
    for suffix in ["csv", "tsv", "jsonl", "arrow", "parquet"] {
        desk.run(&format!("run m.epl --input A=a.jsonl --output A=o.{suffix}")).ends(0, &[]);
        let again = desk.run(&format!("run m.epl --input A=o.{suffix}")).ends(0, &["6,000 events in"]).out;
        assert_eq!(again.lines().zip(original.lines()).find(|(again, original)| again != original), None, "{suffix}");
    }
}

#[test]
fn text_that_a_spreadsheet_would_run_is_guarded() {
    let desk = Desk::with(&[READINGS, ("a.csv", "ts,name,v\n,=1+1,-1\n,\"\",\n")]);
    assert_eq!(
        desk.run("run m.epl --input A=a.csv --output out=- --format out=csv").out,
        "ts,name,v\n,'=1+1,-1.0\n,\"\",\n"
    );
    assert!(desk.run("run m.epl --input A=a.csv --output out=- --format out=csv --raw-csv").out.contains(",=1+1,"));
}

#[test]
fn fields_can_be_mapped_from_a_file_with_no_header() {
    let desk = Desk::with(&[
        ("m.epl", "create schema R(machine string, g double, vs int[]); select * from R;"),
        ("r.dat", "0.5;1;2\n"),
    ]);
    let outcome = desk.run("run m.epl --input R=r.dat --format R=csv --columns R=de,a,b --map R.g=de*2 --map R.machine='m1' --map R.vs=[a,b]");
    assert_eq!(["machine", "g", "vs"].map(|name| outcome.column(name)), [r#""m1""#, "1.0", "[1,2]"]);
}

#[test]
fn a_damaged_columnar_file_gives_an_error_and_never_a_crash() {
    let desk =
        Desk::with(&[READINGS, ("a.csv", &numbered_csv("ts,name,v", 20, |row| format!("{row},name {row},{row}")))]);
    let mut rng = fastrand::Rng::with_seed(2);
    for file in ["o.arrow", "o.parquet"] {
        desk.run(&format!("run m.epl --input A=a.csv --output out={file}")).ends(0, &[]);
        let whole = std::fs::read(desk.path(file)).unwrap();
        for attempt in 0..60 {
            let mut bytes = whole.clone();
            if attempt < 5 {
                bytes.truncate(rng.usize(..whole.len()))
            } else {
                bytes[rng.usize(..whole.len())] = rng.u8(..)
            }
            desk.write(file, bytes);
            let outcome = desk.run(&format!("run m.epl --input A={file}"));
            assert!(
                outcome.status == 0 && attempt >= 5 || (1..=3).contains(&outcome.status) && outcome.err.contains(file),
                "{}",
                outcome.err
            );
        }
    }
}

#[test]
fn what_is_skipped_is_counted() {
    let desk = Desk::with(&[
        READINGS,
        ("a.csv", "Title\nts,name,v\n,,\n1,a,1\n\n"),
        ("a.jsonl", "{\"ts\":1,\"name\":\"a\",\"v\":1}\n{\"other\":1}"),
    ]);
    desk.run("run m.epl --input A=a.csv").ends(0, &["blank rows skipped: 1", "rows skipped above a header: 1"]);
    desk.run("run m.epl --input A=a.jsonl --rejects r.jsonl").ends(3, &["line 2: bad value: no member"]);
    assert!(desk.read("r.jsonl").starts_with(r#"{"_stream":"rejects","source""#));
}

#[test]
fn a_point_among_semicolons_is_decimal_only_if_other_numbers_show_it() {
    let desk = Desk::with(&[
        READINGS,
        ("a.csv", "ts;name;v\n1;a;12.000\n1;a;1.234,5\n"),
        ("b.csv", "ts;name;v\n1;a;12.000\n1;a;0.5\n"),
    ]);
    assert_eq!(desk.run("run m.epl --input A=a.csv").ends(3, &["`12.000` is ambiguous"]).column("v"), "1234.5");
    assert_eq!(desk.run("run m.epl --input A=b.csv").ends(0, &[]).column("v"), "12.0 0.5");
}

#[test]
fn a_time_that_is_mapped_from_text_follows_the_date_format() {
    let desk = Desk::with(&[READINGS, ("a.csv", "d,t,name,v\n01/03/2024,10:00,a,1\n")]);
    let outcome = desk.run("run m.epl --input A=a.csv --map A.ts=d||'~'||t --date-format %d/%m/%Y~%H:%M");
    assert_eq!(outcome.column("ts"), r#""2024-03-01T10:00:00.000000Z""#);
}

#[test]
fn a_pipe_may_be_slow_with_its_header_and_is_not_held_up_by_a_stray_quote() {
    use std::io::{BufRead, Write};
    let desk = Desk::with(&[READINGS]);
    let mut child =
        desk.command("run m.epl --input A=- --format A=csv").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"Title\n").unwrap();
    std::thread::sleep(std::time::Duration::from_millis(300));
    pipe.write_all(b"ts,name,v\n1,\"a,1\n2,b,2\n").unwrap();
    let first = std::io::BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains(r#""name":"b""#));
    drop(pipe);
    crate::Outcome::from(child.wait_with_output().unwrap()).ends(3, &["line 3: malformed"]);
}
