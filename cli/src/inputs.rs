//! Opens a run's sources, and settles where each gets its time.

use std::path::Path;

use millrace_connect::Scenario;
use millrace_core::io::{Opened, Place, Reading};
use millrace_core::plan::{Connection, Input};
use millrace_core::runtime::Rounds;
use millrace_core::sequencer::{Feed, Pacing, Sequencer, Stamping};
use millrace_core::text::{SECOND, Spelling};
use millrace_core::{Error, Limits, Plan, Result, Stream, bail};

use crate::mapping::Mapping;
use crate::{Model, RunOptions};

pub const DEFAULT_LATENESS: i64 = 60 * SECOND;

/// A source that is yet to be opened.
struct Planned<'a> {
    input: usize,
    /// A file from the command line, or else a connection of the model's own.
    supply: Result<Place, &'a Connection>,
    /// The connections that it stands for.
    connections: &'a [Connection],
}

pub struct Inputs<'a> {
    model: &'a Model,
    options: &'a RunOptions,
    sources: Vec<Planned<'a>>,
}

impl<'a> Inputs<'a> {
    pub fn new(model: &'a Model, options: &'a RunOptions) -> Result<Self> {
        let (plan, mut sources) = (&model.plan, Vec::new());
        for (name, path) in &options.input {
            let input = plan.find_input(name).map_err(|error| error.within("--input"))?;
            // It is not shown, since it may hold a password.
            if path.contains("://") {
                bail!("--input {name}: this takes a file, and not a URL; a camera goes in the model's @source");
            }
            sources.push(Planned {
                input,
                supply: Ok(Place::new(path, Path::new(""))),
                connections: &plan.inputs[input].connections,
            });
        }
        let replaced: Vec<usize> = sources.iter().map(|source| source.input).collect();
        for (input, Input { connections, .. }) in
            plan.inputs.iter().enumerate().filter(|(input, _)| !replaced.contains(input))
        {
            sources.extend(connections.chunks(1).map(|one| Planned { input, supply: Err(&one[0]), connections: one }));
        }
        sources.retain(|_| options.scenario.is_none());
        sources.sort_by_key(|source| !plan.inputs[source.input].is_lookup);
        if sources.is_empty() && options.scenario.is_none() {
            let name = plan.inputs.first().map_or("STREAM", |input| input.name.rsplit('/').next().unwrap_or_default());
            bail!("the model has no source; give one, as in --input {name}=FILE, or give --scenario FILE");
        }
        let inputs = Self { model, options, sources };
        if inputs.places().iter().filter(|place| **place == Place::Standard).count() > 1 {
            bail!("only one stream can read standard input");
        }
        Ok(inputs)
    }

    pub fn places(&self) -> Vec<Place> {
        let sources = self
            .sources
            .iter()
            .filter_map(|source| source.supply.as_ref().map_or_else(|connection| connection.arguments.place(), Some));
        sources.cloned().chain(self.options.scenario.iter().map(|path| Place::new(path, Path::new("")))).collect()
    }

    /// Whether `--input` gives a file for the stream of this name.
    pub fn is_given(&self, name: &str) -> bool {
        self.model
            .plan
            .find_input(name)
            .is_ok_and(|input| self.sources.iter().any(|source| source.input == input && source.supply.is_ok()))
    }

