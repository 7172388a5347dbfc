//! A text file or standard input, in blocks of whole lines.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;
use millrace_core::io::{BadRecord, Origin, Place};
use millrace_core::{Error, Fault, Result, bail};

/// The columns of a block this long fit the cache. It is no multiple of a page, since some CPUs copy five times as
/// slowly between addresses that are a few bytes apart within their pages.
const BLOCK: usize = 250_000;
const PATIENCE: Duration = Duration::from_millis(50);

pub fn origin(place: &Place, unit: &'static str) -> Origin {
    Origin {
        name: if let Place::File(path) = place { path.display().to_string().into() } else { "standard input".into() },
        unit,
    }
}

/// The file, and its length if it is a plain one. `None` for standard input.
pub fn open_file(place: &Place) -> Result<Option<(File, Option<u64>)>> {
    let Place::File(path) = place else { return Ok(None) };
    let open = || {
        let mut options = File::options();
        // A serial port would else become a service's terminal, and kill it when it is unplugged.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NOCTTY);
        let file = options.read(true).open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            Err(ErrorKind::IsADirectory.into())
        } else {
            Ok((file, metadata.is_file().then_some(metadata.len())))
        }
    };
    open()
        .map(Some)
        .map_err(|error: std::io::Error| Error::new(format_args!("cannot read {}: {error}", path.display())))
}

/// The start of a record, for a reject.
pub fn record_text(bytes: &[u8]) -> Option<String> {
    const KEPT: usize = 64 * 1024;
    Some(String::from_utf8_lossy(bytes[..bytes.len().min(KEPT)].trim_ascii_end()).into_owned())
}

enum Supply {
    File(Box<dyn Read + Send>),
    /// From a thread, because a read of a pipe can wait for ever.
    Pipe(Receiver<std::io::Result<Vec<u8>>>),
}

/// Waits at the end of a file for it to grow.
struct Following(File);

impl Read for Following {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            match self.0.read(buffer)? {
                0 => std::thread::sleep(PATIENCE),
                count => return Ok(count),
            }
        }
    }
}

/// Fills `buffer` unless the file ends. `read_to_end` would take many short reads to do so.
fn read_fully(file: &mut dyn Read, buffer: &mut [u8]) -> std::io::Result<usize> {
    let mut count = 0;
    while count < buffer.len() {
        match file.read(&mut buffer[count..]) {
            Ok(0) => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            outcome => count += outcome?,
        }
    }
    Ok(count)
}

fn from_thread(mut reader: Box<dyn Read + Send>) -> Supply {
    let (sender, receiver) = sync_channel(4);
    std::thread::spawn(move || {
        let mut buffer = vec![0; BLOCK];
        loop {
            let block = match reader.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                outcome => outcome.map(|count| buffer[..count].to_vec()),
            };
            if sender.send(block).is_err() {
                return;
            }
        }
    });
    Supply::Pipe(receiver)
}

#[derive(PartialEq, Eq)]
pub enum Filled {
    Lines,
    Pending,
    End,
}

/// Whole lines that have been taken out of [`Lines`].
pub struct Block {
    pub text: Vec<u8>,
    pub first_line: i64,
    /// The overlong lines that were left out of it.
    pub bad: Vec<BadRecord>,
    is_last: bool,
}

pub struct Lines {
    supply: Supply,
    buffer: Vec<u8>,
    /// How much of `buffer` is whole lines.
    whole: usize,
    /// The number of the first line in `buffer`.
    pub line: i64,
    pub has_ended: bool,
    /// The blocks that were put back, and the start of the line after them.
    returned: (VecDeque<Block>, Vec<u8>),
    record_limit: usize,
    /// Whether the rest of an overlong line is still to be thrown away.
    is_skipping: bool,
    /// Whether lines end in a lone carriage return; `None` until a line has ended.
    ends_in_return: Option<bool>,
    read: u64,
    length: Option<u64>,
}

