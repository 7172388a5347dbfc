//! WAV and RF64 files.

use std::io::{BufReader, Read};
use std::sync::mpsc::sync_channel;

use millrace_core::io::{Opened, Place, Reading};
use millrace_core::{Error, Fault, Result, bail};

use super::pcm::{Encoding, Message, PcmSource, read_up_to};
use super::{Spreader, numbered_channels};
use crate::lines::{open_file, origin};

/// A program that writes to a pipe cannot know the length, and gives one at least this large.
const UNKNOWN_LENGTH: u64 = 0x7FFF_0000;

struct Header {
    encoding: Encoding,
    channels: usize,
    rate: u32,
    /// The bytes of samples; `None` if they go on to the end.
    length: Option<u64>,
}

/// The little-endian number in some bytes, or 0 if they are not there.
fn number(bytes: &[u8], place: std::ops::Range<usize>) -> u64 {
    bytes.get(place).unwrap_or_default().iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn format(chunk: &[u8]) -> Result<Header> {
    const EXTENSIBLE: u64 = 0xFFFE;
    let (channels, frame_bytes) = (number(chunk, 2..4), number(chunk, 12..14));
    let tag = Some(number(chunk, 0..2)).filter(|&tag| tag != EXTENSIBLE).unwrap_or(number(chunk, 24..26));
    // Fewer bits than a sample has room for are its highest, so the room alone decides.
    let encoding = match (tag, frame_bytes.checked_div(channels).filter(|bytes| bytes * channels == frame_bytes)) {
        (1, Some(1)) => Encoding::U8,
        (1, Some(2)) => Encoding::I16,
        (1, Some(3)) => Encoding::I24,
        (1, Some(4)) => Encoding::I32,
        (3, Some(4)) => Encoding::F32,
        (3, Some(8)) => Encoding::F64,
        (1 | 3, _) => {
            bail!("the header gives {frame_bytes} bytes for a sample of {channels} channels, which cannot be")
        }
        _ => bail!("the samples are compressed (format {tag}); save them as PCM or floating point"),
    };
    Ok(Header { encoding, channels: channels as usize, rate: number(chunk, 4..8) as u32, length: None })
}

/// Leaves the reader at the first sample.
fn header(reader: &mut dyn Read) -> Result<Header> {
    const LONGEST_FORMAT: u64 = 40;
    let riff = read_up_to(reader, 12)?;
    if !matches!(riff.split_at_checked(4), Some((b"RIFF" | b"RF64", [_, _, _, _, b'W', b'A', b'V', b'E']))) {
        bail!("this is not a little-endian WAV file");
    }
    let (mut found, mut long_length, mut read) = (None, 0, 4);
    loop {
        let lead = read_up_to(reader, 8)?;
        let (Some(name), length, 8) = (lead.get(..4), number(&lead, 4..8), lead.len()) else {
            bail!("the file ends before its samples")
        };
        read += 8;
        if name == b"data" {
            // A recorder that lost power never went back to fill the lengths in.
            let is_unknown = length >= UNKNOWN_LENGTH || length == 0 && number(&riff, 4..8) <= read;
            let length = if is_unknown { Some(long_length).filter(|&length| length > 0) } else { Some(length) };
            return found
                .map(|format| Header { length, ..format })
                .ok_or_else(|| Error::new("the samples come before their format"));
        }
        let start = read_up_to(reader, length.min(LONGEST_FORMAT) as usize)?;
        match name {
            b"fmt " => found = Some(format(&start)?),
            b"ds64" => long_length = number(&start, 8..16),
            _ => {}
        }
        let padded = length.next_multiple_of(2);
        std::io::copy(&mut reader.take(padded - start.len() as u64), &mut std::io::sink())?;
        read += padded;
    }
}

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    let (origin, (mut reader, file_length)) = (
        origin(place, "row"),
        match open_file(place)? {
            Some((file, length)) => (Box::new(BufReader::new(file)) as Box<dyn Read + Send>, length),
            None => (Box::new(std::io::stdin()) as _, None),
        },
    );
    let open = |reader: &mut dyn Read| {
        let header = header(reader)?;
        Spreader::new(reading, numbered_channels(header.channels), header.rate, false)
            .map(|spreader| (header, spreader))
    };
    let (Header { encoding, length, .. }, spreader) = open(&mut reader).map_err(|error| error.within(&origin.name))?;
    let (frame_bytes, block_len, (sender, messages)) =
        (PcmSource::frame_bytes(&spreader, encoding), spreader.block_len(), sync_channel(16));
    std::thread::spawn(move || {
        let (mut reader, mut total) = (reader.take(length.unwrap_or(u64::MAX)), 0);
        loop {
            let block = read_up_to(&mut reader, block_len * frame_bytes);
            let len = block.as_ref().map_or(0, Vec::len);
            total += len as u64;
            if sender.send(block.map(Message::Samples).map_err(Error::from)).is_err() || len < block_len * frame_bytes {
                break;
            }
        }
        let missing = (length.unwrap_or(total) - total + total % frame_bytes as u64).div_ceil(frame_bytes as u64);
        if missing > 0 {
            let fault =
                Fault::new("malformed", format_args!("the file is cut short, by {missing} samples of each channel"));
            _ = sender.send(Ok(Message::Gap(fault, None)));
        }
    });
    let source = PcmSource { messages, spreader, encoding, epoch: 0, next: 0, length: length.or(file_length) };
    Ok(Opened { source: Box::new(source), origin, rate: None })
}
