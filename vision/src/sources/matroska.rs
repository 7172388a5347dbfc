//! Reads the Matroska that `ffmpeg` is asked to write: one track of plain pixels. Unlike a bare stream of them, it has
//! their size and their times, and every version of `ffmpeg` passes each frame once.

use std::io::{self, BufReader, ErrorKind, Read};

use millrace_core::text::MILLISECOND;

use crate::frame::{Frame, Size};

/// Segment, Tracks, TrackEntry, Video, Cluster and BlockGroup, whose children follow them.
const PARENTS: [u64; 6] = [0x1853_8067, 0x1654_AE6B, 0xAE, 0xE0, 0x1F43_B675, 0xA0];
const WIDTH: u64 = 0xB0;
const HEIGHT: u64 = 0xBA;
const CLUSTER_TIME: u64 = 0xE7;
const BLOCKS: [u64; 2] = [0xA1, 0xA3];

pub struct Reader<R> {
    input: BufReader<R>,
    size: Size,
    cluster_time: i64,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::new(input), size: [0; 2], cluster_time: 0 }
    }

    fn number(&mut self, len: u64) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[8 - len.min(8) as usize..])?;
        Ok(u64::from_be_bytes(bytes))
    }

    /// A number whose first bits say how long it is, with those bits and without them.
    fn marked(&mut self) -> io::Result<(u64, u64)> {
        let first = self.number(1)?;
        let more = u64::from((first as u8 | 1).leading_zeros());
        let whole = first << (8 * more) | self.number(more)?;
        Ok((whole, whole & ((1 << (7 * (more + 1))) - 1)))
    }

    fn read(&mut self) -> io::Result<(Frame<'static>, i64)> {
        loop {
            match (self.marked()?.0, self.marked()?.1) {
                (id, _) if PARENTS.contains(&id) => {}
                (WIDTH, len) => self.size[0] = self.number(len)? as usize,
                (HEIGHT, len) => self.size[1] = self.number(len)? as usize,
                (CLUSTER_TIME, len) => self.cluster_time = self.number(len)? as i64,
                (id, len) if BLOCKS.contains(&id) => {
                    // The track, the time within the cluster, and flags.
                    let offset = (self.number(4)? >> 8) as i16;
                    let mut frame = Frame::new(self.size).map_err(|fault| io::Error::other(fault.detail))?;
                    if len != 4 + size_of_val(frame.pixels()) as u64 {
                        return Err(io::Error::other("a frame is not of the size that was declared"));
                    }
                    self.input.read_exact(frame.pixels_mut().as_flattened_mut())?;
                    return Ok((frame, (self.cluster_time + i64::from(offset)) * MILLISECOND));
                }
                (_, len) => _ = io::copy(&mut self.input.by_ref().take(len), &mut io::sink())?,
            }
        }
    }

    /// A frame and its time in microseconds. `None` at the end.
    pub fn next(&mut self) -> io::Result<Option<(Frame<'static>, i64)>> {
        self.read()
            .map(Some)
            .or_else(|error| if error.kind() == ErrorKind::UnexpectedEof { Ok(None) } else { Err(error) })
    }
}
