//! What a binary can do with nothing beside it.

use crate::Desk;

#[test]
fn every_example_can_be_written_out_and_passes_there() {
    let desk = Desk::with(&[]);
    let listed = desk.run("examples").ends(0, &[]).out;
    let names: Vec<&str> = listed.lines().map_while(|line| line.split_whitespace().next()).collect();
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../examples")).unwrap();
    assert_eq!(names.len(), folders.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count());
    for name in names {
        desk.run(&format!("examples {name}")).ends(0, &[]);
        desk.run(&format!("check {name}")).ends(0, &[]);
    }
    assert!(desk.read("fire/README.md").contains("millrace run fire/model.epl"));
    desk.run("test trades geofence").ends(0, &[]);
}

#[test]
fn an_example_replaces_no_file() {
    let desk = Desk::with(&[("model.xml", "mine")]);
    desk.run("examples trades .").ends(2, &["model.xml exists"]);
    desk.run("examples trade").ends(2, &["did you mean `trades`"]);
    assert!(desk.read("model.xml") == "mine" && !desk.path("trades.csv").exists());
    desk.run("examples fire .").ends(0, &[]);
    desk.run("run .").ends(2, &["either model.epl or model.xml"]);
}

#[test]
fn the_bench_runs_every_workload() {
    let report = Desk::with(&[]).run("bench --events 2000").ends(0, &[]).out;
    let rates = report.lines().skip_while(|line| !line.starts_with("workload")).skip(1);
    assert_eq!(rates.filter(|line| line.split_whitespace().nth(1).is_some_and(|rate| rate != "0")).count(), 11);
    assert!(report.contains("CPU: ") && report.contains("SIMD: "));
}

#[cfg(unix)]
#[test]
fn systemd_hears_that_a_run_is_ready_and_alive() {
    let desk = Desk::with(&[("m.epl", "create schema A(a int); select a from A;")]);
    let socket = std::os::unix::net::UnixDatagram::bind(desk.path("notify")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    let mut command = desk.command("run m.epl --input A=-");
    command.env("NOTIFY_SOCKET", desk.path("notify")).env("WATCHDOG_USEC", "40000").stdin(std::process::Stdio::piped());
    let mut child = command.spawn().unwrap();
    let heard = [(); 3].map(|()| {
        let mut message = [0; 64];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).trim().to_owned()
    });
    assert!(child.wait().unwrap().success());
    assert_eq!(heard, ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
}
