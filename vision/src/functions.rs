//! Functions of pictures. Each takes a JPEG, a PNG, a BMP or a decoded frame.

use image::metadata::Orientation;
use millrace_core::Type::{self, Blob, Double, Int, Long, Text};
use millrace_core::data::array;
use millrace_core::registry::{Function, Outcome};
use millrace_core::{Fault, Value};

use crate::area::Area;
use crate::codec::{self, DEFAULT_QUALITY, Picture, decode};
use crate::frame::{Frame, Size, brightness};
use crate::{draw, edit};

fn size(args: &[Value]) -> Size {
    [1, 2].map(|index| args[index].word().try_into().unwrap_or(0))
}

fn doubles<const N: usize>(args: &[Value]) -> [f64; N] {
    std::array::from_fn(|index| args[index].double())
}

/// Decodes no more of the picture than a result of `size` needs.
fn sized(args: &[Value], change: fn(Frame<'_>, Size) -> Result<Frame<'_>, Fault>) -> Outcome {
    Ok(change(Picture::open(args[0].bytes())?.decode(size(args))?, size(args))?.into())
}

fn changed(picture: &Value, change: impl FnOnce(&mut Frame)) -> Outcome {
    let mut frame = decode(picture.bytes())?;
    change(&mut frame);
    Ok(frame.into())
}

fn flip(args: &[Value]) -> Outcome {
    let orientation = match args[1].text() {
        "horizontal" => Orientation::FlipHorizontal,
        "vertical" => Orientation::FlipVertical,
        _ => return Err(Fault::new("bad setting", "a flip is 'horizontal' or 'vertical'")),
    };
    Ok(edit::upright(decode(args[0].bytes())?, orientation)?.into())
}

/// The boxes, and then perhaps their labels and their tracks.
fn annotate(args: &[Value]) -> Outcome {
    let items = |index: usize, ty: &Type| array::items(ty, args.get(index).map_or(&[], Value::bytes));
    let (mut labels, mut tracks) = (items(5, &Text), items(6, &Long));
    changed(&args[0], |frame| {
        for area in crate::objects::boxes(&args[1..5]).into_iter().map(Area::new) {
            let (label, track) = (
                labels.next().unwrap_or_default(),
                tracks.next().filter(|track| !track.is_null()).map(|track| track.word()),
            );
            let (words, colour) = (
                format!("{} {}", label.text(), track.map_or(String::new(), |id| id.to_string())),
                draw::colour(track.unwrap_or(0)),
            );
            if area.is_sound() {
                draw::outline(frame, area, colour);
            }
            if area.is_sound() && !words.trim().is_empty() {
                draw::label(frame, [area.left, area.top - draw::label_height(frame)], words.trim(), colour);
            }
        }
    })
}

/// Makes a decoded frame a JPEG, and leaves anything else as it is.
pub fn portable(args: &[Value]) -> Outcome {
    Frame::view(args[0].bytes())
        .map_or_else(|| Ok(args[0].clone().into_owned()), |frame| Ok(codec::jpeg(&frame, DEFAULT_QUALITY)?.into()))
}

pub fn all() -> Vec<Function> {
    let (new, numbers) = (Function::new, Type::array_of(Double));
    let mut functions = vec![
        new("decode_image", &[Blob], Blob, |args| Ok(decode(args[0].bytes())?.into())),
        new("image_width", &[Blob], Int, |args| Ok((Picture::open(args[0].bytes())?.size[0] as i64).into())),
        new("image_height", &[Blob], Int, |args| Ok((Picture::open(args[0].bytes())?.size[1] as i64).into())),
        new("resize", &[Blob, Long, Long], Blob, |args| sized(args, edit::resize)),
        new("letterbox", &[Blob, Long, Long], Blob, |args| sized(args, edit::letterbox)),
        new("crop", &[Blob, Double, Double, Double, Double], Blob, |args| {
            Ok(edit::crop(&decode(args[0].bytes())?, Area::new(doubles(&args[1..])))?.into())
        }),
        new("rotate", &[Blob, Double], Blob, |args| {
            Ok(edit::rotate(decode(args[0].bytes())?, args[1].double())?.into())
        }),
        new("flip", &[Blob, Text], Blob, flip),
        new("gray", &[Blob], Blob, |args| {
            changed(&args[0], |frame| frame.pixels_mut().iter_mut().for_each(|pixel| *pixel = [brightness(*pixel); 3]))
        }),
        new("swap_red_blue", &[Blob], Blob, |args| {
            changed(&args[0], |frame| frame.pixels_mut().iter_mut().for_each(|pixel| pixel.reverse()))
        }),
        new("draw_line", &[Blob, Double, Double, Double, Double], Blob, |args| {
            changed(&args[0], |frame| draw::line(frame, doubles(&args[1..]), doubles(&args[3..]), draw::YELLOW))
        }),
        new("draw_text", &[Blob, Double, Double, Text], Blob, |args| {
            changed(&args[0], |frame| draw::label(frame, doubles(&args[1..]), args[3].text(), [255; 3]))
        }),
        new("jpeg", &[Blob], Blob, |args| Ok(codec::jpeg(&decode(args[0].bytes())?, DEFAULT_QUALITY)?.into())),
        new("jpeg", &[Blob, Long], Blob, |args| {
            Ok(codec::jpeg(&decode(args[0].bytes())?, args[1].word().clamp(1, 100) as u8)?.into())
        }),
        new("png", &[Blob], Blob, |args| Ok(codec::png(&decode(args[0].bytes())?)?.into())),
        new("portable", &[Blob], Blob, portable),
    ];
    let of_boxes = [&[Blob][..], &vec![numbers; 4], &[Type::array_of(Text), Type::array_of(Long)]].concat();
    functions.extend((5..=7).map(|count| new("annotate", &of_boxes[..count], Blob, annotate)));
    functions
}
