//! Sources of sampled signals: WAV files, sound cards and a simulator. They fill a stream's fields in the same way.

pub mod capture;
mod pcm;
pub mod simulator;
pub mod wav;

use millrace_core::data::array;
use millrace_core::io::{Reading, Records};
use millrace_core::text::SECOND;
use millrace_core::{Column, Field, Result, Schema, Type, Value, bail};

use crate::names::plain;

const MAX_CHANNELS: usize = 1024;

/// Samples of every channel, for one span of time.
#[derive(Default)]
struct Block {
    /// A list for each channel, as are `speeds`, if there are any.
    samples: Vec<Vec<f64>>,
    speeds: Vec<Vec<f64>>,
    /// The time of sample 0, and the number of the block's first.
    epoch: i64,
    first: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Samples,
    Channel,
    Rate,
    Time,
    Speed,
    Generated,
}

/// Turns blocks into rows.
struct Spreader {
    schema: Schema,
    roles: Vec<Role>,
    is_array: bool,
    channels: Vec<String>,
    rate: u32,
    rows: i64,
}

/// A field has a role by its name, or else by being the only one whose type fits a role that is left.
fn roles(reading: &Reading, has_speed: bool) -> Result<Vec<Role>> {
    let is_signal = |ty: &Type| *ty.element().unwrap_or(ty) == Type::Double;
    let is_label = |ty: &Type| *ty == Type::Text || ty.is_integer();
    let by_name = |(index, Field { name, ty }): (usize, &Field)| match &*plain(name) {
        _ if reading.generated == Some(index) => Some(Role::Generated),
        "sample" | "samples" if is_signal(ty) => Some(Role::Samples),
        "channel" if is_label(ty) || *ty == Type::Double => Some(Role::Channel),
        "rate" if ty.is_integer() || *ty == Type::Double => Some(Role::Rate),
        "rpm" | "speed" if *ty == Type::Double => Some(Role::Speed),
        _ if *ty == Type::Timestamp => Some(Role::Time),
        _ => None,
    };
    let mut roles: Vec<Option<Role>> = reading.schema.iter().enumerate().map(by_name).collect();
    for (role, fits) in [(Role::Samples, &is_signal as &dyn Fn(&Type) -> bool), (Role::Channel, &is_label)] {
        let fitting: Vec<usize> =
            (0..roles.len()).filter(|&field| roles[field].is_none() && fits(&reading.schema[field].ty)).collect();
        if let ([only], false) = (&fitting[..], roles.contains(&Some(role))) {
            roles[*only] = Some(role);
        }
    }
    let checked = |(role, name): (Option<Role>, &str)| match role {
        Some(role) if has_speed || role != Role::Speed => Ok(role),
        _ => bail!(
            "nothing fills the field `{name}`; a recording has `sample` or `samples`, `channel`, `rate` and a timestamp. Give it a value with --map STREAM.{name}=EXPR"
        ),
    };
    roles.into_iter().zip(reading.schema.names()).map(checked).collect()
}

impl Spreader {
    fn new(reading: &Reading, channels: Vec<String>, rate: u32, has_speed: bool) -> Result<Self> {
        let (schema, roles) = (reading.schema.clone(), roles(reading, has_speed)?);
        let signals: Vec<&Type> =
            schema.types().zip(&roles).filter(|(_, role)| **role == Role::Samples).map(|(ty, _)| ty).collect();
        let [signal] = signals[..] else {
            bail!("the stream needs one field of type double or double[] for the samples")
        };
        if !(1..=MAX_CHANNELS).contains(&channels.len()) || rate == 0 {
            bail!("there must be 1 to {MAX_CHANNELS} channels, and a rate above zero");
        }
        if channels.len() > 1 && !roles.contains(&Role::Channel) {
            bail!(
                "there are {} channels, so the stream needs a string or integer field, `channel`, to tell them apart",
                channels.len()
            );
        }
        if let Some(assumed) = reading.sample_rate.filter(|&assumed| assumed != f64::from(rate)) {
            bail!(
                "this has {rate} samples a second, but the model takes it for {assumed}; change the model's rate to {rate}, or leave it out and give the stream a field `rate`"
            );
        }
        let is_numbered = |name: &String| name.parse::<i32>().is_ok();
        if schema
            .types()
            .zip(&roles)
            .any(|(ty, role)| *role == Role::Channel && *ty != Type::Text && !channels.iter().all(is_numbered))
        {
            bail!("the channels have names, so their field must be a string");
        }
        Ok(Self { is_array: !signal.is_word(), schema, roles, channels, rate, rows: 0 })
    }

    /// Samples of each channel in a block that fits the cache. It is the length of an array too.
    fn block_len(&self) -> usize {
        if self.is_array { ((1 << 17) / self.channels.len()).min(2048) } else { 4096 / self.channels.len() }
    }

    fn records(&mut self, block: &Block) -> Records {
        let (width, len) = (self.channels.len(), block.samples.first().map_or(0, Vec::len));
        // Each row's channel, and the place of its first sample.
        let places = (0..if self.is_array { len.min(1) } else { len })
            .flat_map(|at| (0..width).map(move |channel| (channel, at)));
        let rows = places.clone().count();
        let time = |at: usize| {
            block.epoch + ((block.first + at as u64) as f64 * SECOND as f64 / f64::from(self.rate)).round() as i64
        };
        let number = |value: f64, ty: &Type| if ty.is_integer() { Value::Word(value as i64) } else { value.into() };
        let column = |(ty, role): (&Type, &Role)| match role {
            Role::Generated => Column::Null,
            Role::Samples if self.is_array => {
                array::column_of_words(block.samples.iter().take(rows).map(|samples| bytemuck::cast_slice(samples)))
            }
            Role::Samples => {
                Column::from_doubles(places.clone().map(|(channel, at)| block.samples[channel][at]).collect())
            }
            Role::Speed => {
                let middle = if self.is_array { len / 2 } else { 0 };
                Column::from_doubles(places.clone().map(|(channel, at)| block.speeds[channel][at + middle]).collect())
            }
            Role::Time => Column::from_words(places.clone().map(|(_, at)| time(at)).collect()),
            Role::Rate => Column::repeated(&number(self.rate.into(), ty), rows),
            Role::Channel => {
                let label = |name: &'_ String| {
                    if *ty == Type::Text { name.clone().into() } else { number(name.parse().unwrap_or_default(), ty) }
                };
                let channels: Vec<u32> = places.clone().map(|(channel, _)| channel as u32).collect();
                Column::from_values(ty, self.channels.iter().map(label)).take(&channels)
            }
        };
        let columns = self.schema.types().zip(&self.roles).map(column).collect();
        self.rows += rows as i64;
        Records::new(columns, Vec::new(), self.rows - rows as i64 + 1..=self.rows)
    }
}

fn numbered_channels(count: usize) -> Vec<String> {
    (0..count.min(MAX_CHANNELS + 1)).map(|channel| channel.to_string()).collect()
}
