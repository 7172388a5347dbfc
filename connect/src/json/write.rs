use std::io::Write;

use millrace_core::io::{Sink, Writing};
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Result, Type, text};

use crate::output::{Out, merged_rows, write_rows};

/// What is the same on every line of one stream.
struct Template {
    has_time: bool,
    /// `,"_stream":"name"`
    stream: Vec<u8>,
    /// `,"name":`
    fields: Vec<(Vec<u8>, Type)>,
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
        stream: shape.schema.position("_stream").map_or_else(|| quoted(",\"_stream\":", name, ""), |_| Vec::new()),
        fields: shape.schema.iter().map(|field| (quoted(",", &field.name, ":"), field.ty.clone())).collect(),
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
        write_rows(&mut self.out, rows.len(), |part, out| {
            for &(stream, row) in &rows[part] {
                let (batch, template) = (&batches[stream], &templates[stream]);
                let start = out.len();
                if template.has_time {
                    out.extend_from_slice(b",\"_time\":");
                    text::write(&batch.steps.times[row].div_euclid(text::MILLISECOND).into(), &Type::Long, out);
                }
                out.extend_from_slice(&template.stream);
                if !is_snapshot {
                    [",\"_op\":\"", batch.change(row).op.name(), "\""]
                        .iter()
                        .for_each(|text| out.extend_from_slice(text.as_bytes()));
                }
                for (column, (name, ty)) in batch.columns.iter().zip(&template.fields) {
                    out.extend_from_slice(name);
                    text::json::write(&column.value(row), ty, out);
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
