//! Interleaved little-endian samples, read on a thread of their own.

use std::io::Read;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use millrace_core::io::{BadRecord, Poll, Records, Source};
use millrace_core::text::SECOND;
use millrace_core::{Fault, Result};

use super::{Block, Spreader};

#[derive(Clone, Copy)]
pub enum Encoding {
    /// The one kind of integer that WAV has unsigned.
    U8,
    I16,
    I24,
    I32,
    F32,
    F64,
}

impl Encoding {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::I16 => 2,
            Self::I24 => 3,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }

    /// An integer's full scale is one.
    fn decode(self, bytes: &[u8], channels: usize) -> Vec<Vec<f64>> {
        fn split<const N: usize>(bytes: &[u8], channels: usize, sample: impl Fn([u8; N]) -> f64) -> Vec<Vec<f64>> {
            let frames = bytes.as_chunks::<N>().0.chunks_exact(channels);
            (0..channels).map(|channel| frames.clone().map(|frame| sample(frame[channel])).collect()).collect()
        }
        let scaled = |bytes: [u8; 4]| f64::from(i32::from_le_bytes(bytes)) / f64::from(1_u32 << 31);
        match self {
            Self::U8 => split(bytes, channels, |[a]| scaled([0, 0, 0, a ^ 0x80])),
            Self::I16 => split(bytes, channels, |[a, b]| scaled([0, 0, a, b])),
            Self::I24 => split(bytes, channels, |[a, b, c]| scaled([0, a, b, c])),
            Self::I32 => split(bytes, channels, scaled),
            Self::F32 => split(bytes, channels, |bytes| f32::from_le_bytes(bytes).into()),
            Self::F64 => split(bytes, channels, f64::from_le_bytes),
        }
    }
}

/// Fewer than `len` bytes only at the end.
pub fn read_up_to(reader: &mut dyn Read, len: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len);
    reader.take(len as u64).read_to_end(&mut bytes).map(|_| bytes)
}

/// What the reading thread sends.
pub enum Message {
    /// When the first sample was taken.
    Start(i64),
    Samples(Vec<u8>),
    /// Samples are missing here, for this reason. The next was taken at this time, if that is known.
    Gap(Fault, Option<i64>),
}

pub struct PcmSource {
    pub messages: Receiver<Result<Message>>,
    pub spreader: Spreader,
    pub encoding: Encoding,
    /// The time of the sample with the number 0, and the number of the next.
    pub epoch: i64,
    pub next: u64,
    /// The bytes of samples, if that is known.
    pub length: Option<u64>,
}

impl PcmSource {
    pub fn frame_bytes(spreader: &Spreader, encoding: Encoding) -> usize {
        spreader.channels.len() * encoding.bytes()
    }

    fn block(&mut self, samples: Vec<Vec<f64>>) -> Block {
        let first = self.next;
        self.next += samples.first().map_or(0, Vec::len) as u64;
        Block { samples, epoch: self.epoch, first, ..Block::default() }
    }

    pub fn records(&mut self, message: Message) -> Records {
        let (channels, position) = (self.spreader.channels.len(), self.spreader.rows + 1);
        let samples = match &message {
            Message::Samples(bytes) => self.encoding.decode(bytes, channels),
            // A NaN keeps a frame from spanning the gap, even in a stream that has no time.
            Message::Gap(_, Some(_)) => vec![vec![f64::NAN]; channels],
            _ => Vec::new(),
        };
        let block = self.block(samples);
        let mut records = self.spreader.records(&block);
        if let Message::Start(time) | Message::Gap(_, Some(time)) = message {
            let reached = self.epoch + (self.next as f64 * SECOND as f64 / f64::from(self.spreader.rate)) as i64;
            (self.epoch, self.next) = (time.max(reached), 0);
        }
        if let Message::Gap(fault, _) = message {
            records.bad.push(BadRecord { position, fault, text: None });
        }
        records
    }
}

impl Source for PcmSource {
    fn poll(&mut self, _rows: usize) -> Result<Poll> {
        match self.messages.recv_timeout(Duration::from_millis(50)) {
            Ok(message) => Ok(Poll::Records(self.records(message?))),
            Err(RecvTimeoutError::Timeout) => Ok(Poll::Pending),
            Err(RecvTimeoutError::Disconnected) => Ok(Poll::End),
        }
    }

    fn progress(&self) -> Option<(f64, f64)> {
        let read = self.next * Self::frame_bytes(&self.spreader, self.encoding) as u64;
        self.length.map(|length| (read as f64, length as f64))
    }
}
