//! Rows for a person at a terminal.

use std::io::Write;

use millrace_core::io::{Sink, Writing};
use millrace_core::plan::Changes;
use millrace_core::registry::SinkResult;
use millrace_core::{Batch, Result, Schema, Type, Value, text};

use crate::output::{Out, merged_rows};

/// Columns are sized to this many rows at a time.
const PAGE_ROWS: usize = 500;
const WIDEST_CELL: usize = 60;

struct Section {
    name: String,
    schema: Schema,
    has_op: bool,
    widths: Vec<usize>,
    rows: Vec<Vec<String>>,
}

struct TableSink {
    sections: Vec<Section>,
    /// The section whose heading was printed last.
    current: Option<usize>,
    out: Out,
}

/// Within a page, the rows of each stream stand together.
pub fn table(out: Out, writing: &Writing) -> SinkResult {
    let section = |(name, shape): &(String, millrace_core::plan::Shape)| Section {
        name: name.clone(),
        schema: shape.schema.clone(),
        has_op: shape.changes != Changes::InsertOnly,
        widths: Vec::new(),
        rows: Vec::new(),
    };
    Ok(Box::new(TableSink { sections: writing.streams.iter().map(section).collect(), current: None, out }))
}

/// Control characters could drive the terminal.
fn harmless(text: &str) -> String {
    let shown =
        text.chars().take(WIDEST_CELL).map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() });
    shown.chain(text.chars().nth(WIDEST_CELL).map(|_| "...".into())).collect()
}

fn cell(value: &Value, ty: &Type) -> String {
    if value.is_null() { "null".into() } else { harmless(&text::to_string(value, ty)) }
}

impl Section {
    fn line(&self, cells: &[String]) -> String {
        let is_number = self.has_op.then_some(false).into_iter().chain(self.schema.types().map(Type::is_number));
        let padded = |((cell, &width), is_number): ((&String, &usize), bool)| {
            if is_number { format!("{cell:>width$}") } else { format!("{cell:width$}") }
        };
        cells.iter().zip(&self.widths).zip(is_number).map(padded).collect::<Vec<_>>().join("  ").trim_end().into()
    }
}

impl Sink for TableSink {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        for (stream, row) in merged_rows(batches) {
            let (section, batch) = (&mut self.sections[stream], &batches[stream]);
            let cells =
                batch.columns.iter().zip(section.schema.types()).map(|(column, ty)| cell(&column.value(row), ty));
            section
                .rows
                .push(section.has_op.then(|| batch.change(row).op.name().into()).into_iter().chain(cells).collect());
            if section.rows.len() >= PAGE_ROWS {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for (index, section) in self.sections.iter_mut().enumerate().filter(|(_, section)| !section.rows.is_empty()) {
            let heading: Vec<String> =
                section.has_op.then_some("_op").into_iter().chain(section.schema.names()).map(harmless).collect();
            section.widths.resize(heading.len(), 0);
            for row in section.rows.iter().chain([&heading]) {
                section.widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
            }
            if let previous = self.current.replace(index)
                && previous != Some(index)
            {
                let (gap, rules) = (
                    if previous.is_some() { "\n" } else { "" },
                    section.widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>(),
                );
                writeln!(
                    self.out,
                    "{gap}{}\n{}\n{}",
                    harmless(&section.name),
                    section.line(&heading),
                    section.line(&rules)
                )?;
            }
            std::mem::take(&mut section.rows).iter().try_for_each(|row| writeln!(self.out, "{}", section.line(row)))?;
        }
        Ok(self.out.flush()?)
    }

    fn close(&mut self) -> Result<()> {
        self.flush()
    }
}
