//! `millrace test`: folders that hold a model, its input, and the rows that it should give.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use millrace_core::io::{Place, Poll, Reading};
use millrace_core::runtime::Reject;
use millrace_core::{Error, Result, Schema, Type, bail, text};
use millrace_lang::Language;
use serde_json::{Value, json};

use crate::model::read_text;
use crate::{Job, Model, ModelOptions, Observer, RunOptions};

/// Expected files often keep only six decimals.
const TOLERANCE: f64 = 1e-6;
const CHANGES_SUFFIX: &str = ".events.csv";

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>());
    let mut paths = listed.map_err(|error| Error::new(format_args!("cannot read {}: {error}", folder.display())))?;
    paths.sort();
    Ok(paths)
}

/// The models of every case in or under `folder`.
pub fn find_cases(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = entries(folder)?;
    if !folder.join("expected").is_dir() && !folder.join("expected.jsonl").is_file() {
        let folders = paths.iter().filter(|path| path.is_dir() && !path.is_symlink());
        return folders.map(|folder| find_cases(folder)).collect::<Result<Vec<_>>>().map(|cases| cases.concat());
    }
    let models: Vec<PathBuf> = paths.into_iter().filter(|path| Language::of(path).is_ok()).collect();
    if models.is_empty() {
        bail!("{} has expected rows, but no .epl or .xml model", folder.display())
    } else {
        Ok(models)
    }
}

struct FirstReject(Option<String>);

impl Observer for FirstReject {
    fn rejected(&mut self, reject: &Reject) {
        self.0.get_or_insert_with(|| reject.to_string());
    }
}

/// Runs the model at `path` with `base` options, and fails with the first difference. The model's own sinks are left out.
pub fn run_case(path: &Path, model_options: &ModelOptions, base: &RunOptions) -> Result<()> {
    let (mut model, folder, scratch) =
        (Model::load(path, model_options)?, path.parent().unwrap_or(Path::new("")), tempfile::tempdir()?);
    model.plan.outputs.clear();
    let scenario =
        Some(folder.join("events.jsonl")).filter(|file| file.is_file()).map(|file| file.display().to_string());
    let options = RunOptions { fast: true, scenario, ..base.clone() };
    let (expected_lines, actual_lines) = (folder.join("expected.jsonl"), scratch.path().join("actual.jsonl"));
    let run = |options: &RunOptions| {
        let (mut job, mut first) = (Job::prepare(&model, options)?, FirstReject(None));
        job.redirect_results(&actual_lines);
        job.run(&mut first)?;
        first.0.map_or(Ok(()), |reject| Err(Error::new(reject)))
    };
    if expected_lines.is_file() {
        if options.scenario.is_none() {
            bail!("expected.jsonl needs a scenario beside it, events.jsonl");
        }
        run(&options)?;
        compare_instants(&model, &expected_lines, &actual_lines)?;
    }
    if !folder.join("expected").is_dir() {
        return Ok(());
    }

    // A model need give only the streams that no other in the folder has.
    let others: Vec<Model> = find_cases(folder)?
        .iter()
        .filter(|other| *other != path)
        .filter_map(|other| Model::load(other, model_options).ok())
        .collect();
    let (mut options, mut files) = (options, Vec::new());
    for expected in entries(&folder.join("expected"))? {
        let file_name = expected.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Some(stream) = file_name.strip_suffix(CHANGES_SUFFIX).or_else(|| file_name.strip_suffix(".csv")) else {
            continue;
        };
        let (named, is_changes) = (model.plan.find(stream), file_name.ends_with(CHANGES_SUFFIX));
        if named.is_ok() || others.iter().all(|other| other.plan.find(stream).is_err()) {
            let (schema, actual) = (model.plan.schema(named?.stream), scratch.path().join(&file_name));
            if is_changes { &mut options.output } else { &mut options.snapshot }
                .push((stream.into(), actual.display().to_string()));
            files.push((file_name.clone(), expected, actual, schema, is_changes));
        }
    }
    if files.is_empty() {
        bail!("expected/ has no .csv file for any stream of this model");
    }
    run(&options)?;
    files.into_iter().try_for_each(|(name, expected, actual, schema, is_ordered)| {
        compare(read_csv(&model, &expected, schema)?, read_csv(&model, &actual, schema)?, is_ordered)
            .map_err(|error| error.within(name))
    })
}

