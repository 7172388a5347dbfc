use std::io::Write;

use millrace_core::io::{Sink, Writing};
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Op, Result, Type, text};
use millrace_kernels::{digits, scan};

use crate::cells::Span;
use crate::output::{Out, Speller, merged_rows, write_rows};

/// Text that is written often, padded so that it can be copied as whole vectors.
struct Fixed {
    padded: Vec<u8>,
    len: usize,
}

impl Fixed {
    const WIDE: usize = 48;

    fn new(mut text: Vec<u8>) -> Self {
        let len = text.len();
        text.resize(len.max(Self::WIDE), 0);
        Self { padded: text, len }
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        let end = out.len() + self.len;
        match <&[u8; Self::WIDE]>::try_from(&self.padded[..]) {
            Ok(wide) => out.extend_from_slice(wide),
            Err(_) => return out.extend_from_slice(&self.padded[..self.len]),
        }
        out.truncate(end);
    }
}

#[inline(always)]
fn write_quoted(Span { text, start, end }: Span, out: &mut Vec<u8>) -> bool {
    out.push(b'"');
    scan::append(text, start, end, out);
    out.push(b'"');
    true
}

/// What is the same on every line of one stream.
struct Template {
    has_time: bool,
    /// `,"_stream":"name"`
    stream: Fixed,
    /// `,"name":`
    fields: Vec<(Fixed, Type)>,
}

struct JsonSink {
    templates: Vec<Template>,
    is_snapshot: bool,
    out: Out,
}

pub fn write(out: Out, writing: &Writing) -> SinkResult {
    let quoted = |before: &str, name: &str, after: &str| {
        let mut text = before.as_bytes().to_vec();
        text::json::write_string(name, &mut text);
        [text, after.into()].concat()
    };
    let template = |(name, shape): &(String, millrace_core::plan::Shape)| Template {
        has_time: !writing.is_timeless && shape.schema.position("_time").is_none(),
        stream: Fixed::new(
            shape.schema.position("_stream").map_or_else(|| quoted(",\"_stream\":", name, ""), |_| Vec::new()),
        ),
        fields: shape
            .schema
            .iter()
            .map(|field| (Fixed::new(quoted(",", &field.name, ":")), field.ty.clone()))
            .collect(),
    };
    Ok(Box::new(JsonSink {
        templates: writing.streams.iter().map(template).collect(),
        is_snapshot: writing.is_snapshot,
        out,
    }))
}

impl Sink for JsonSink {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let (rows, templates, is_snapshot) = (merged_rows(batches), &self.templates, self.is_snapshot);
        let is_special = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
        let spellers: Vec<Vec<Speller>> = (batches.iter().zip(templates))
            .map(|(batch, template)| {
                let columns = batch.columns.iter().zip(&template.fields).filter(|_| !batch.is_empty());
                columns.map(|(column, (_, ty))| Speller::new(column, ty, batch.len(), is_special)).collect()
            })
            .collect();
        write_rows(&mut self.out, rows.len(), |part, out| {
            for &(stream, row) in &rows[part] {
                let (batch, template) = (&batches[stream], &templates[stream]);
                let start = out.len();
                if template.has_time {
                    out.extend_from_slice(b",\"_time\":");
                    digits::write_integer(batch.steps.times.get(row).div_euclid(text::MILLISECOND), out);
                }
                template.stream.write(out);
                match batch.change(row).op {
                    _ if is_snapshot => {}
                    Op::Insert => out.extend_from_slice(b",\"_op\":\"insert\""),
                    op => {
                        [",\"_op\":\"", op.name(), "\""].iter().for_each(|text| out.extend_from_slice(text.as_bytes()))
                    }
                }
                for ((column, speller), (name, ty)) in batch.columns.iter().zip(&spellers[stream]).zip(&template.fields)
                {
                    name.write(out);
                    if !speller.write(row, out, write_quoted) {
                        text::json::write(&column.value(row), ty, out);
                    }
                }
                // The first member's comma.
                out[start] = b'{';
                out.extend_from_slice(b"}\n");
            }
        })
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.out.flush()?)
    }

    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
