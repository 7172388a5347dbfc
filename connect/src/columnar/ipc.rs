//! Arrow's file and stream formats, message by message, so that each is checked against the limits before it is decoded.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_buffer::Buffer;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MessageHeader, MetadataVersion};
use arrow_schema::SchemaRef;
use millrace_core::{Error, Limits, Result, bail};

use super::source::{self, Progress, Values};
use super::stored;

const MAGIC: &[u8] = b"ARROW1";
const CONTINUATION: [u8; 4] = [0xFF; 4];
const NOT_ARROW: &str = "this is not an Arrow file, or it has been cut short";

enum Messages {
    /// Where each starts, dictionaries first.
    File(Arc<File>, VecDeque<u64>),
    Stream(Box<dyn Read + Send>),
}

pub struct Reader {
    messages: Messages,
    schema: SchemaRef,
    decoder: FileDecoder,
    projection: Vec<usize>,
    limits: Limits,
    read: Arc<AtomicU64>,
    length: Option<u64>,
}

/// Reads as much as is really there, so a damaged length cannot reserve much.
fn read_more(input: &mut dyn Read, length: i64, bytes: &mut Vec<u8>) -> Result<()> {
    let length = u64::try_from(length).map_err(|_| Error::new(NOT_ARROW))?;
    bytes.reserve_exact(length.min(1 << 28) as usize);
    if input.take(length).read_to_end(bytes)? as u64 != length { bail!("{NOT_ARROW}") } else { Ok(()) }
}

fn message_of(bytes: &[u8]) -> Result<arrow_ipc::Message<'_>> {
    arrow_ipc::root_as_message(&bytes[8..]).map_err(|_| Error::new(NOT_ARROW))
}

/// A message without its body. `None` at the end of a stream.
fn read_head(input: &mut dyn Read) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    input.take(8).read_to_end(&mut bytes)?;
    let length = match bytes.as_chunks::<4>() {
        ([], []) | ([CONTINUATION, [0, 0, 0, 0]], _) => return Ok(None),
        ([CONTINUATION, length], _) => i32::from_le_bytes(*length),
        _ => bail!("{NOT_ARROW}"),
    };
    read_more(input, length.into(), &mut bytes).map(|()| Some(bytes))
}

/// A message's bytes, and where its body starts.
fn with_body(input: &mut dyn Read, mut bytes: Vec<u8>) -> Result<(Vec<u8>, usize)> {
    let (body_start, body_length) = (bytes.len(), message_of(&bytes)?.bodyLength());
    read_more(input, body_length, &mut bytes).map(|()| (bytes, body_start))
}

fn read_message(input: &mut dyn Read) -> Result<Option<(Vec<u8>, usize)>> {
    read_head(input)?.map(|head| with_body(input, head)).transpose()
}

fn schema_of(schema: Option<arrow_ipc::Schema>) -> Result<SchemaRef> {
    match schema {
        Some(schema) if schema.endianness().equals_to_target_endianness() => {
            Ok(Arc::new(arrow_ipc::convert::try_fb_to_schema(schema)?))
        }
        _ => bail!("{NOT_ARROW}"),
    }
}

fn read_footer(file: &mut File, length: u64) -> Result<(SchemaRef, VecDeque<u64>)> {
    let (mut tail, mut footer) = ([0; 10], Vec::new());
    file.seek(SeekFrom::End(-10)).and_then(|_| file.read_exact(&mut tail)).map_err(|_| Error::new(NOT_ARROW))?;
    let size = read_footer_length(tail).map_err(|_| Error::new(NOT_ARROW))? as u64;
    file.seek(SeekFrom::Start(length.checked_sub(size + 10).ok_or_else(|| Error::new(NOT_ARROW))?))?;
    read_more(file, size as i64, &mut footer)?;
    let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| Error::new(NOT_ARROW))?;
    let blocks = footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten();
    Ok((schema_of(footer.schema())?, blocks.map(|block| block.offset() as u64).collect()))
}

