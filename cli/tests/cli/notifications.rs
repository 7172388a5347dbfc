//! Alerts that need no server. `tests/peers` has those that do.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::{Desk, Outcome, numbered_csv};

const SCHEMA: &str = "create schema R(ts timestamp, machine string, temp double);";
const ROWS: &str = "ts,machine,temp\n1000,kiln,81\n2000,kiln,82\n3000,oven,83\n4000,kiln,84\n20000,oven,85\n";

fn desk(sink: &str, rows: &str) -> Desk {
    Desk::with(&[
        ("m.epl", &format!("{SCHEMA}\n@name('hot') @sink({sink}) select machine, temp from R;")),
        ("r.csv", rows),
    ])
}

impl Desk {
    fn replay(&self, options: &str) -> Outcome {
        self.run(&format!("run m.epl --input R=r.csv {options}"))
    }

    fn alerts(&self) -> Vec<String> {
        let mut paths: Vec<_> = std::fs::read_dir(self.path("output/alerts"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect();
        paths.sort();
        paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect()
    }

    fn posts(&self) -> Vec<Value> {
        self.alerts().iter().map(|text| serde_json::from_str(text).unwrap()).collect()
    }
}

/// It takes connections, and says nothing.
fn mute_server() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn a_replay_writes_files_with_stable_ids_and_wakes_nobody() {
    let (server, port) = mute_server();
    let desk = desk(
        &format!(
            "type='email', to='a@example.com', host='127.0.0.1', port={port}, subject='{{machine}} at {{temp:.1}}'"
        ),
        ROWS,
    );
    let outcome = desk.replay("").ends(0, &["written to output/alerts and not sent", "--live"]);
    assert_eq!(outcome.column("temp"), "81.0 82.0 83.0 84.0 85.0");
    let ids = || desk.alerts().iter().map(|mail| mail.lines().next().unwrap().to_owned()).collect::<Vec<_>>();
    let first = ids();
    desk.replay("--batch-size 1").ends(0, &[]);
    assert!(first.len() == 5 && first == ids() && first[0].starts_with("Message-ID"));
    assert!(desk.alerts()[0].contains("Subject: kiln at 81.0\r\n"));
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn held_alerts_are_counted_in_the_message_that_stands_for_them() {
    let sent = |settings: &str, note: &str| {
        let desk = desk(&format!("type='webhook', {settings}"), ROWS);
        desk.replay("").ends(0, &[note]);
        desk.posts()
            .iter()
            .map(|post| format!("{}+{}", post["event"]["temp"], post["held"]))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(sent("throttle='10 sec'", "held back by a throttle: 2"), "81.0+0 83.0+0 84.0+1 85.0+0");
    assert_eq!(sent("throttle='10 sec', by='_to', held='count'", "throttle: 3"), "81.0+0 85.0+3");
    assert_eq!(sent("digest='10 sec'", "gathered in digests: 5"), "84.0+3 85.0+0");
    assert_eq!(sent("max_per_hour=2", "over `max_per_hour`"), "81.0+0 82.0+0 85.0+2");

    let storm =
        desk("type='webhook', body='{temp}'", &numbered_csv("ts,machine,temp", 10_000, |row| format!("0,kiln,{row}")));
    storm.replay("").ends(0, &["written to files: 61"]);
    let digest = storm.posts().pop().unwrap();
    assert_eq!(digest["subject"], "9940 alerts, the last: hot: kiln");
    assert!(digest["text"].as_str().unwrap().ends_with("78.0\n9999.0\n\n9920 more alerts were held back."));
}

#[test]
fn a_throttle_on_a_live_pipe_follows_arrival() {
    let desk = desk("type='webhook', throttle='50 msec'", "");
    let mut child = desk.command("run m.epl --input R=- --format R=csv --live").stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    pipe.write_all(b"ts,machine,temp\n1,kiln,81\n1,kiln,82\n").unwrap();
    let started = std::time::Instant::now();
    while desk.alerts().len() < 2 {
        assert!(started.elapsed().as_secs() < 60, "the held alert did not come while the pipe was open");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    drop(pipe);
    Outcome::from(child.wait_with_output().unwrap()).ends(0, &[]);
}

#[test]
fn an_events_text_stays_text() {
    let rows = "ts,machine,temp\n1,\"a\"\"<!here>&\\\n}\",NaN\n";
    let post = |settings: &str| {
        let desk = desk(&format!("type='webhook', {settings}"), rows);
        desk.replay("").ends(0, &[]);
        desk.posts().remove(0)
    };
    let own = post(r#"json='{"in": "<{machine}>", "bare": {machine}, "n": {"v": {temp:.1}}}'"#);
    assert_eq!(own, json!({"in": "<a\"<!here>&\\\n}>", "bare": "a\"<!here>&\\\n}", "n": {"v": "NaN"}}));
    assert_eq!(
        post("format='slack', subject='{{hot}}', body='{machine}'")["text"],
        "{hot}\na\"&lt;!here&gt;&amp;\\\n}"
    );
}

#[test]
fn a_bad_address_rejects_its_message_alone() {
    let names = ["ann", "\"a@evil.example, b\"", "\"a\r\nBcc: b\"", "a%evil.example", "", "bob"];
    let desk = desk(
        "type='email', to='{machine}@example.com'",
        &numbered_csv("ts,machine,temp", 6, |row| format!("0,{},1", names[row])),
    );
    let outcome = desk.replay("").ends(3, &["r.csv, line 3: in hot: bad address", "4 bad address"]);
    assert_eq!((outcome.out.lines().count(), desk.alerts().len()), (6, 2));
}

#[test]
fn an_empty_recipient_leaves_the_others() {
    let desk = desk("type='twilio', from='123', to='+15550100001, {machine}'", "ts,machine,temp\n0,,1\n0,555,1\n");
    desk.replay("").ends(0, &["written to files: 3"]);
}

#[test]
fn a_run_that_fails_still_gives_up_its_digest() {
    let desk = desk(
        "type='webhook', digest='1 hour'",
        &numbered_csv("ts,machine,temp", 50_000, |row| format!("{row},m{row},1")),
    );
    desk.write("m.epl", desk.read("m.epl") + "select count(*) as n from R group by machine having count(*) > 1;");
    desk.replay("--memory 2MiB --lateness 0").ends(1, &["memory is over the limit"]);
    assert!(desk.posts()[0]["held"].as_i64() > Some(1000));
}

#[test]
fn a_full_queue_and_the_end_of_the_run_account_for_every_message() {
    let (_server, port) = mute_server();
    let sink = format!("type='email', to='a@example.com', host='127.0.0.1:{port}', max_per_hour=0");
    let desk = desk(&sink, &numbered_csv("ts,machine,temp", 10_025, |row| format!("0,kiln,{row}")));
    desk.replay("--live --drain 0 --rejects bad.jsonl").ends(3, &["25 queue full", "10,000 not sent"]);
    assert!(desk.read("bad.jsonl").contains("temp: 9999.0"));
}

#[test]
fn a_bad_channel_is_refused_and_shows_no_secret() {
    let mail = "type='email', to='a@example.com'";
    let sinks = [
        (format!("{mail}, host='h', tls='none', user='u', password='hunter2'"), "plain connection"),
        (format!("{mail}, host='h', password='hunter2'"), "needs both"),
        (format!("{mail}, attach='/plots/{{machine}}.png'"), "cannot choose a file"),
        (format!("{mail}, subject='{{machin}}'"), "did you mean `machine`"),
        (format!("{mail}, subject='{{machine:.2}}'"), "is no format"),
        (format!("{mail}, image='temp'"), "takes a blob"),
        (format!("{mail}, by='machine'"), "belong to a `throttle`"),
        ("type='email', to='a@example.com b@example.com'".into(), "not a mail address"),
        ("type='sms', to='call me', gateway='sms.example.com'".into(), "not one phone number"),
        ("type='webhook', url='http://h/hunter2', token='hunter2'".into(), "plain connection"),
        ("type='webhook', url='http://h/', header='X-Api-Key: hunter2'".into(), "plain connection"),
        ("type='webhook', json='{machine'".into(), "does not give JSON"),
        ("type='twilio', to='123', from='456', media_url='https://h/{machine}'".into(), "cannot choose"),
    ];
    for (sink, message) in sinks {
        assert!(!desk(&sink, "").run("check m.epl").ends(2, &["m.epl:2:", message]).err.contains("hunter2"), "{sink}");
    }
    let plan =
        desk(&format!("{mail}, host='h', user='u', password='hunter2'"), "").run("explain m.epl").ends(0, &[]).out;
    assert!(plan.contains("cap of 60 an hour") && !plan.contains("hunter2"));
}

#[test]
fn an_alarm_can_be_low_or_a_condition() {
    let rows = "ts,machine,temp\n0,a,9\n1000,a,4\n2000,a,6\n3000,a,NaN\n4000,a,8\n";
    let run = |settings: &str| {
        Desk::with(&[("m.epl", &format!("{SCHEMA} select * from alarm(R, {settings});")), ("r.csv", rows)]).replay("")
    };
    assert_eq!(run("input=temp, raise=5, clear=7").ends(0, &[]).column("temp"), "4.0 8.0");
    assert_eq!(run("input=(temp < 7), min_time='1500 msec'").ends(0, &[]).column("_time"), "2500 3000");
    run("input=temp, raise=5, clear=7, direction='above'").ends(2, &["safe side"]);
    run("input=temp").ends(2, &["its limit as `raise`"]);
}

#[test]
fn the_examples_send_alerts() {
    for (example, phrase) in [("vibration", "Content-Type: image/png"), ("geofence", "Subject: van_2 is speeding")] {
        let desk = Desk::with(&[]);
        let model = format!("{}/../examples/{example}/model.epl", env!("CARGO_MANIFEST_DIR"));
        Outcome::from(desk.command("run").arg(model).output().unwrap()).ends(0, &["output/alerts", "no server is set"]);
        assert!(matches!(&desk.alerts()[..], [mail] if mail.contains(phrase)));
    }
}
