//! Geofences, visits and tracks, and their files. Their geometry is checked in `tests/peers`.

use crate::{Desk, Outcome, numbered_csv};

const POSITIONS: &str = "create schema P(ts timestamp, v string, lon double, lat double);";
const SQUARE: &str = "'POLYGON((10 50, 10.01 50, 10.01 50.01, 10 50.01, 10 50))'";

fn select(query: &str, positions: &str) -> Outcome {
    Desk::with(&[("m.epl", &format!("{POSITIONS} {query}")), ("p.csv", positions)]).run("run m.epl --input P=p.csv")
}

/// A fix at each of these seconds and longitudes, halfway up the square.
fn drive(fixes: &[(i64, f64)]) -> String {
    numbered_csv("ts,v,lon,lat", fixes.len(), |row| format!("{},a,{},50.005", fixes[row].0 * 1000, fixes[row].1))
}

fn visits(options: &str, positions: &str) -> Outcome {
    select(&format!("select *, cast(ts, long) as ms from transitions(P, fences={SQUARE}, by=v{options})"), positions)
}

#[test]
fn a_vehicle_parked_on_a_border_enters_once() {
    let mut rng = fastrand::Rng::with_seed(1);
    // 15 m is 0.00021 degrees here.
    let parked = (0..2000).map(|second| (second, 10.0 + 0.00042 * (rng.f64() - 0.5)));
    let positions = drive(&parked.chain([(2000, 9.99)]).collect::<Vec<_>>());
    assert_eq!(visits("", &positions).column("event"), r#""enter" "exit""#);
    assert!(visits(", margin=0", &positions).out.lines().count() > 500);
}

#[test]
fn short_visits_and_short_absences_do_not_count() {
    let (out, at) = (9.99, 10.005);
    let fixes = [
        (0, out),
        (10, at),
        (15, out),
        (50, out),
        (60, at),
        (95, at),
        (100, out),
        (105, at),
        (130, at),
        (140, out),
        (175, out),
    ];
    let rows = visits(", min_time='30 sec', dwell='1 min'", &drive(&fixes));
    assert_eq!([rows.column("event"), rows.column("ms")], [r#""enter" "dwell" "exit""#, "60000 130000 140000"]);
}

#[test]
fn one_stray_fix_is_no_visit_unless_fixes_are_sparse() {
    let parked: Vec<_> = (0..600).map(|second| (second, if second == 20 { 10.00001 } else { 9.9998 })).collect();
    assert_eq!(visits(", min_time='1 min'", &drive(&parked)).out, "");
    let hourly: Vec<_> = (0..).step_by(3600).zip([9.0, 10.005, 9.0, 10.005, 9.0, 9.0]).collect();
    assert_eq!(visits(", min_time='1 min'", &drive(&hourly)).column("ms"), "3600000 7200000 10800000 14400000");
}

#[test]
fn stamps_from_the_far_future_silence_nothing() {
    let fixes = [(0, 9.0), (600_000_000, 9.0), (600_000_001, 9.0), (10, 10.005), (20, 9.0)];
    assert_eq!(visits("", &drive(&fixes)).column("ms"), "10000 20000");
}

#[test]
fn touching_a_corner_is_no_crossing() {
    let query = "select event from transitions(P, fences='LINESTRING(0 0,4 0,4 4,0 4,0 0)', coordinates='cartesian')";
    assert!(select(query, "ts,v,lon,lat\n0,a,-1,4\n1,a,0,0\n2,a,-2,-2\n").out.lines().count().is_multiple_of(2));
}

#[test]
fn visits_follow_each_objects_own_time() {
    let fix = |v: &str, second: i64, lon: f64| format!("{},{v},{lon},50.005\n", second * 1000);
    let fixes = [
        fix("a", 9000, 10.005),
        fix("a", 9010, 9.0),
        fix("b", 0, 10.005),
        fix("b", 20, 10.005),
        fix("b", 10, 9.0),
        fix("b", 900, 10.005),
    ];
    let rows =
        visits(", timeout='1 min'", &format!("ts,v,lon,lat\n{}", fixes.concat())).ends(0, &["changed no visit: 1"]);
    assert_eq!(rows.column("ms"), "9000000 9010000 0 80000 900000");
    assert_eq!(rows.column("detail"), r#"null null null "timeout" null"#);
}

#[test]
fn the_clock_times_out_an_object_that_falls_silent() {
    let model =
        format!("{POSITIONS} @name('out') select event from transitions(P, fences={SQUARE}, by=v, timeout='1 min')");
    let events =
        "{\"_time\":0,\"_stream\":\"P\",\"ts\":0,\"v\":\"a\",\"lon\":10.005,\"lat\":50.005}\n{\"_time\":100000}\n";
    let rows = Desk::with(&[("m.epl", &model), ("e.jsonl", events)]).run("run m.epl --scenario e.jsonl");
    assert_eq!([rows.column("event"), rows.column("_time")], [r#""enter" "exit""#, "0 60000"]);
}

#[test]
fn a_line_is_crossed_in_a_direction() {
    let query = "select detail, cast(ts, long) as ms from transitions(P, fences='LINESTRING(10 50, 10 51)', by=v)";
    let rows = select(query, &drive(&[(0, 9.99), (10, 10.01), (20, 9.9999), (30, 10.01), (50, 9.99)]));
    assert_eq!([rows.column("detail"), rows.column("ms")], [r#""left_to_right" "right_to_left""#, "5000 40000"]);
}

#[test]
fn a_fence_can_span_the_date_line_and_a_position_must_be_on_the_globe() {
    let query = "select fence from geofence(P, fences='POLYGON((179 -1, -179 -1, -179 1, 179 1, 179 -1))')";
    let rows = select(query, "ts,v,lon,lat\n0,a,179.5,0\n0,a,-179.5,0\n0,a,0,0\n0,a,0,91\n0,a,NaN,0\n");
    assert_eq!(rows.ends(3, &["line 5", "off the globe", "2 bad position"]).column("fence"), "1 1 null");
}

#[test]
fn bad_fixes_are_flagged_and_measured_from_the_last_good_one() {
    let positions = drive(&[(0, 10.0), (0, 10.0), (10, 11.0), (20, 10.001), (15, 10.0)]) + "30000,a,0,0\n";
    let rows = select("select flag, round(kmh, 1) as kmh from track(P, by=v)", &positions);
    assert_eq!(rows.column("flag"), r#"null "repeat" "impossible_speed" null "out_of_order" "zero""#);
    assert!(rows.column("kmh").ends_with(" 12.9 null null"));
}

fn located(name: &str, fences: impl AsRef<[u8]>) -> Outcome {
    let model = format!(
        "{POSITIONS} create schema F(id string, shape string, radius double); select fence from geofence(P, fences=F)"
    );
    let desk = Desk::with(&[("m.epl", &model), ("p.csv", "ts,v,lon,lat\n0,a,1,1\n0,a,5,5\n0,a,20,20.0005\n")]);
    desk.write(name, fences);
    desk.run(&format!("run m.epl --input P=p.csv --input F={name}"))
}

#[test]
fn a_broken_fence_is_named_and_the_others_load() {
    let features = r#"{"type":"FeatureCollection","features":[
        {"id":7,"properties":{"name":"x"},"geometry":{"type":"Polygon","coordinates":[[[0,0],[9,0],[9,9],[0,9],[0,0]],[[4,4],[6,4],[6,6],[4,6],[4,4]]]}},
        {"properties":{"name":"flat"},"geometry":{"type":"Polygon","coordinates":[[[0,0],[1,1],[2,2],[0,0]]]}},
        {"properties":{"name":"void"},"geometry":null},
        {"id":8,"properties":{"id":"well","radius":100},"geometry":{"type":"Point","coordinates":[20,20]}}]}"#;
    assert_eq!(
        located("f.geojson", features).ends(3, &["`flat`", "`void`", "2 bad fence"]).column("fence"),
        r#""7" null "well""#
    );
}

#[test]
fn kml_is_read_plain_or_zipped() {
    let kml = r#"<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><Placemark><name>yard</name><Polygon>
        <outerBoundaryIs><LinearRing><coordinates>0,0,0 9,0,0 9,9,0 0,9,0 0,0,0</coordinates></LinearRing></outerBoundaryIs>
        <innerBoundaryIs><LinearRing><coordinates>4,4 6,4 6,6 4,6 4,4</coordinates></LinearRing></innerBoundaryIs></Polygon></Placemark>
        <Placemark><name>well</name><ExtendedData><Data name="radius"><value>100</value></Data></ExtendedData>
        <Point><coordinates>20,20</coordinates></Point></Placemark></Folder></Document></kml>"#;
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file("doc.kml", zip::write::SimpleFileOptions::default()).unwrap();
    std::io::Write::write_all(&mut archive, kml.as_bytes()).unwrap();
    for rows in [located("f.kml", kml), located("f.kmz", archive.finish().unwrap().into_inner())] {
        assert_eq!(rows.ends(0, &[]).column("fence"), r#""yard" null "well""#);
    }
}

#[test]
fn positions_come_from_gpx_and_nmea() {
    let gpx = r#"<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><name>van</name><trkseg>
        <trkpt lat="-48.5" lon="11.25"><time>2024-03-23T12:35:19Z</time></trkpt></trkseg></trk></gpx>"#;
    let nmea = "$GPGGA,123519,4830.000,S,01115.000,E,1,08,0.9,545.4,M,46.9,M,,\n$GPRMC,123519,A,4830.000,S,01115.000,E,022.4,084.4,230324,,\n";
    let desk = Desk::with(&[("m.epl", &format!("{POSITIONS} select * from P")), ("a.gpx", gpx), ("van.nmea", nmea)]);
    let rows = desk.run("run m.epl --input P=a.gpx").ends(0, &[]);
    assert_eq!(["v", "lon", "lat"].map(|name| rows.column(name)), [r#""van""#, "11.25", "-48.5"]);
    assert_eq!(desk.run("run m.epl --input P=van.nmea").ends(0, &[]).out, rows.out);
    desk.write("van.nmea", format!("{}*00\n", nmea.trim()));
    desk.run("run m.epl --input P=van.nmea").ends(3, &["line 2", "wrong checksum"]);
}

#[test]
fn a_map_shows_fences_tracks_and_marks_as_text() {
    let model = format!(
        "{POSITIONS} @sink(type='map', path='m.svg') insert into M select '<yard>' as fence, {SQUARE} as shape from P;
        @sink(type='map', path='t.svg') insert into T select v || '&' as track, lon, lat from P"
    );
    let desk = Desk::with(&[("m.epl", &model), ("p.csv", &drive(&[(0, 10.0), (1, 10.1)]))]);
    desk.run("run m.epl --input P=p.csv").ends(0, &["saved m.svg"]);
    assert!(desk.read("m.svg").contains("&lt;yard&gt;") && desk.read("t.svg").contains("a&amp;"));
}
