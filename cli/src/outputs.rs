//! Works out what a run writes, and makes sure that none of it is an input, before any file is touched.

use std::io::IsTerminal;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_connect::{create, open_sink, table};
use millrace_core::data::order::{SortKey, sortable};
use millrace_core::delivery::Dispatch;
use millrace_core::io::{Place, Sink, Writing};
use millrace_core::ops::Window;
use millrace_core::ops::window::Resolution;
use millrace_core::plan::{Connection, Contents, Named};
use millrace_core::runtime::Output;
use millrace_core::{Batch, Engine, Op, Plan, Registry, Result, Stream, bail};

use crate::inputs::Inputs;
use crate::{Model, RunOptions};

type Sinks = Vec<Box<dyn Sink>>;

/// Streams that go to one place.
pub struct Target {
    streams: Vec<(String, Stream)>,
    place: Place,
    /// `None` for a table.
    format: Option<&'static str>,
}

pub struct Snapshot {
    target: Target,
    /// The window that gathers the rows, and the order that they are listed in. `None` if there are never any.
    window: Option<(Stream, Vec<SortKey>)>,
}

pub struct Outputs {
    changes: Vec<Target>,
    snapshots: Vec<Snapshot>,
    pub pictures: Vec<PathBuf>,
    is_raw: bool,
    pub dispatch: Dispatch,
    /// How many rows have been written.
    pub count: Arc<AtomicU64>,
}

impl Outputs {
    /// Adds the windows that snapshots need to `plan`.
    pub fn new(plan: &mut Plan, model: &Model, options: &RunOptions, inputs: &Inputs) -> Result<Self> {
        let registry = &model.registry;
        let target = |option: &str, (name, path): &(String, String), plan: &Plan| {
            let (named, place) =
                (plan.find(name).map_err(|error| error.within(option))?.clone(), Place::new(path, Path::new("")));
            // A stream that is also an input keeps the format that is named for it there.
            let is_for_input =
                inputs.is_given(name) && place != Place::Standard && registry.format(None, &place).is_ok();
            let format =
                options.format.iter().rfind(|(stream, _)| stream == name && !is_for_input).map(|(_, format)| &**format);
            let format =
                registry.format(format, &place).and_then(|format| format.writer().map(|_| Some(format.name)))?;
            Result::<_>::Ok((Target { streams: vec![(name.clone(), named.stream)], place, format }, named))
        };
        let mut changes = Vec::<Target>::new();
        for pair in &options.output {
            let (target, _) = target("--output", pair, plan)?;
            match changes.iter_mut().find(|other| {
                other.place == Place::Standard && (&other.place, other.format) == (&target.place, target.format)
            }) {
                Some(shared) if shared.format == Some("jsonl") => shared.streams.extend(target.streams),
                _ => changes.push(target),
            }
        }
        let mut snapshots = Vec::new();
        for pair in &options.snapshot {
            let (target, named) = target("--snapshot", pair, plan)?;
            snapshots.push(Snapshot { target, window: gather(plan, &named)? });
        }
        let is_used = |name: &String| {
            inputs.is_given(name) || options.output.iter().chain(&options.snapshot).any(|(stream, _)| stream == name)
        };
        if let Some((name, _)) = options.format.iter().find(|(name, _)| !is_used(name)) {
            bail!("--format names `{name}`, but no --input, --output or --snapshot does");
        }

        let chosen = |is_chosen: &dyn Fn(&Named) -> bool| {
            let named = plan.short_names().into_iter().zip(&plan.named).filter(|(_, named)| is_chosen(named));
            named.map(|(name, named)| (name.to_owned(), named.stream)).collect::<Vec<_>>()
        };
        let pictures: Vec<PathBuf> =
            plan.outputs.iter().filter_map(|(_, connection)| picture(connection, registry)).collect();
        let has_own_output = plan.outputs.iter().any(|(_, connection)| !is_aside(connection, registry));
        if changes.is_empty() && snapshots.is_empty() && (!has_own_output || options.scenario.is_some()) {
            let format = (options.scenario.is_some() || !std::io::stdout().is_terminal()).then_some("jsonl");
            // Pictures that are saved or mailed would flood the output.
            let is_pictures = |named: &Named| {
                plan.has_sink(named.stream)
                    && plan.schema(named.stream).types().any(|ty| *ty == millrace_core::Type::Blob)
            };
            changes.push(Target {
                streams: chosen(&|named| named.is_result && !is_pictures(named)),
                place: Place::Standard,
                format,
            });
        }
        changes.push(Target {
            streams: chosen(&|named| named.is_traced),
            place: Place::StandardError,
            format: Some("jsonl"),
        });
        changes.retain(|target| !target.streams.is_empty());
        Ok(Self {
            changes,
            snapshots,
            pictures,
            is_raw: options.raw_csv,
            dispatch: dispatch(model, options),
            count: Arc::default(),
        })
    }

