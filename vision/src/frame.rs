//! A decoded picture, as a blob holds it: its rows, its columns and OpenCV's type in 64 bits each, and then its pixels.

use std::borrow::Cow;

use millrace_core::{Fault, Value};

pub const MAX_PIXELS: usize = 100_000_000;
const HEADER: usize = 24;
/// `CV_8UC3`
const BGR: u64 = 16;

/// Blue, green and red.
pub type Pixel = [u8; 3];
/// Width and height.
pub type Size = [usize; 2];

pub fn bad_image(problem: impl std::fmt::Display) -> Fault {
    Fault::new("bad image", problem)
}

pub fn check_size([width, height]: Size) -> Result<Size, Fault> {
    match width.saturating_mul(height) {
        0 => Err(bad_image(format_args!("a picture of {width} by {height} has no pixels"))),
        1..=MAX_PIXELS => Ok([width, height]),
        _ => Err(bad_image(format_args!(
            "{width} by {height} is over the limit of {} megapixels",
            MAX_PIXELS / 1_000_000
        ))),
    }
}

#[derive(Clone)]
pub struct Frame<'a> {
    pub size: Size,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Frame<'a> {
    /// Black.
    pub fn new(size: Size) -> Result<Frame<'static>, Fault> {
        let [width, height] = check_size(size)?;
        let mut bytes = vec![0; HEADER + 3 * width * height];
        bytes[..HEADER].copy_from_slice([height as u64, width as u64, BGR].map(u64::to_le_bytes).as_flattened());
        Ok(Frame { size, bytes: bytes.into() })
    }

    /// `None` unless `bytes` are a decoded picture.
    pub fn view(bytes: &'a [u8]) -> Option<Self> {
        let (header, pixels) = bytes.split_at_checked(HEADER)?;
        let [height, width, kind] = [0, 1, 2].map(|index| u64::from_le_bytes(header.as_chunks().0[index]));
        let size = check_size([width.try_into().ok()?, height.try_into().ok()?]).ok()?;
        (kind == BGR && pixels.len() == 3 * size[0] * size[1]).then_some(Self { size, bytes: bytes.into() })
    }

    pub fn pixels(&self) -> &[Pixel] {
        self.bytes[HEADER..].as_chunks().0
    }

    pub fn pixels_mut(&mut self) -> &mut [Pixel] {
        self.bytes.to_mut()[HEADER..].as_chunks_mut().0
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, Pixel> {
        self.pixels().chunks_exact(self.size[0])
    }

    pub fn rows_mut(&mut self) -> std::slice::ChunksExactMut<'_, Pixel> {
        let width = self.size[0];
        self.pixels_mut().chunks_exact_mut(width)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into_owned()
    }
}

impl From<Frame<'_>> for Value<'static> {
    fn from(frame: Frame) -> Self {
        frame.into_bytes().into()
    }
}

/// By BT.601, as OpenCV has it.
pub fn brightness([blue, green, red]: Pixel) -> u8 {
    ((1868 * u32::from(blue) + 9617 * u32::from(green) + 4899 * u32::from(red) + 8192) >> 14) as u8
}