    /// The last value that an option such as `--format` has for an input.
    fn option_for<'b>(&self, pairs: &'b [(String, String)], input: usize) -> Option<&'b str> {
        pairs.iter().rfind(|(name, _)| self.model.plan.find_input(name) == Ok(input)).map(|(_, value)| &**value)
    }

    /// The input that an option such as `--columns` names, which must be read from a file by the names of its columns.
    fn named_by(&self, option: &str, name: &str) -> Result<usize> {
        let input = self.model.plan.find_input(name).map_err(|error| error.within(option))?;
        let is_by_name = |source: &Planned| {
            source.input == input
                && source.supply.as_ref().err().is_none_or(|connection| connection.connector == "file")
        };
        if self.sources.iter().any(is_by_name) { Ok(input) } else { bail!("{option} needs --input {name}=FILE") }
    }

    /// `plan` is the model's, with what the outputs have added, and `observed` is what they read.
    pub fn open(&self, plan: &Plan, observed: &[Stream], limits: Limits) -> Result<Box<dyn Rounds>> {
        let options = self.options;
        let reading = |(input, needed): (usize, Vec<bool>)| Reading {
            schema: plan.schema(plan.inputs[input].stream).clone(),
            needed,
            generated: plan.inputs[input].generated,
            takes_opcodes: !plan.inputs[input].key.is_empty(),
            columns: self
                .option_for(&options.columns, input)
                .map(|names| names.split(',').map(|name| name.trim().into()).collect()),
            sample_rate: plan.inputs[input].sample_rate,
            spelling: Spelling { date_format: options.date_format.clone(), ..Spelling::default() },
            limits,
            source_names: Default::default(),
        };
        let mut readings: Vec<Reading> = plan.needed_columns(observed).into_iter().enumerate().map(reading).collect();
        let batch_size = options.batch_size.map_or_else(|| plan.batch_size(), |size| size as usize);
        if let Some(path) = &options.scenario {
            return Ok(Box::new(Scenario::open(
                &Place::new(path, Path::new("")),
                plan,
                &readings,
                batch_size,
                limits,
            )?));
        }

        options.columns.iter().try_for_each(|(name, _)| self.named_by("--columns", name).map(drop))?;
        let (stampings, maps) = (self.stampings()?, self.maps()?);
        let mut feeds = Vec::new();
        for (index, source) in self.sources.iter().enumerate() {
            let (stamping, reading) = (stampings[source.input].clone(), &mut readings[source.input]);
            if let Stamping::Field { column, .. } = stamping {
                reading.needed[column] = true;
            }
            let opened = self.open_source(source, reading.clone(), &maps[source.input])?;
            let is_awaited = |other: &Planned| {
                let awaited = source.connections.first().into_iter().flat_map(|connection| &connection.after);
                (other.input != source.input || other.supply.is_err())
                    && awaited
                        .into_iter()
                        .any(|name| other.connections.iter().any(|connection| connection.name == *name))
            };
            let after =
                (0..self.sources.len()).filter(|&other| other != index && is_awaited(&self.sources[other])).collect();
            feeds.push(Feed { input: plan.inputs[source.input].stream, opened, stamping, after });
        }
        Ok(Box::new(Sequencer::new(
            feeds,
            Pacing { batch_size, is_fast: options.fast, starts_now: plan.reads_now(), limits },
        )))
    }

    /// For each input, its mapped fields with their expressions.
    fn maps(&self) -> Result<Vec<Vec<(usize, &'a str)>>> {
        let plan = &self.model.plan;
        let mut maps = vec![Vec::new(); plan.inputs.len()];
        for (target, text) in &self.options.map {
            let (stream, field) = target
                .split_once('.')
                .ok_or_else(|| Error::new(format_args!("--map: expected STREAM.FIELD, but found `{target}`")))?;
            let input = self.named_by("--map", stream)?;
            maps[input].push((
                plan.schema(plan.inputs[input].stream).index_of(field).map_err(|error| error.within("--map"))?,
                &**text,
            ));
        }
        Ok(maps)
    }

    fn open_source(&self, source: &Planned, reading: Reading, maps: &[(usize, &str)]) -> Result<Opened> {
        let registry = &self.model.registry;
        let open = |reading: Reading| match &source.supply {
            Ok(place) => {
                (registry.format(self.option_for(&self.options.format, source.input), place)?.read)(place, &reading)
            }
            Err(connection) => {
                registry.connector(connection.connector)?.source_opener()?(&connection.arguments, reading, registry)
            }
        };
        if maps.is_empty() {
            return open(reading);
        }
        let (mapping, reading) = Mapping::new(reading, maps, self.model.environment())?;
        open(reading).map(|opened| Opened { source: mapping.over(opened.source), ..opened })
    }

    fn is_paced(&self, input: usize) -> bool {
        let has_rate = |own: &&Connection| own.arguments.number("rate").is_some();
        self.sources.iter().any(|source| source.input == input && source.supply.as_ref().is_err_and(has_rate))
    }

    /// Whether its events come from a device, as they happen.
    fn is_device(&self, input: usize) -> bool {
        let is_live = |own: &&Connection| {
            self.model.registry.connector(own.connector).is_ok_and(|kind| (kind.is_live)(&own.arguments))
        };
        self.sources.iter().any(|source| source.input == input && source.supply.as_ref().is_err_and(is_live))
    }

    /// Whether it reads a pipe that is not a replay.
    fn is_live_pipe(&self, input: usize) -> bool {
        let is_pipe = |place: &Place| match place {
            Place::File(path) => path.exists() && !path.is_file() && !path.is_dir(),
            _ => !Path::new("/dev/stdin").is_file(),
        };
        let is_live = |source: &Planned| match &source.supply {
            Ok(place) => self.options.live && is_pipe(place),
            Err(connection) => connection.arguments.place().is_some_and(is_pipe),
        };
        !self.is_paced(input) && self.sources.iter().any(|source| source.input == input && is_live(source))
    }

    pub fn warnings(&self) -> Result<Vec<String>> {
        if self.options.scenario.is_some() {
            return Ok(Vec::new());
        }
        let (plan, stampings) = (&self.model.plan, self.stampings()?);
        let moves_clock = |input: usize| stampings[input] != Stamping::Untimed || self.is_paced(input);
        let is_stuck = plan.inputs_on_the_clock().contains(&true) && !(0..plan.inputs.len()).any(moves_clock);
        let warning = "no input moves the clock, so nothing expires by time; give --time FIELD";
        Ok(is_stuck.then(|| warning.into()).into_iter().collect())
    }

    fn stampings(&self) -> Result<Vec<Stamping>> {
        let (plan, time) = (&self.model.plan, self.options.time.as_deref());
        let is_read = |input: usize| self.sources.iter().any(|source| source.input == input);
        let schemas = || {
            (0..plan.inputs.len()).filter(|&input| is_read(input)).map(|input| plan.schema(plan.inputs[input].stream))
        };
        let is_arrival = time == Some("arrival") && !schemas().any(|schema| schema.position("arrival").is_some());
        if let Some(name) = time.filter(|&name| !is_arrival && !schemas().any(|schema| schema.position(name).is_some()))
        {
            return Err(Error::unknown("field", name, schemas().flat_map(|schema| schema.names())).within("--time"));
        }
        let on_the_clock = plan.inputs_on_the_clock();
        let needs_time = plan.needs_event_time && (on_the_clock.contains(&true) || plan.reads_now());
        let is_live =
            |input: usize| !plan.inputs[input].is_lookup && (self.is_device(input) || self.is_live_pipe(input));
        // Putting a live input in order of its own time would hold every alert back by the lateness.
        let follows_arrival = time.is_none()
            && self.options.lateness.is_none()
            && plan.inputs.iter().all(|input| input.timing.field.is_none())
            && (0..plan.inputs.len()).any(|input| self.is_device(input) || is_live(input) && plan.follows_any_clock());
        let stamping = |(index, input): (usize, &Input)| {
            let schema = plan.schema(input.stream);
            let stamps: Vec<usize> = (0..schema.len()).filter(|&column| schema[column].ty.is_time()).collect();

            let wants_time = needs_time && is_read(index) && !input.is_lookup && !self.is_paced(index);
            let column = time
                .and_then(|name| schema.position(name))
                .or(input.timing.field)
                .or(stamps.first().copied().filter(|_| wants_time && stamps.len() == 1));
            match column {
                _ if is_arrival => Ok(if input.is_lookup { Stamping::Untimed } else { Stamping::Arrival }),
                _ if follows_arrival => Ok(if is_live(index) { Stamping::Arrival } else { Stamping::Untimed }),
                Some(column) => Stamping::field(
                    schema,
                    column,
                    self.options.lateness.or(input.timing.lateness).unwrap_or(DEFAULT_LATENESS),
                ),
                None if wants_time && (on_the_clock[index] || time.is_none() && !on_the_clock.contains(&true)) => {
                    let count = if stamps.is_empty() { "no timestamp field" } else { "several timestamp fields" };
                    bail!(
                        "the model uses the clock, and `{}` has {count}; name its time with --time FIELD or @time(field='...'), or give --time arrival",
                        input.name
                    )
                }
                None => Ok(Stamping::Untimed),
            }
        };
        let stampings = plan.inputs.iter().enumerate().map(stamping).collect::<Result<Vec<_>>>()?;
        if self.options.lateness.is_some()
            && !stampings.iter().any(|stamping| matches!(stamping, Stamping::Field { .. }))
        {
            bail!("--lateness needs a time field; give --time FIELD");
        }
        Ok(stampings)
    }
}