    /// Sends the results to a file in place of standard output.
    pub fn redirect(&mut self, path: &Path) {
        self.changes.retain(|target| target.place != Place::StandardError);
        self.changes
            .iter_mut()
            .filter(|target| target.place == Place::Standard)
            .for_each(|target| target.place = Place::File(path.into()));
    }

    pub fn places<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Place> {
        let targets = self.changes.iter().chain(self.snapshots.iter().map(|snapshot| &snapshot.target));
        targets
            .map(|target| &target.place)
            .chain(plan.outputs.iter().filter_map(|(_, connection)| connection.arguments.place()))
    }

    pub fn inspected(&self) -> Vec<Stream> {
        self.snapshots.iter().filter_map(|snapshot| Some(snapshot.window.as_ref()?.0)).collect()
    }

    pub fn observed(&self, plan: &Plan) -> Vec<Stream> {
        let changes = self.changes.iter().flat_map(|target| &target.streams).map(|(_, stream)| *stream);
        changes.chain(plan.outputs.iter().map(|(stream, _)| *stream)).chain(self.inspected()).collect()
    }

    fn writing(&self, streams: &[(String, Stream)], is_snapshot: bool, plan: &Plan) -> Writing {
        let streams = streams.iter().map(|(name, stream)| (name.clone(), plan.shape(*stream).clone())).collect();
        Writing { streams, is_snapshot, is_timeless: false, is_raw: self.is_raw, dispatch: self.dispatch.clone() }
    }

    fn open(&self, target: &Target, is_snapshot: bool, plan: &Plan, registry: &Registry) -> Result<Box<dyn Sink>> {
        let writing = self.writing(&target.streams, is_snapshot, plan);
        let sink = target.format.map_or_else(
            || table(create(&target.place)?, &writing),
            |format| open_sink(&target.place, Some(format), &writing, registry),
        )?;
        Ok(if target.place == Place::StandardError { sink } else { Box::new(Counted(sink, self.count.clone())) })
    }

    /// Creates the files: those for changes, and one for each snapshot.
    pub fn create(&self, plan: &Plan, registry: &Registry) -> Result<(Vec<Output>, Sinks)> {
        let mut outputs = Vec::new();
        for target in &self.changes {
            outputs.push(Output {
                streams: target.streams.iter().map(|(_, stream)| *stream).collect(),
                sink: self.open(target, false, plan, registry)?,
            });
        }
        for (stream, connection) in &plan.outputs {
            let writing = self.writing(&[(connection.name.clone(), *stream)], false, plan);
            let sink =
                registry.connector(connection.connector)?.sink_opener()?(&connection.arguments, writing, registry)?;
            let sink = if is_aside(connection, registry) { sink } else { Box::new(Counted(sink, self.count.clone())) };
            outputs.push(Output { streams: vec![*stream], sink });
        }
        Ok((
            outputs,
            self.snapshots
                .iter()
                .map(|snapshot| self.open(&snapshot.target, true, plan, registry))
                .collect::<Result<_>>()?,
        ))
    }

    pub fn write_snapshots(&self, sinks: Sinks, engine: &mut Engine, plan: &Plan) -> Result<()> {
        let write = |(snapshot, mut sink): (&Snapshot, Box<dyn Sink>)| {
            if let Some((window, order)) = &snapshot.window
                && let Some(batch) = engine.contents(*window).filter(|batch| !batch.is_empty())
            {
                let ranks = sortable(order, plan.schema(*window), &batch.columns, batch.len());
                let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
                rows.sort_by_key(|&row| ranks.value(row as usize));
                rows.chunks(1 << 16).try_for_each(|rows| sink.write(&[batch.take(rows)]))?;
            }
            sink.close()
        };
        self.snapshots.iter().zip(sinks).map(write).fold(Ok(()), Result::and)
    }
}