impl Reader {
    /// With no file it reads standard input.
    pub fn open(file: Option<(File, Option<u64>)>, limits: Limits) -> Result<Self> {
        let length = file.as_ref().and_then(|(_, length)| *length);
        let mut start = Vec::new();
        let mut stream: Box<dyn Read + Send> = match file {
            Some((mut file, Some(length))) => {
                (&file).take(MAGIC.len() as u64).read_to_end(&mut start)?;
                if start == MAGIC {
                    let (schema, offsets) = read_footer(&mut file, length)?;
                    return Ok(Self::new(Messages::File(Arc::new(file), offsets), schema, limits, Some(length)));
                }
                Box::new(std::io::Cursor::new(start).chain(file))
            }
            Some((pipe, None)) => Box::new(pipe),
            None => Box::new(std::io::stdin()),
        };
        let first = read_message(&mut stream).map_err(|error| {
            if length.is_none() { error.within("a pipe must carry Arrow's stream format") } else { error }
        })?;
        let schema = schema_of(message_of(&first.ok_or_else(|| Error::new(NOT_ARROW))?.0)?.header_as_schema())?;
        Ok(Self::new(Messages::Stream(stream), schema, limits, length))
    }

    fn new(messages: Messages, schema: SchemaRef, limits: Limits, length: Option<u64>) -> Self {
        Self {
            messages,
            decoder: FileDecoder::new(schema.clone(), MetadataVersion::V1),
            projection: Vec::new(),
            schema,
            limits,
            read: Arc::default(),
            length,
        }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn progress(&self) -> Progress {
        self.length
            .map_or(Progress::Unknown, |length| Progress::Bytes { read: self.read.clone(), length: length as f64 })
    }

    pub fn project(self, columns: Vec<usize>) -> Self {
        Self { decoder: self.decoder.with_projection(columns.clone()), projection: columns, ..self }
    }

    /// The message with this `head`, which is at `offset`, if it is a batch that is best left in the file.
    fn stored(&self, file: &Arc<File>, head: &[u8], offset: u64) -> Option<source::Block> {
        const LEAST_BYTES: u64 = 64 * 1024;
        let (message, start) = (message_of(head).ok()?, offset + head.len() as u64);
        let (batch, end) =
            (message.header_as_record_batch()?, start.checked_add(message.bodyLength().try_into().ok()?)?);
        let rows = usize::try_from(batch.length()).ok().filter(|&rows| rows as u64 <= end - start)?;
        let columns = (end - start >= LEAST_BYTES && end <= self.length?)
            .then(|| stored::columns(file, &self.schema, batch, start..end))??;
        self.read.fetch_add(end - offset, Ordering::Relaxed);
        Some(source::Block {
            columns: self.projection.iter().map(|&at| Values::Stored(columns[at].clone())).collect(),
            rows,
        })
    }

    fn next_batch(&mut self) -> Result<Option<source::Block>> {
        loop {
            let message = match &mut self.messages {
                Messages::Stream(stream) => read_message(stream)?,
                Messages::File(shared, offsets) => {
                    let (Some(offset), shared) = (offsets.pop_front(), shared.clone()) else { return Ok(None) };
                    let mut file = &*shared;
                    file.seek(SeekFrom::Start(offset))?;
                    let head = read_head(&mut file)?.ok_or_else(|| Error::new(NOT_ARROW))?;
                    if let Some(block) = self.stored(&shared, &head, offset) {
                        return Ok(Some(block));
                    }
                    Some(with_body(&mut file, head)?)
                }
            };
            let Some((bytes, body_start)) = message else { return Ok(None) };
            self.read.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            let (block, bytes) =
                (Block::new(0, body_start as i32, (bytes.len() - body_start) as i64), Buffer::from_vec(bytes));
            let message = message_of(&bytes)?;
            let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
            // Each compressed buffer starts with the length that it will have.
            let buffers = batch
                .filter(|batch| batch.compression().is_some())
                .and_then(|batch| batch.buffers())
                .into_iter()
                .flatten();
            let starts = buffers
                .filter(|buffer| buffer.length() >= 8)
                .filter_map(|buffer| bytes[body_start..].get(buffer.offset() as usize..)?.first_chunk());
            super::check_block(
                starts.map(|length| i64::from_le_bytes(*length).max(0)).fold(0, i64::saturating_add),
                &self.limits,
            )?;
            if message.header_type() == MessageHeader::DictionaryBatch {
                self.decoder.read_dictionary(&block, &bytes)?;
            } else if let Some(batch) = self.decoder.read_record_batch(&block, &bytes)? {
                return Ok(Some(batch.into()));
            }
        }
    }
}

impl Iterator for Reader {
    type Item = Result<source::Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
