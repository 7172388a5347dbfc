//! From JSON objects to columns. Numbers are read from their text, so large integers stay exact.

use std::borrow::Cow;
use std::collections::HashMap;

use millrace_core::data::{ColumnBuilder, array};
use millrace_core::io::{Reading, Records};
use millrace_core::text::{self, Spelling, excerpt};
use millrace_core::{Change, Fault, Type, Value};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::names::{OP, parse_op, plain};

/// Names with the text of their values.
pub type Members<'a> = Vec<(Cow<'a, str>, &'a str)>;

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Collector<'a, 'b>(&'b mut Members<'a>);

impl<'a> Visitor<'a> for Collector<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((Text(name), value)) = map.next_entry::<Text, &RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(())
    }
}

fn malformed(error: serde_json::Error) -> Fault {
    Fault::new("malformed", error.to_string().chars().take(200).collect::<String>().replace("line 1 ", ""))
}

/// Of valid JSON.
fn depth(json: &str) -> usize {
    let (mut deepest, mut depth, mut is_quoted, mut bytes) = (0, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_quoted = !is_quoted,
            b'[' | b'{' if !is_quoted => depth += 1,
            b']' | b'}' if !is_quoted => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// Replaces `found` with the members of the object on `line`.
pub fn members<'a>(line: &'a [u8], nesting: usize, found: &mut Members<'a>) -> Result<(), Fault> {
    found.clear();
    let line = simdutf8::basic::from_utf8(line).map_err(|_| Fault::new("not UTF-8", excerpt(line)))?;
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.deserialize_map(Collector(found)).and_then(|()| parser.end()).map_err(malformed)?;
    if found.iter().any(|(_, value)| value.starts_with(['[', '{']) && depth(value) >= nesting) {
        return Err(Fault::new(
            "too deep",
            format_args!("the JSON is nested over {nesting} deep; raise --limit nesting=N"),
        ));
    }
    Ok(())
}

/// A string, an object or an array for a text field is taken as it is written.
#[inline]
pub fn value<'a>(json: &'a str, ty: &Type, spelling: &Spelling) -> Result<Value<'a>, Fault> {
    let bytes = json.as_bytes();
    match (bytes, ty) {
        (b"null", _) => Ok(Value::Null),
        (_, Type::Long) if let Some(word) = text::parse_integer(bytes) => Ok(word.into()),
        (_, Type::Int) if let Some(word) = text::parse_integer(bytes).filter(|&word| i32::try_from(word).is_ok()) => {
            Ok(word.into())
        }
        (_, Type::Double) if let Some(double) = text::parse_double(bytes) => Ok(double.into()),
        ([b'"', inner @ .., _], Type::Text) if !inner.contains(&b'\\') => Ok(inner.into()),
        ([b'"', ..], _) => {
            let Text(unescaped) = serde_json::from_str(json).map_err(malformed)?;
            text::parse(unescaped.as_bytes(), ty, spelling).map(Value::into_owned)
        }
        ([b'[', ..], Type::Array(element)) => {
            let items = serde_json::from_str::<Vec<&RawValue>>(json).map_err(malformed)?;
            Ok(array::encode(
                element,
                items.into_iter().map(|item| value(item.get(), element, spelling)).collect::<Result<Vec<_>, _>>()?,
            ))
        }
        _ => text::parse(bytes, ty, spelling),
    }
}

/// Finds fields by name.
pub struct Fields {
    pub reading: Reading,
    exact: HashMap<String, usize>,
    alike: HashMap<String, usize>,
}

impl Fields {
    pub fn new(reading: &Reading) -> Self {
        let named = |name_of: fn(&str) -> String| reading.schema.names().map(name_of).zip(0..).collect();
        Self { reading: reading.clone(), exact: named(str::to_owned), alike: named(plain) }
    }

    /// A record with only other members would pass for a row of nulls.
    pub fn check_any_found(&self, found: &Members) -> Result<(), Fault> {
        let Reading { schema, generated, .. } = &self.reading;
        let is_known = |(name, _): &(Cow<str>, &str)| {
            schema.first().is_some_and(|first| first.name == *name) || self.find(name).is_some()
        };
        if found.is_empty() || schema.len() == usize::from(generated.is_some()) || found.iter().any(is_known) {
            return Ok(());
        }
        Err(Fault::new("bad value", format_args!("no member is among the fields {schema}")))
    }

    /// The field, and whether that is exactly its name.
    pub fn find(&self, name: &str) -> Option<(usize, bool)> {
        let alike = || self.alike.get(&plain(name)).filter(|_| !["_time", "_stream", OP].contains(&name));
        self.exact.get(name).map(|&field| (field, true)).or_else(|| alike().map(|&field| (field, false)))
    }
}

pub struct Decoder<'a> {
    fields: &'a Fields,
    /// The last record's names, and what was found for each, since the next record nearly always has the same.
    last_names: Vec<(String, Option<(usize, bool)>)>,
    row: Vec<Value<'a>>,
    builders: Vec<ColumnBuilder>,
    changes: Vec<Change>,
    positions: Vec<i64>,
}

impl<'a> Decoder<'a> {
    pub fn new(fields: &'a Fields) -> Self {
        let builders = fields.reading.schema.types().map(|ty| ColumnBuilder::new(ty, 0)).collect();
        Self { fields, last_names: Vec::new(), row: Vec::new(), builders, changes: Vec::new(), positions: Vec::new() }
    }

    /// Adds a row, unless it has a bad value.
    pub fn push(&mut self, found: &Members<'a>, position: i64) -> Result<(), Fault> {
        let (Reading { schema, spelling, generated, .. }, mut change) = (&self.fields.reading, Change::default());
        self.row.clear();
        self.row.resize(schema.len(), Value::Null);
        for (index, (name, json)) in found.iter().enumerate() {
            if self.last_names.get(index).is_none_or(|(last, _)| last != name) {
                self.last_names.truncate(index);
                self.last_names.push((name.to_string(), self.fields.find(name)));
            }
            match self.last_names[index].1 {
                Some((field, is_exact)) if *generated != Some(field) && (is_exact || self.row[field].is_null()) => {
                    self.row[field] =
                        value(json, &schema[field].ty, spelling).map_err(|fault| fault.within(&schema[field].name))?;
                }
                None if name == OP => change = parse_op(value(json, &Type::Text, spelling)?.bytes())?,
                _ => {}
            }
        }
        self.builders.iter_mut().zip(&self.row).for_each(|(builder, value)| builder.push(value));
        self.changes.push(change);
        self.positions.push(position);
        Ok(())
    }

    pub fn finish(self) -> Records {
        Records::new(self.builders.into_iter().map(ColumnBuilder::finish).collect(), self.changes, self.positions)
    }
}
