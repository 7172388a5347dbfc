//! The `images` connector: each row's picture in a file of its own.

use std::collections::VecDeque;
use std::path::PathBuf;

use millrace_core::delivery::Feedback;
use millrace_core::io::{Place, Sink, Writing};
use millrace_core::registry::{Arguments, Connector, Kind, Parameter, SinkResult};
use millrace_core::{Batch, Error, Registry, Result, Schema, Type, bail, text};

use crate::codec::{self, DEFAULT_QUALITY, decode};

pub const CONNECTOR: Connector = Connector {
    prepare_sink: |plan, rows, sink, _| Layout::new(&sink.arguments, plan.schema(rows)).map(|_| rows),
    is_aside: true,
    ..Connector::sink(
        "images",
        &[
            Parameter::required("path", Kind::Path),
            Parameter::optional("image", Kind::Text),
            Parameter::optional("name", Kind::List),
            Parameter::optional("format", Kind::Choice(&["jpg", "png"])),
            Parameter::optional("keep", Kind::Count),
        ],
        sink,
    )
};

const LONGEST_PART: usize = 40;
/// In bytes, of the 255 that a file's name can have.
const LONGEST_STEM: usize = 200;

struct Layout {
    folder: PathBuf,
    image: usize,
    name: Vec<(usize, Type)>,
}

impl Layout {
    fn new(arguments: &Arguments, schema: &Schema) -> Result<Self> {
        let Some(Place::File(folder)) = arguments.place() else { bail!("`path` must be a folder") };
        let named = arguments.text("image").map(|name| schema.index_of(name)).transpose()?;
        let pictures = (0..schema.len())
            .filter(|&column| schema[column].ty == Type::Blob && named.is_none_or(|named| named == column));
        let [image] = pictures.collect::<Vec<_>>()[..] else {
            bail!("the stream must have one image, or `image` must name one")
        };
        let name = arguments
            .list("name")
            .iter()
            .map(|name| schema.index_of(name).map(|column| (column, schema[column].ty.clone())));
        Ok(Self { folder: folder.clone(), image, name: name.collect::<Result<_>>()? })
    }

    /// An event's text cannot lead out of the folder.
    fn stem(&self, batch: &Batch, row: usize) -> String {
        let part = |(column, ty): &(usize, Type)| match batch.columns[*column].value(row) {
            number if ty.is_integer() => format!("{:06}", number.word()),
            other => text::to_string(&other, ty)
                .chars()
                .take(LONGEST_PART)
                .map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' })
                .collect(),
        };
        let whole = self.name.iter().map(part).collect::<Vec<_>>().join("-");
        whole[..whole.floor_char_boundary(LONGEST_STEM)].into()
    }
}

struct Saver {
    layout: Layout,
    suffix: String,
    count: u64,
    /// The most files to keep, and those that this run has written.
    kept: Option<(usize, VecDeque<PathBuf>)>,
    feedback: Feedback,
}

fn sink(arguments: &Arguments, Writing { streams, dispatch, .. }: Writing, _: &Registry) -> SinkResult {
    let (layout, suffix) =
        (Layout::new(arguments, &streams[0].1.schema)?, arguments.text("format").unwrap_or("jpg").into());
    std::fs::create_dir_all(&layout.folder)
        .map_err(|error| Error::new(format_args!("cannot write {}: {error}", layout.folder.display())))?;
    let kept = arguments.whole("keep").filter(|&most| most > 0).map(|most| (most as usize, VecDeque::new()));
    Ok(Box::new(Saver { layout, suffix, count: 0, kept, feedback: dispatch.feedback(&streams[0].0) }))
}

impl Saver {
    /// Where no file is yet.
    fn path(&mut self, batch: &Batch, row: usize) -> PathBuf {
        self.count += 1;
        let stem = Some(self.layout.stem(batch, row))
            .filter(|stem| !stem.is_empty())
            .unwrap_or_else(|| format!("{:06}", self.count));
        let numbered = |number: u64| {
            let repeat = if number > 1 { format!(".{number}") } else { String::new() };
            self.layout.folder.join(format!("{stem}{repeat}.{}", self.suffix))
        };
        // Bisection, since a name such as a label can come a million times.
        let (mut taken, mut free) = (0, 1);
        while numbered(free).exists() {
            (taken, free) = (free, 2 * free);
        }
        while let middle = taken.midpoint(free)
            && middle > taken
        {
            *if numbered(middle).exists() { &mut taken } else { &mut free } = middle;
        }
        numbered(free)
    }
}

impl Sink for Saver {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let batch = &batches[0];
        for row in (0..batch.len()).filter(|&row| batch.change(row).op.adds()) {
            let (picture, path) = (batch.columns[self.layout.image].value(row), self.path(batch, row));
            let file = match (&*self.suffix, picture.bytes()) {
                ("jpg", [0xFF, 0xD8, ..]) | ("png", [0x89, b'P', ..]) => Ok(picture.bytes().to_vec()),
                ("png", other) => decode(other).and_then(|frame| codec::png(&frame)),
                (_, other) => decode(other).and_then(|frame| codec::jpeg(&frame, DEFAULT_QUALITY)),
            };
            let Ok(file) = file.map_err(|fault| self.feedback.reject(fault, &path.display().to_string())) else {
                continue;
            };
            std::fs::write(&path, file)
                .map_err(|error| Error::new(format_args!("cannot write {}: {error}", path.display())))?;
            self.feedback.note("pictures saved", 1);
            if let Some((most, paths)) = &mut self.kept {
                paths.push_back(path);
                paths.drain(..paths.len().saturating_sub(*most)).for_each(|oldest| _ = std::fs::remove_file(oldest));
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
