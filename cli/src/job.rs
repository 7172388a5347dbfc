//! One run of a model, from its sources to its files.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use millrace_core::io::Place;
use millrace_core::runtime::{Reject, Rounds};
use millrace_core::{Engine, Error, Limits, Plan, Result, delivery};

use crate::inputs::Inputs;
use crate::outputs::{Outputs, check_apart};
use crate::report::RejectLog;
use crate::{Model, Report, RunOptions};

const DEFAULT_DRAIN: Duration = Duration::from_secs(60);
/// A shorter wait for notifications needs no word.
const QUIET_DRAIN: Duration = Duration::from_secs(2);

/// Watches a run. `()` does nothing.
pub trait Observer {
    fn rejected(&mut self, _reject: &Reject) {}

    fn warned(&mut self, _warning: &str) {}

    /// Called between rounds. Once it gives false, no more is read.
    fn goes_on(&mut self, _report: &Report, _input: &dyn Rounds) -> bool {
        true
    }
}

impl Observer for () {}

/// A run whose inputs are open, and which has written nothing.
pub struct Job<'a> {
    model: &'a Model,
    plan: Plan,
    limits: Limits,
    rounds: Box<dyn Rounds>,
    outputs: Outputs,
    rejects: Option<Place>,
    stats: Option<Place>,
    drain: Duration,
    /// What may be wrong in how the inputs fit the model.
    pub warnings: Vec<String>,
}

/// Half of what the machine, or its control group, has.
fn default_memory() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return usize::MAX };
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    let total = Some(system.total_memory()).filter(|&total| total > 0);
    // The system's own limits are those of the root group, and not of a service's.
    let limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        let (own, nothing) = (sysinfo::ProcessesToUpdate::Some(&[pid]), sysinfo::ProcessRefreshKind::nothing());
        system.refresh_processes_specifics(own, false, nothing);
        system.process(pid)?.cgroup_limits()
    });
    let allowed = total.map(|total| limits.map_or(total, |limits| limits.total_memory.min(total)));
    allowed.map_or(usize::MAX, |bytes| usize::try_from(bytes / 2).unwrap_or(usize::MAX / 2))
}

impl<'a> Job<'a> {
    /// An error here is in the options, or in how they fit the model.
    pub fn prepare(model: &'a Model, options: &RunOptions) -> Result<Self> {
        Self::open(model, options).map_err(|error| model.tokens.redact_error(error))
    }

    fn open(model: &'a Model, options: &RunOptions) -> Result<Self> {
        let (mut plan, inputs) = (model.plan.clone(), Inputs::new(model, options)?);
        let outputs = Outputs::new(&mut plan, model, options, &inputs)?;
        let [rejects, stats] =
            [&options.rejects, &options.stats].map(|path| path.as_ref().map(|path| Place::new(path, Path::new(""))));
        let read = inputs
            .places()
            .into_iter()
            .map(|place| ("an input", place))
            .chain([("the model", Place::File(model.path.clone()))]);
        check_apart(
            &read.collect::<Vec<_>>(),
            &outputs.places(&plan).chain(&rejects).chain(&stats).cloned().collect::<Vec<_>>(),
        )?;
        let limits = Limits { memory: options.memory.unwrap_or_else(default_memory), ..model.limits };
        let rounds = inputs.open(&plan, &outputs.observed(&plan), limits)?;
        let drain = options.drain.map_or(DEFAULT_DRAIN, |micros| Duration::from_micros(micros as u64));
        Ok(Self { model, plan, limits, rounds, outputs, rejects, stats, drain, warnings: inputs.warnings()? })
    }

    pub(crate) fn redirect_results(&mut self, path: &Path) {
        self.outputs.redirect(path);
    }

    /// Whether rows will be printed on standard output, or traced on standard error.
    pub fn prints_to(&self, place: &Place) -> bool {
        self.outputs.places(&self.plan).any(|other| other == place)
    }

    /// Runs on rayon's current pool. Every file is closed validly, even after an error.
    pub fn run(mut self, observer: &mut dyn Observer) -> Result<Report> {
        let outcome = self.run_to_end(observer);
        self.outputs.dispatch.give_up();
        outcome.map_err(|error| self.model.tokens.redact_error(error))
    }