/// A replay wakes nobody.
fn dispatch(model: &Model, options: &RunOptions) -> Dispatch {
    const OUTPUT: &str = "ESP_PROJECT_OUTPUT";
    let rehearsal = match options {
        RunOptions { scenario: Some(_), .. } => Some("this is a scenario"),
        RunOptions { live: false, input, .. } if !input.is_empty() => Some("--input is a replay; --live sends them"),
        _ => None,
    };
    let folder = model.tokens.set.get(OUTPUT).or(model.tokens.secret.get(OUTPUT)).map_or("output", |folder| folder);
    Dispatch::new(rehearsal, Path::new(folder).join("alerts"))
}

fn is_aside(connection: &Connection, registry: &Registry) -> bool {
    registry.connector(connection.connector).is_ok_and(|connector| connector.is_aside)
}

fn picture(connection: &Connection, registry: &Registry) -> Option<PathBuf> {
    match (is_aside(connection, registry), connection.arguments.place()?) {
        (true, Place::File(path)) => {
            Some(path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path).into())
        }
        _ => None,
    }
}

fn gather(plan: &mut Plan, named: &Named) -> Result<Option<(Stream, Vec<SortKey>)>> {
    match &named.contents {
        Contents::Unkeyed => {
            bail!("--snapshot: `{}` has no keys, and so no contents; use --output for its rows", named.name)
        }
        Contents::Empty => Ok(None),
        Contents::Keyed { key, is_sorted } => {
            plan.begin(&format!("snapshot of {}", named.name));
            let window = plan.add(Window::keyed(key.clone(), Resolution::Loose), &[named.held])?;
            Ok(Some((
                window,
                key.iter().filter(|_| *is_sorted).map(|&column| SortKey { column, descending: false }).collect(),
            )))
        }
    }
}

struct Counted(Box<dyn Sink>, Arc<AtomicU64>);

impl Sink for Counted {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let rows = |batch: &Batch| {
            batch
                .changes
                .as_ref()
                .map_or(batch.len(), |changes| changes.iter().filter(|change| change.op != Op::Old).count())
        };
        self.1.fetch_add(batches.iter().map(rows).sum::<usize>() as u64, Ordering::Relaxed);
        self.0.write(batches)
    }

    fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    fn close(&mut self) -> Result<()> {
        self.0.close()
    }
}

/// The same for every spelling of a path, even of a file that does not exist yet.
fn resolved(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_default().components().fold(PathBuf::new(), |mut resolved, part| {
        if part == Component::ParentDir {
            _ = resolved.pop()
        } else {
            resolved.push(part)
        }
        resolved.canonicalize().unwrap_or(resolved)
    })
}

/// Refuses an output that is also something that is read, or another output.
pub fn check_apart(read: &[(&str, Place)], written: &[Place]) -> Result<()> {
    let is_same = |a: &Path, b: &Path| {
        resolved(a) == resolved(b) || b.is_file() && same_file::is_same_file(resolved(a), b).unwrap_or(false)
    };
    let is_standard_input =
        |path: &Path| path.is_file() && same_file::Handle::stdin().ok() == same_file::Handle::from_path(path).ok();
    for (index, place) in written.iter().enumerate() {
        let path = match place {
            Place::Standard if written[..index].contains(place) => {
                bail!("two outputs go to standard output; only JSON lines from --output can share it")
            }
            Place::File(path) if !path.exists() || path.is_file() || path.is_dir() => path,
            _ => continue,
        };
        let others = read
            .iter()
            .map(|(role, place)| (*role, place))
            .chain(written[..index].iter().map(|place| ("another output", place)));
        for (role, other) in others {
            if matches!(other, Place::File(other) if is_same(path, other))
                || (role, other) == ("an input", &Place::Standard) && is_standard_input(path)
            {
                bail!("{} is an output and also {role}; nothing was written", path.display());
            }
        }
    }
    Ok(())
}
