//! What all channels share: the operators before the sink, and the sink.

use std::path::PathBuf;
use std::time::Duration;

use millrace_core::delivery::{Courier, Feedback, Parcel, Transport};
use millrace_core::io::{Sink, Writing};
use millrace_core::ops::{Keep, Number};
use millrace_core::plan::{Changes, Connection};
use millrace_core::registry::{Arguments, Connector, Parameter, Registry, SinkResult};
use millrace_core::text::Piece;
use millrace_core::{Batch, Error, Expr, Plan, Result, Schema, Stream, Type, bail};

use crate::alert::{Alert, Extra, Words};
use crate::hold::{self, Hold, Rule};

const DEFAULT_PER_HOUR: i64 = 60;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// In `by`, it names no field: the recipients are always part of the key.
const RECIPIENTS: &str = "_to";

/// A channel's own parameters, and then those of every channel.
macro_rules! parameters {
    ($($presence:ident $name:literal: $kind:expr),* $(,)?) => {{
        use millrace_core::registry::{Kind::*, Parameter};
        &[
            $(Parameter::$presence($name, $kind),)*
            Parameter::optional("subject", Template),
            Parameter::optional("body", Template),
            Parameter::optional("throttle", Duration),
            Parameter::optional("by", List),
            Parameter::optional("held", Choice(&["newest", "count"])),
            Parameter::optional("digest", Duration),
            Parameter::optional("max_per_hour", Count),
            Parameter::optional("timeout", Duration),
            Parameter::optional("ca_file", Text),
            Parameter::optional("test", Bool),
        ]
    }};
}
pub(crate) use parameters;

/// One way to reach people.
pub trait Channel: Send + Sized + 'static {
    type Transport: Transport;
    /// Of the files that a rehearsal writes.
    const SUFFIX: &str;

    /// The array of recipients and the sender, over the model's fields.
    fn addresses(arguments: &Arguments, schema: &Schema) -> Result<[Expr; 2]>;

    /// Checks all that needs no file and no secret.
    fn new(arguments: &Arguments, words: &Words) -> Result<Self>;

    /// `None` if no server is set.
    fn transport(&self, arguments: &Arguments) -> Result<Option<Self::Transport>>;

    /// One for each parcel.
    fn compose(&self, alert: &Alert, feedback: &Feedback) -> Result<Vec<Vec<u8>>>;

    /// What a rehearsal writes for a parcel.
    fn rehearsed(&self, parcel: Vec<u8>, _feedback: &Feedback) -> Result<Vec<u8>> {
        Ok(parcel)
    }
}

pub const fn connector<C: Channel>(name: &'static str, parameters: &'static [Parameter]) -> Connector {
    Connector {
        prepare_sink: prepare::<C>,
        is_aside: true,
        ..Connector::sink(name, parameters, |arguments, writing, _| open::<C>(arguments, writing))
    }
}

pub fn timeout(arguments: &Arguments) -> Duration {
    arguments.whole("timeout").map_or(DEFAULT_TIMEOUT, |micros| Duration::from_micros(micros as u64))
}

/// The fields that tell one kind of alert from another: those in `by`, or else the text and integers that the subject shows.
fn throttle_key(arguments: &Arguments, schema: &Schema) -> Result<Vec<usize>> {
    if let names @ [_, ..] = arguments.list("by") {
        return names.iter().filter(|name| *name != RECIPIENTS).map(|name| schema.index_of(name)).collect();
    }
    // A throttle that told `raised` from `cleared` could send them out of order.
    let is_key = |&column: &usize| {
        (schema[column].ty == Type::Text || schema[column].ty.is_integer())
            && schema[column].name != crate::alarm::STATE_FIELD
    };
    let Some(templates) =
        ["subject", "body", "json"].map(|name| arguments.templates(name)).into_iter().find(|all| !all.is_empty())
    else {
        return Ok(crate::alert::naming_field(schema).into_iter().collect());
    };
    let column = |piece: &Piece| if let Piece::Field(name, _) = piece { schema.position(name) } else { None };
    Ok(templates.iter().flat_map(|template| &template.0).filter_map(column).filter(is_key).collect())
}

fn rules(arguments: &Arguments) -> Result<(Option<Rule>, Rule)> {
    let [throttle, digest] = ["throttle", "digest"].map(|name| arguments.whole(name).filter(|&period| period > 0));
    if arguments.whole("throttle").is_none() && (!arguments.list("by").is_empty() || arguments.text("held").is_some()) {
        bail!("`by` and `held` belong to a `throttle`");
    } else if arguments.whole("timeout") == Some(0) {
        bail!("`timeout` must be above zero");
    }
    let sends_newest = arguments.text("held") != Some("count");
    let last = match (digest, arguments.whole("max_per_hour")) {
        (Some(_), Some(_)) => bail!("a `digest` sets the rate itself, and takes no `max_per_hour`"),
        (Some(period), None) => Rule::Digest { period },
        (None, Some(0)) => Rule::Cap { rows: i64::MAX },
        // A program reads these, and there is no way to put a digest in its shape.
        (None, None) if !arguments.templates("json").is_empty() => Rule::Cap { rows: i64::MAX },
        (None, rows) => Rule::Cap { rows: rows.unwrap_or(DEFAULT_PER_HOUR) },
    };
    Ok((throttle.map(|period| Rule::Throttle { period, sends_newest }), last))
}