    fn run_to_end(&mut self, observer: &mut dyn Observer) -> Result<Report> {
        let (started, registry) = (Instant::now(), &self.model.registry);
        let (outputs, snapshots) = self.outputs.create(&self.plan, registry)?;
        let mut log = self.rejects.as_ref().map(|place| RejectLog::create(place, registry)).transpose()?;
        let stats = self.stats.as_ref().map(millrace_connect::create).transpose()?;
        let mut engine = Engine::new(&self.plan, outputs, &self.outputs.inspected(), self.limits)?;

        let pictures = self.outputs.pictures.iter().map(|path| self.model.tokens.redact(&path.display().to_string()));
        let mut report = Report { pictures: pictures.collect(), ..Report::default() };
        let outcome = self.run_rounds(&mut engine, &mut report, &mut log, observer).inspect_err(|_| engine.salvage());
        let [files, snapshots] = [engine.close(), self.outputs.write_snapshots(snapshots, &mut engine, &self.plan)];
        report.seconds = started.elapsed().as_secs_f64();
        let closed =
            [files, snapshots, self.drain(&mut report, &mut log, observer), log.map_or(Ok(()), |mut log| log.close())];
        report.events_out = self.outputs.count.load(std::sync::atomic::Ordering::Relaxed);
        (report.operators, report.worst_lateness) = (engine.stats(), self.rounds.worst_lateness());
        for operator in &mut report.operators {
            operator.name = self.model.tokens.redact(&operator.name);
            report.notes.absorb(&mut operator.notes.clone());
        }
        let written =
            stats.map_or(Ok(()), |mut out| writeln!(out, "{:#}", report.to_json()).and_then(|()| out.flush()));
        // A closed pipe must not hide a file that could not be written, or an alert that did not go.
        let errors = [outcome].into_iter().chain(closed).chain([written.map_err(Error::from)]).filter_map(Result::err);
        let is_quiet = !report.reasons.contains_key(delivery::NOT_SENT);
        errors
            .filter(|error| is_quiet || *error != Error::OutputClosed)
            .min_by_key(|error| *error == Error::OutputClosed)
            .map_or(Ok(report), Err)
    }

    fn run_rounds(
        &mut self,
        engine: &mut Engine,
        report: &mut Report,
        log: &mut Option<RejectLog>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        loop {
            if !observer.goes_on(report, &*self.rounds) {
                self.rounds.stop();
            }
            let mut round = self.rounds.next_round()?;
            let is_last = round.is_none();
            round.iter_mut().for_each(|round| report.notes.absorb(&mut round.notes));
            report.events_in +=
                round.iter().flat_map(|round| &round.arrivals).map(|arrival| arrival.batch.len() as u64).sum::<u64>();
            let rejects = match round {
                Some(round) => engine.run(round)?,
                None if self.rounds.releases_at_end() => engine.finish()?,
                None => Vec::new(),
            };
            self.tell(rejects, report, log, observer)?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Waits for the notifications that are still queued, and rejects those that do not go.
    fn drain(&self, report: &mut Report, log: &mut Option<RejectLog>, observer: &mut dyn Observer) -> Result<()> {
        let (started, dispatch, mut has_spoken) = (Instant::now(), &self.outputs.dispatch, false);
        // The signal that ended the input does not end the wait as well.
        let was_stopped = !observer.goes_on(report, &*self.rounds);
        while let waiting @ 1.. = dispatch.hurry()
            && started.elapsed() < self.drain
            && (was_stopped || observer.goes_on(report, &*self.rounds))
        {
            if started.elapsed() > QUIET_DRAIN && !std::mem::replace(&mut has_spoken, true) {
                observer.warned(&format!(
                    "waiting up to {:?} (--drain) for messages that have not gone: {waiting}{}",
                    self.drain,
                    if was_stopped { "; another signal would lose them" } else { "" }
                ));
            }
            self.tell(Vec::new(), report, log, observer)?;
            std::thread::sleep(Duration::from_millis(5));
        }
        dispatch.give_up();
        self.tell(Vec::new(), report, log, observer)
    }

    /// Counts, shows and logs the engine's `rejects`, and the sinks' news.
    fn tell(
        &self,
        mut rejects: Vec<Reject>,
        report: &mut Report,
        log: &mut Option<RejectLog>,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let (mut news, tokens) = (self.outputs.dispatch.take_news(), &self.model.tokens);
        report.notes.absorb(&mut news.notes);
        report.remarks.extend(news.remarks.iter().map(|remark| tokens.redact(remark)));
        news.warnings.iter().for_each(|warning| observer.warned(&tokens.redact(warning)));
        rejects.append(&mut news.rejects);
        for reject in &mut rejects {
            report.rejected += 1;
            *report.reasons.entry(reject.fault.reason).or_default() += 1;
            self.redact(reject);
            observer.rejected(reject);
        }
        log.iter_mut().filter(|_| !rejects.is_empty()).try_for_each(|log| log.write(&rejects))
    }

    fn redact(&self, reject: &mut Reject) {
        let tokens = &self.model.tokens;
        if !tokens.secret.is_empty() {
            reject.fault.detail = tokens.redact(&reject.fault.detail);
            reject
                .record
                .iter_mut()
                .filter(|_| reject.stage.is_some())
                .for_each(|message| *message = tokens.redact(message));
            reject.position.iter_mut().for_each(|(origin, _)| origin.name = tokens.redact(&origin.name).into());
        }
    }
}
