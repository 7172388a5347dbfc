//! JPEG, PNG and BMP, to and from frames.

use std::io::Cursor;

use image::codecs::{bmp::BmpDecoder, jpeg::JpegEncoder, png::PngDecoder, png::PngEncoder};
use image::metadata::Orientation;
use image::{ExtendedColorType, ImageDecoder, ImageEncoder};
use millrace_core::Fault;
use zune_jpeg::zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::{JpegDecoder, JpegScale};

use crate::edit;
use crate::frame::{Frame, Size, bad_image, check_size};

pub const DEFAULT_QUALITY: u8 = 85;

/// A picture whose header has been read and checked.
pub struct Picture<'a> {
    /// Once it is upright.
    pub size: Size,
    orientation: Orientation,
    content: Content<'a>,
}

enum Content<'a> {
    Decoded(Frame<'a>),
    /// `image` would not decode at a reduced scale, or straight to blue, green and red.
    Jpeg(Box<JpegDecoder<ZCursor<&'a [u8]>>>),
    Other(Box<dyn ImageDecoder + 'a>),
}

fn damaged(error: impl std::fmt::Display) -> Fault {
    bad_image(format_args!(
        "it is damaged: {}",
        error.to_string().trim_matches(|c: char| c.is_whitespace() || c == '"')
    ))
}

fn is_turned(orientation: Orientation) -> bool {
    orientation.to_exif() >= 5
}

fn open_jpeg(bytes: &[u8], colours: ColorSpace) -> Result<JpegDecoder<ZCursor<&[u8]>>, Fault> {
    let options =
        DecoderOptions::default().jpeg_set_out_colorspace(colours).set_max_width(1 << 16).set_max_height(1 << 16);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), options.set_strict_mode(false));
    decoder.decode_headers().map_err(damaged)?;
    // Webcams pad their headers, but only the strict mode notices pixels that are cut short.
    decoder.set_options(options.set_strict_mode(true));
    Ok(decoder)
}

impl<'a> Picture<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, Fault> {
        let other = |decoder: Box<dyn ImageDecoder + 'a>| {
            let (width, height) = decoder.dimensions();
            ([width as usize, height as usize], None, Content::Other(decoder))
        };
        let (mut size, orientation, content) = match bytes {
            _ if let Some(frame) = Frame::view(bytes) => (frame.size, None, Content::Decoded(frame)),
            [0xFF, 0xD8, ..] => {
                let mut decoder = open_jpeg(bytes, ColorSpace::BGR)?;
                // Gray and CMYK pictures convert only to RGB.
                if decoder.input_colorspace() != Some(ColorSpace::YCbCr) {
                    decoder = open_jpeg(bytes, ColorSpace::RGB)?;
                }
                let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
                (decoder.output_dimensions().unwrap_or_default().into(), orientation, Content::Jpeg(Box::new(decoder)))
            }
            [0x89, b'P', b'N', b'G', ..] => {
                other(Box::new(PngDecoder::with_limits(Cursor::new(bytes), image::Limits::default()).map_err(damaged)?))
            }
            [b'B', b'M', ..] => other(Box::new(BmpDecoder::new(Cursor::new(bytes)).map_err(damaged)?)),
            [] => return Err(bad_image("it is null or empty")),
            _ => return Err(bad_image("it is not a JPEG, PNG or BMP picture, or a decoded frame")),
        };
        let orientation = orientation.unwrap_or(Orientation::NoTransforms);
        size.rotate_left(is_turned(orientation).into());
        Ok(Self { size: check_size(size)?, orientation, content })
    }

    /// A JPEG may come out smaller, which is faster, but no smaller than `least`.
    pub fn decode(self, least: Size) -> Result<Frame<'a>, Fault> {
        let Self { size, orientation, content } = self;
        let frame = match content {
            Content::Decoded(frame) => frame,
            Content::Jpeg(mut decoder) => {
                let is_enough = |scale: &JpegScale| (0..2).all(|axis| size[axis] / scale.denominator() >= least[axis]);
                let scale = [JpegScale::Eighth, JpegScale::Quarter, JpegScale::Half].into_iter().find(is_enough);
                let stored = scale.map_or(decoder.output_dimensions(), |scale| decoder.scaled_dimensions(scale));
                let mut frame = Frame::new(stored.unwrap_or_default().into())?;
                let out = frame.pixels_mut().as_flattened_mut();
                match scale {
                    Some(scale) => decoder.decode_scaled_into(scale, out),
                    None => decoder.decode_into(out),
                }
                .map_err(damaged)?;
                if decoder.output_colorspace() == Some(ColorSpace::RGB) {
                    frame.pixels_mut().iter_mut().for_each(|pixel| pixel.reverse());
                }
                frame
            }
            Content::Other(decoder) => from_samples(decoder, size)?,
        };
        edit::upright(frame, orientation)
    }
}

/// Transparency is ignored.
fn from_samples(decoder: Box<dyn ImageDecoder + '_>, size: Size) -> Result<Frame<'static>, Fault> {
    let (kind, mut samples) = (decoder.color_type(), vec![0; decoder.total_bytes() as usize]);
    decoder.read_image_boxed(&mut samples).map_err(damaged)?;
    let (mut frame, depth) = (Frame::new(size)?, usize::from(kind.bytes_per_pixel() / kind.channel_count()));
    // The last byte of a sample is its highest.
    let places = if kind.has_color() { [3, 2, 1] } else { [1; 3] }.map(|channel| channel * depth - 1);
    let pixels = samples.chunks_exact(kind.bytes_per_pixel().into());
    frame.pixels_mut().iter_mut().zip(pixels).for_each(|(pixel, samples)| *pixel = places.map(|place| samples[place]));
    Ok(frame)
}

pub fn decode(bytes: &[u8]) -> Result<Frame<'_>, Fault> {
    Picture::open(bytes)?.decode([usize::MAX; 2])
}

fn encode(frame: &Frame, encoder: impl ImageEncoder) -> Result<(), Fault> {
    let rgb: Vec<[u8; 3]> = frame.pixels().iter().map(|&[blue, green, red]| [red, green, blue]).collect();
    encoder
        .write_image(rgb.as_flattened(), frame.size[0] as u32, frame.size[1] as u32, ExtendedColorType::Rgb8)
        .map_err(bad_image)
}

pub fn jpeg(frame: &Frame, quality: u8) -> Result<Vec<u8>, Fault> {
    let mut file = Vec::new();
    encode(frame, JpegEncoder::new_with_quality(&mut file, quality)).map(|()| file)
}

pub fn png(frame: &Frame) -> Result<Vec<u8>, Fault> {
    let mut file = Vec::new();
    encode(frame, PngEncoder::new(&mut file)).map(|()| file)
}