/// Addresses are checked first, so that a bad one is rejected with its event's place and uses up no allowance.
fn prepare<C: Channel>(
    plan: &mut Plan,
    rows: Stream,
    Connection { name, arguments, .. }: &Connection,
    registry: &Registry,
) -> Result<Stream> {
    let rows =
        if plan.shape(rows).changes == Changes::InsertOnly { rows } else { plan.add(Keep::arrivals(), &[rows])? };
    let (schema, (throttle, last)) = (plan.schema(rows).clone(), rules(arguments)?);
    let addresses = C::addresses(arguments, &schema)?;
    let varying: Vec<Expr> = addresses.iter().filter(|address| address.as_literal().is_none()).cloned().collect();
    let (mut stream, mut columns) = plan.columns_for(rows, &varying)?;
    let (width, recipients) =
        (plan.schema(stream).len(), columns.first().copied().filter(|_| addresses[0].as_literal().is_none()));
    if let Some(rule) = throttle {
        let key = recipients.into_iter().chain(throttle_key(arguments, &schema)?).collect();
        stream = plan.add(Hold { rule, key, width }, &[stream])?;
    }
    stream = plan.add(Hold { rule: last, key: recipients.into_iter().collect(), width }, &[stream])?;
    stream = plan.add(Number { name: "_number".into(), first: 1, ..Number::default() }, &[stream])?;

    let mut all = plan.fields(stream);
    let [to, from] = addresses
        .map(|address| if address.as_literal().is_some() { address } else { all[columns.remove(0)].1.clone() });
    let number = all[width + hold::FIELDS.len()].clone();
    // The cells too, since files with no time give the same steps and mail programs drop a repeated id.
    let distinguishing =
        all[..schema.len()].iter().map(|(_, expr)| expr.clone()).chain([number.1.clone(), name.as_str().into()]);
    let id = Expr::guid(plan.outputs.len() as u64, distinguishing.collect())?;
    // Only now is a camera's frame worth encoding.
    for (_, picture) in all[..schema.len()].iter_mut().filter(|(_, expr)| expr.ty == Type::Blob) {
        *picture = registry.call("portable", vec![picture.clone()]).unwrap_or_else(|_| picture.clone());
    }
    let extras = [(RECIPIENTS.into(), to), ("_from".into(), from), number, ("_id".into(), id)];
    let stream = plan.project(stream, [&all[..schema.len()], &all[width..][..hold::FIELDS.len()], &extras].concat())?;
    C::new(arguments, &Words::new(name, arguments, plan.schema(stream))?).map(|_| stream)
}

enum Outlet {
    Network(Courier),
    /// The start of each file's path, and what the summary says.
    Files(PathBuf, String),
}

struct Notifier<C> {
    channel: C,
    words: Words,
    outlet: Outlet,
    feedback: Feedback,
}

fn open<C: Channel>(arguments: &Arguments, Writing { streams, dispatch, .. }: Writing) -> SinkResult {
    let (name, shape) = &streams[0];
    let words = Words::new(name, arguments, &shape.schema)?;
    let channel = C::new(arguments, &words)?;
    let rehearsal = arguments.is_true("test").then_some("the channel is set to `test`").or(dispatch.rehearsal);
    let transport =
        if rehearsal.is_none() { channel.transport(arguments).map_err(|error| error.within(name))? } else { None };
    let outlet = match transport {
        Some(transport) => Outlet::Network(dispatch.courier(name, transport)?),
        None => {
            let stem: String = name.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
            let (folder, reason) = (dispatch.folder.display(), rehearsal.unwrap_or("no server is set"));
            Outlet::Files(
                dispatch.folder.join(stem),
                format!("alerts were written to {folder} and not sent, because {reason}"),
            )
        }
    };
    Ok(Box::new(Notifier { channel, words, outlet, feedback: dispatch.feedback(name) }))
}

impl<C: Channel> Notifier<C> {
    fn write_file(&self, start: &std::path::Path, alert: &Alert, part: usize, bytes: &[u8]) -> Result<()> {
        let (number, id) = (alert.extra(Extra::Number).word(), alert.extra(Extra::Id));
        let part = if part == 0 { String::new() } else { format!("-{}", part + 1) };
        let mut path = start.to_owned();
        path.as_mut_os_string().push(format!("-{number:05}-{}{part}.{}", &id.text()[..8], C::SUFFIX));
        std::fs::create_dir_all(start.parent().unwrap_or(start))
            .and_then(|()| std::fs::write(&path, bytes))
            .map_err(|error| Error::new(format_args!("cannot write {}: {error}", path.display())))
    }
}

impl<C: Channel> Sink for Notifier<C> {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        for alert in self.words.alerts(&batches[0]) {
            let parcels = self.channel.compose(&alert, &self.feedback).and_then(|parcels| match self.outlet {
                Outlet::Network(_) => Ok(parcels),
                Outlet::Files(..) => {
                    parcels.into_iter().map(|parcel| self.channel.rehearsed(parcel, &self.feedback)).collect()
                }
            });
            let parcels = parcels.unwrap_or_else(|error| {
                self.feedback.reject(millrace_core::Fault::new("bad message", error), &alert.summary());
                Vec::new()
            });
            for (part, bytes) in parcels.into_iter().enumerate() {
                match &self.outlet {
                    Outlet::Network(courier) => courier.post(Parcel { summary: alert.summary(), bytes }),
                    Outlet::Files(start, remark) => {
                        self.write_file(start, &alert, part, &bytes)?;
                        self.feedback.note("messages written to files", 1);
                        self.feedback.remark(remark.clone());
                    }
                }
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
