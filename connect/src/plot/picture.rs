//! A sink that gathers rows, and draws them in an SVG file.

use std::io::Write;
use std::time::{Duration, Instant};

use millrace_core::io::{Place, Sink};
use millrace_core::registry::{Arguments, SinkResult};
use millrace_core::{Batch, Result, bail};

/// While a live input runs, the file is redrawn no more often than this.
const REDRAW: Duration = Duration::from_secs(10);

pub trait Picture: Send + 'static {
    fn take(&mut self, batch: &Batch, row: usize);

    fn draw(&self) -> Result<String>;
}

pub fn check_path(arguments: &Arguments) -> Result<()> {
    match arguments.place() {
        Some(Place::File(path)) if path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("svg")) => Ok(()),
        _ => bail!("a picture is written as SVG, so `path` must end in .svg"),
    }
}

struct PictureSink<P> {
    picture: P,
    place: Place,
    /// Since when it has had rows that are not drawn.
    changed: Option<Instant>,
}

/// Draws it at once, so that a path that cannot be written is found early.
pub fn sink_for(picture: impl Picture, arguments: &Arguments) -> SinkResult {
    let mut sink = PictureSink { picture, place: crate::file::place(arguments).clone(), changed: None };
    sink.close().map(|()| Box::new(sink) as _)
}

impl<P: Picture> Sink for PictureSink<P> {
    fn write(&mut self, batches: &[Batch]) -> Result<()> {
        let batch = &batches[0];
        (0..batch.len()).filter(|&row| batch.change(row).op.adds()).for_each(|row| self.picture.take(batch, row));
        self.changed.get_or_insert_with(Instant::now);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.changed.take_if(|since| since.elapsed() >= REDRAW).map_or(Ok(()), |_| self.close())
    }

    fn close(&mut self) -> Result<()> {
        let (picture, mut out) = (self.picture.draw()?, crate::create(&self.place)?);
        Ok(out.write_all(picture.as_bytes()).and_then(|()| out.flush())?)
    }
}
