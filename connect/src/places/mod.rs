//! Files of places and tracks: GeoJSON, KML and KMZ, GPX and NMEA. A shape comes out as WKT.

pub mod geojson;
pub mod gpx;
pub mod kml;
pub mod nmea;

use std::collections::HashMap;
use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use millrace_core::data::ColumnBuilder;
use millrace_core::io::{BadRecord, Opened, Place, Poll, Reading, Records, Source};
use millrace_core::text::{self, excerpt};
use millrace_core::{Error, Fault, Limits, Result, Type, Value, bail};

use crate::lines::{open_file, origin};
use crate::names::plain;

/// Names, without case or separators, and the text of their values. The first of a name counts.
type Properties = Vec<(String, String)>;

/// Turns properties into rows. A field that a record lacks is null.
struct RowBuilder {
    reading: Reading,
    /// The property that each field takes.
    names: Vec<String>,
    builders: Vec<ColumnBuilder>,
    positions: Vec<i64>,
    bad: Vec<BadRecord>,
}

impl RowBuilder {
    fn new(reading: &Reading) -> Self {
        let name = |name: &str| match &*plain(name) {
            "wkt" | "geometry" => "shape".into(),
            "longitude" | "lng" | "long" | "x" => "lon".into(),
            "latitude" | "y" => "lat".into(),
            name => name.into(),
        };
        let builders = reading.schema.types().map(|ty| ColumnBuilder::new(ty, 0)).collect();
        Self {
            reading: reading.clone(),
            names: reading.schema.names().map(name).collect(),
            builders,
            positions: Vec::new(),
            bad: Vec::new(),
        }
    }

    /// Any timestamp is a point's `time`, and the one other string its track's `name`.
    fn of_track(reading: &Reading) -> Result<Self> {
        let offered = ["time", "name", "lon", "lat", "ele", "speed", "course", "hdop", "sat"];
        let mut own = Self::new(reading);
        let mut is_named = own.names.iter().any(|name| name == "name");
        for (index, (name, field)) in own.names.iter_mut().zip(reading.schema.iter()).enumerate() {
            match &field.ty {
                _ if offered.contains(&&**name) || reading.generated == Some(index) => {}
                ty if ty.is_time() => *name = "time".into(),
                Type::Text if !std::mem::replace(&mut is_named, true) => *name = "name".into(),
                _ => bail!(
                    "nothing fills the field `{0}`; this format has {1}. Give it a value with --map STREAM.{0}=EXPR",
                    field.name,
                    offered.join(", ")
                ),
            }
        }
        Ok(own)
    }

    fn reject(&mut self, position: i64, fault: Fault) {
        self.bad.push(BadRecord { position, fault, text: None });
    }

    fn push(&mut self, position: i64, properties: &Properties) -> Result<(), Fault> {
        let value =
            |(name, field): (&String, &millrace_core::Field)| match properties.iter().find(|(own, _)| own == name) {
                Some((_, text)) => text::parse(text.as_bytes(), &field.ty, &self.reading.spelling)
                    .map_err(|fault| fault.within(&field.name)),
                None => Ok(Value::Null),
            };
        let row = self.names.iter().zip(self.reading.schema.iter()).map(value).collect::<Result<Vec<_>, _>>()?;
        self.builders.iter_mut().zip(&row).for_each(|(builder, value)| builder.push(value));
        self.positions.push(position);
        Ok(())
    }

    fn take(&mut self) -> Records {
        let fresh = self.reading.schema.types().map(|ty| ColumnBuilder::new(ty, 0)).collect();
        let columns = std::mem::replace(&mut self.builders, fresh).into_iter().map(ColumnBuilder::finish).collect();
        Records {
            bad: std::mem::take(&mut self.bad),
            ..Records::new(columns, Vec::new(), std::mem::take(&mut self.positions))
        }
    }
}