impl Lines {
    pub fn open(place: &Place, record_limit: usize, is_followed: bool) -> Result<Self> {
        let (raw, length): (Box<dyn Read + Send>, _) = match open_file(place)? {
            Some((file, _)) if is_followed => (Box::new(Following(file)), None),
            Some((file, length)) => (Box::new(file), length),
            None => (Box::new(std::io::stdin()), None),
        };
        let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(raw));
        let supply = if length.is_some() { Supply::File(text) } else { from_thread(text) };
        let buffer = Vec::new();
        Ok(Self {
            supply,
            buffer,
            whole: 0,
            line: 1,
            has_ended: false,
            returned: Default::default(),
            record_limit,
            is_skipping: false,
            ends_in_return: None,
            read: 0,
            length,
        })
    }

    pub fn is_file(&self) -> bool {
        self.length.is_some()
    }

    /// Whole lines, each with its line feed.
    pub fn text(&self) -> &[u8] {
        &self.buffer[..self.whole]
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consume_lines(bytes, memchr::memchr_iter(b'\n', &self.buffer[..bytes]).count());
    }

    /// Spares counting them.
    pub fn consume_lines(&mut self, bytes: usize, lines: usize) {
        self.line += lines as i64;
        self.buffer.drain(..bytes);
        self.whole -= bytes;
    }

    /// Consumes all of [`text`](Self::text).
    pub fn take(&mut self, bad: Vec<BadRecord>) -> Block {
        let rest = self.buffer.split_off(std::mem::take(&mut self.whole));
        let block = Block {
            text: std::mem::replace(&mut self.buffer, rest),
            first_line: self.line,
            bad,
            is_last: self.has_ended,
        };
        self.line += memchr::memchr_iter(b'\n', &block.text).count() as i64;
        block
    }

    /// Undoes the taking of the last `blocks`. They come again one by one, as they would have in the first place.
    pub fn put_back(&mut self, blocks: VecDeque<Block>) {
        self.line = blocks.front().map_or(self.line, |first| first.first_line);
        (self.returned, self.has_ended) = ((blocks, std::mem::take(&mut self.buffer)), false);
    }

    pub fn has_returned_blocks(&self) -> bool {
        !self.returned.0.is_empty()
    }

    /// Adds at least one line to [`text`](Self::text), or an overlong line to `bad`, unless it is pending or has ended.
    pub fn fill(&mut self, bad: &mut Vec<BadRecord>) -> Result<Filled> {
        let (before, filled) = (self.whole, self.fill_once(bad)?);
        // A record that spans blocks is scanned again after each fill, so the fills grow with it.
        while self.is_file() && self.whole < 2 * before && self.fill_once(bad)? == Filled::Lines {}
        Ok(filled)
    }

    fn fill_once(&mut self, bad: &mut Vec<BadRecord>) -> Result<Filled> {
        if let Some(mut block) = self.returned.0.pop_front() {
            self.buffer.append(&mut block.text);
            bad.append(&mut block.bad);
            (self.whole, self.has_ended) = (self.buffer.len(), block.is_last);
            if !self.has_returned_blocks() {
                self.buffer.append(&mut self.returned.1);
            }
            return Ok(Filled::Lines);
        }
        let before = self.whole;
        while self.whole == before && !self.has_ended {
            let start = self.buffer.len();
            if !self.read_block()? {
                return Ok(Filled::Pending);
            }
            if self.is_skipping {
                let end = memchr::memchr(b'\n', &self.buffer[start..]);
                self.is_skipping = end.is_none();
                self.buffer.drain(start..end.map_or(self.buffer.len(), |end| start + end));
            }
            if self.has_ended && self.buffer.last().is_some_and(|&last| last != b'\n') {
                self.buffer.push(b'\n');
            }
            self.whole = memchr::memrchr(b'\n', &self.buffer[start..]).map_or(self.whole, |end| start + end + 1);
            if self.buffer.len() - self.whole > self.record_limit {
                let position = self.line + memchr::memchr_iter(b'\n', self.text()).count() as i64;
                bad.push(too_long(position, &self.buffer[self.whole..], self.record_limit));
                self.buffer.truncate(self.whole);
                self.is_skipping = true;
                return Ok(Filled::Lines);
            }
        }
        Ok(if self.whole > before { Filled::Lines } else { Filled::End })
    }

    /// False if nothing has come yet.
    fn read_block(&mut self) -> Result<bool> {
        let start = self.buffer.len();
        match &mut self.supply {
            Supply::File(file) => {
                self.buffer.resize(start + BLOCK, 0);
                let count = read_fully(file, &mut self.buffer[start..]);
                self.buffer.truncate(start + *count.as_ref().unwrap_or(&0));
                self.has_ended = count? == 0;
            }
            Supply::Pipe(blocks) => match blocks.recv_timeout(PATIENCE) {
                Ok(block) => self.buffer.extend(block?),
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(RecvTimeoutError::Disconnected) => self.has_ended = true,
            },
        }
        if self.buffer.len() > u32::MAX as usize / 2 {
            bail!("a record is over 2 GiB");
        }
        let block = &mut self.buffer[start..];
        self.read += block.len() as u64;
        if self.ends_in_return.is_none()
            && memchr::memchr2(b'\n', b'\r', &block[..block.len().saturating_sub(1)]).is_some()
        {
            self.ends_in_return = Some(memchr::memchr(b'\n', block).is_none());
        }
        if self.ends_in_return == Some(true) {
            block.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(true)
    }

    pub fn progress(&self) -> Option<(f64, f64)> {
        self.length.map(|length| (self.read.min(length) as f64, length as f64))
    }
}

pub fn too_long(position: i64, text: &[u8], limit: usize) -> BadRecord {
    let fault = Fault::new("too long", format_args!("the record is over {limit} bytes; raise --limit record=SIZE"));
    BadRecord { position, fault, text: record_text(text) }
}