fn read_csv(model: &Model, path: &Path, schema: &Schema) -> Result<Vec<Value>> {
    let (place, mut rows) = (Place::File(path.into()), Vec::new());
    let reading = Reading {
        schema: schema.clone(),
        needed: vec![true; schema.len()],
        limits: model.limits,
        ..Reading::default()
    };
    let mut source = (model.registry.format(Some("csv"), &place)?.read)(&place, &reading)?.source;
    while let Poll::Records(records) = source.poll(usize::MAX)? {
        if let Some(bad) = records.bad.first() {
            bail!("{}, line {}: {}", path.display(), bad.position, bad.fault.detail);
        }
        for row in 0..records.batch.len() {
            let cells = records
                .batch
                .columns
                .iter()
                .zip(schema.iter())
                .map(|(column, field)| (field.name.clone(), json_of(&column.value(row), &field.ty)));
            rows.push([("_op".into(), json!(records.batch.change(row).op.name()))].into_iter().chain(cells).collect());
        }
    }
    Ok(rows)
}

fn json_of(value: &millrace_core::Value, ty: &Type) -> Value {
    match ty {
        _ if value.is_null() => Value::Null,
        Type::Int | Type::Long => json!(value.word()),
        Type::Double if value.double().is_finite() => json!(value.double()),
        Type::Array(element) => {
            millrace_core::data::array::items(element, value.bytes()).map(|item| json_of(&item, element)).collect()
        }
        _ => json!(text::to_string(value, ty)),
    }
}

/// Rows of one statement at one instant may come in any order, unless it has `order by`.
fn compare_instants(model: &Model, expected: &Path, actual: &Path) -> Result<()> {
    let mut instants = BTreeMap::<(i64, String), [Vec<Value>; 2]>::new();
    for (which, path) in [expected, actual].into_iter().enumerate() {
        for (number, line) in
            (1..).zip(read_text(path, usize::MAX)?.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            let row: Value = serde_json::from_str(line)
                .map_err(|error| Error::new(format_args!("{}, line {number}: {error}", path.display())))?;
            instants
                .entry((row["_time"].as_i64().unwrap_or(0), row["_stream"].as_str().unwrap_or_default().into()))
                .or_default()[which]
                .push(row);
        }
    }
    instants.into_iter().try_for_each(|((time, stream), [expected, actual])| {
        let is_ordered = model.plan.find(&stream).is_ok_and(|named| named.is_ordered);
        compare(expected, actual, is_ordered).map_err(|error| error.within(format_args!("{stream} at {time}")))
    })
}

fn is_same(expected: &Value, actual: &Value) -> bool {
    match (expected, actual) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| is_same(a, b)))
        }
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b)),
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64().zip(b.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= TOLERANCE.max(1e-9 * a.abs()))
        }
        _ => expected == actual,
    }
}

fn compare(mut expected: Vec<Value>, mut actual: Vec<Value>, is_ordered: bool) -> Result<()> {
    if !is_ordered {
        // Then a row's match is nearly always the first that is tried.
        expected.sort_by_cached_key(Value::to_string);
        actual.sort_by_cached_key(Value::to_string);
    }
    let mut unmatched = VecDeque::from(actual);
    for (number, row) in (1..).zip(&expected) {
        match (
            unmatched.iter().take(if is_ordered { 1 } else { usize::MAX }).position(|other| is_same(row, other)),
            unmatched.front(),
        ) {
            (Some(position), _) => _ = unmatched.remove(position),
            (None, Some(other)) if is_ordered => bail!("row {number}: expected {row}, but found {other}"),
            (None, Some(other)) => bail!("missing {row}; the first row not matched is {other}"),
            (None, None) => bail!("missing {row}"),
        }
    }
    unmatched.front().map_or(Ok(()), |row| bail!("unexpected {row}"))
}
