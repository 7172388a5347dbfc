//! The conformance cases and the examples.

use std::path::Path;

use millrace::{ModelOptions, RunOptions, testing};

use crate::Desk;

fn check_all(folder: &str, at_least: usize) {
    let cases = testing::find_cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder)).unwrap();
    assert!(cases.len() >= at_least);
    // Signals and frames take long in an unoptimised build.
    let sizes = |case: &Path| {
        if ["camera", "vibration"].iter().any(|name| case.parent().unwrap().ends_with(name)) {
            vec![Some(1000)]
        } else {
            vec![None, Some(1), Some(7)]
        }
    };
    for (case, batch_size) in cases.iter().flat_map(|case| sizes(case).into_iter().map(move |size| (case, size))) {
        let outcome =
            testing::run_case(case, &ModelOptions::default(), &RunOptions { batch_size, ..RunOptions::default() });
        assert_eq!(outcome, Ok(()), "{} at batch size {batch_size:?}", case.display());
    }
}

#[test]
fn epl_gives_the_rows_that_esper_recorded() {
    check_all("tests/conformance/epl", 100);
}

#[test]
fn esp_models_give_their_expected_rows() {
    check_all("tests/conformance/esp", 25);
}

#[test]
fn the_examples_give_their_expected_rows() {
    check_all("examples", 5);
}

#[test]
fn a_case_fails_on_any_difference() {
    let model = "create schema A(v double); @name('out') select v from A;";
    let desk = Desk::with(&[("model.epl", model), ("events.jsonl", r#"{"_time":5,"_stream":"A","v":1.5}"#)]);
    let row = r#"{"_time":5,"_stream":"out","_op":"insert","v":1.5}"#;
    for (expected, status) in
        [(row.into(), 0), (row.replace("1.5", "1.51"), 1), (String::new(), 1), (format!("{row}\n{row}"), 1)]
    {
        desk.write("expected.jsonl", expected);
        desk.run("test .").ends(status, &[]);
    }
}