/// A place in a file.
struct Feature {
    properties: Properties,
    /// The id that it has besides its properties.
    id: Option<String>,
    shape: Result<String, String>,
}

/// A feature's id is its property `id`, else its own id, else its name, else its number.
fn rows_of(features: impl Iterator<Item = Feature>, reading: &Reading) -> Records {
    let (mut rows, mut seen) = (RowBuilder::new(reading), HashMap::<String, i64>::new());
    for (position, Feature { mut properties, id, shape }) in (1..).zip(features) {
        let property = |name: &str| {
            properties.iter().find(|(own, text)| own == name && !text.is_empty()).map(|(_, text)| text.clone())
        };
        let unique = |name: String| if seen.contains_key(&name) { format!("{name} ({position})") } else { name };
        let id = property("id").or(id).or_else(|| property("name").map(unique)).unwrap_or_else(|| position.to_string());
        let broken = |problem: String| Fault::new("bad fence", problem);
        let outcome = shape.map_err(broken).and_then(|shape| {
            if let Some(first) = seen.get(&id).filter(|_| rows.names.iter().any(|name| name == "id")) {
                return Err(broken(format!("feature {first} has the same id; give each a property `id` of its own")));
            }
            let point = shape.strip_prefix("POINT(").and_then(|point| point.strip_suffix(')')?.split_once(' '));
            let place = point
                .into_iter()
                .flat_map(|(lon, lat)| [("lon".into(), lon.into()), ("lat".into(), lat.into())])
                .collect::<Properties>();
            properties.splice(..0, [("id".into(), id.clone()), ("shape".into(), shape)].into_iter().chain(place));
            properties.push(("name".into(), id.clone()));
            rows.push(position, &properties)
        });
        match outcome {
            Ok(()) => _ = seen.insert(id, position),
            Err(fault) => rows.reject(position, fault.within(excerpt(id.as_bytes()))),
        }
    }
    rows.take()
}

/// A document is read whole.
fn read_limited(reader: impl Read, limits: &Limits) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take((limits.block as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() > limits.block {
        bail!("it is over {} bytes; raise --limit block=SIZE", limits.block)
    } else {
        Ok(bytes)
    }
}

fn text_of(bytes: &[u8]) -> Result<String> {
    let mut text = String::new();
    let read =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes).read_to_string(&mut text);
    read.map(|_| text).map_err(|_| Error::new("this is not UTF-8; save the file as UTF-8"))
}

fn parse_xml(text: &str) -> Result<roxmltree::Document<'_>> {
    roxmltree::Document::parse(text.trim_start())
        .map_err(|error| Error::new(format_args!("this is not well-formed XML: {error}")))
}

fn child_text(node: roxmltree::Node, tag: &str) -> Option<String> {
    let parts = node.children().find(|child| child.has_tag_name(tag))?.children().filter(|part| part.is_text());
    Some(parts.filter_map(|part| part.text()).collect::<String>().trim().into())
}

struct Whole(Option<Records>);

impl Source for Whole {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        Ok(self.0.take().map_or(Poll::End, Poll::Records))
    }
}

/// `unit` is what a position in the document counts.
fn read_whole(
    place: &Place,
    reading: &Reading,
    unit: &'static str,
    decode: impl FnOnce(Vec<u8>) -> Result<Records>,
) -> Result<Opened> {
    let origin = origin(place, unit);
    let bytes = match open_file(place)? {
        Some((file, _)) => read_limited(file, &reading.limits),
        None => read_limited(std::io::stdin(), &reading.limits),
    };
    let records = bytes.and_then(decode).map_err(|error| error.within(&origin.name))?;
    Ok(Opened { source: Box::new(Whole(Some(records))), origin, rate: None })
}

/// What a track is called if its file does not say.
fn stem(place: &Place) -> String {
    if let Place::File(path) = place { path.file_stem().unwrap_or_default().display().to_string() } else { "-".into() }
}
