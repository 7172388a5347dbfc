//! Changes of a frame's size, place and colour.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use millrace_core::Fault;

use crate::area::Area;
use crate::frame::{Frame, Pixel, Size, bad_image};

/// What YOLO is trained with.
const PADDING: Pixel = [114; 3];

/// Bilinear, and smoothed when it shrinks.
pub fn resize(frame: Frame<'_>, size: Size) -> Result<Frame<'_>, Fault> {
    thread_local! {
        static RESIZER: std::cell::RefCell<Resizer> = Resizer::new().into();
    }
    if frame.size == size {
        return Ok(frame);
    }
    let (mut resized, [width, height]) = (Frame::new(size)?, size.map(|side| side as u32));
    let from =
        TypedImageRef::<U8x3>::from_buffer(frame.size[0] as u32, frame.size[1] as u32, frame.pixels().as_flattened())
            .map_err(bad_image)?;
    let mut to =
        TypedImage::<U8x3>::from_buffer(width, height, resized.pixels_mut().as_flattened_mut()).map_err(bad_image)?;
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
    RESIZER.with_borrow_mut(|resizer| resizer.resize_typed(&from, &mut to, &options)).map_err(bad_image)?;
    Ok(resized)
}

/// `size` with its proportions kept, so that `choose` of its sides is that of `room`.
pub fn scaled_to(size: Size, room: Size, choose: fn(f64, f64) -> f64) -> Size {
    let scale = choose(room[0] as f64 / size[0] as f64, room[1] as f64 / size[1] as f64);
    size.map(|side| ((side as f64 * scale).round() as usize).max(1))
}

/// Puts it at `corner` on a grey ground of `size`, which it must fit.
pub fn pad(frame: Frame<'_>, size: Size, corner: Size) -> Result<Frame<'_>, Fault> {
    if frame.size == size {
        return Ok(frame);
    }
    let mut padded = Frame::new(size)?;
    padded.pixels_mut().fill(PADDING);
    padded
        .rows_mut()
        .skip(corner[1])
        .zip(frame.rows())
        .for_each(|(to, from)| to[corner[0]..][..from.len()].copy_from_slice(from));
    Ok(padded)
}

pub fn letterbox(frame: Frame<'_>, size: Size) -> Result<Frame<'_>, Fault> {
    let inner = scaled_to(frame.size, crate::frame::check_size(size)?, f64::min);
    pad(resize(frame, inner)?, size, [0, 1].map(|axis| (size[axis] - inner[axis]) / 2))
}

/// The part of `area` that is in the frame.
pub fn crop(frame: &Frame, area: Area) -> Result<Frame<'static>, Fault> {
    let [left, top, right, bottom] =
        [(area.left, 0), (area.top, 1), (area.left + area.width, 0), (area.top + area.height, 1)]
            .map(|(place, axis)| (place.round() as usize).min(frame.size[axis]));
    let mut part = Frame::new([right.saturating_sub(left), bottom.saturating_sub(top)])?;
    part.rows_mut().zip(frame.rows().skip(top)).for_each(|(to, from)| to.copy_from_slice(&from[left..right]));
    Ok(part)
}

/// `source` says where each new pixel comes from. Beyond the frame it is black.
fn moved(frame: &Frame, size: Size, source: impl Fn(usize, usize) -> Size) -> Result<Frame<'static>, Fault> {
    let (mut new, pixels, [width, height]) = (Frame::new(size)?, frame.pixels(), frame.size);
    for (y, row) in new.rows_mut().enumerate() {
        for (x, pixel) in row.iter_mut().enumerate() {
            let [x, y] = source(x, y);
            *pixel = if x < width && y < height { pixels[y * width + x] } else { [0; 3] };
        }
    }
    Ok(new)
}

pub fn upright(frame: Frame<'_>, orientation: Orientation) -> Result<Frame<'_>, Fault> {
    let (is_transposed, flips) = match orientation {
        Orientation::NoTransforms => return Ok(frame),
        Orientation::FlipHorizontal => (false, [true, false]),
        Orientation::FlipVertical => (false, [false, true]),
        Orientation::Rotate180 => (false, [true, true]),
        Orientation::Rotate90FlipH => (true, [false, false]),
        Orientation::Rotate90 => (true, [false, true]),
        Orientation::Rotate270 => (true, [true, false]),
        Orientation::Rotate270FlipH => (true, [true, true]),
    };
    let swapped = |[x, y]: Size| if is_transposed { [y, x] } else { [x, y] };
    moved(&frame, swapped(frame.size), |x, y| {
        let place = swapped([x, y]);
        [0, 1].map(|axis| if flips[axis] { frame.size[axis] - 1 - place[axis] } else { place[axis] })
    })
}

/// Clockwise. Only quarter turns change the size.
pub fn rotate(frame: Frame<'_>, degrees: f64) -> Result<Frame<'_>, Fault> {
    let quarters = [Orientation::NoTransforms, Orientation::Rotate90, Orientation::Rotate180, Orientation::Rotate270];
    if degrees % 90.0 == 0.0 {
        return upright(frame, quarters[(degrees.rem_euclid(360.0) / 90.0) as usize]);
    }
    let ((sine, cosine), centre) = (degrees.to_radians().sin_cos(), frame.size.map(|side| (side - 1) as f64 / 2.0));
    moved(&frame, frame.size, |x, y| {
        let (x, y) = (x as f64 - centre[0], y as f64 - centre[1]);
        [centre[0] + x * cosine + y * sine, centre[1] - x * sine + y * cosine]
            .map(|place| place.round() as isize as usize)
    })
}
