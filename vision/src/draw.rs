//! Boxes, lines and words on a frame. Whatever lies beyond it is left out.

use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, ScaleFont};

use crate::area::Area;
use crate::frame::{Frame, Pixel};

const PALETTE: [Pixel; 6] =
    [[0, 159, 230], [233, 180, 86], [115, 200, 0], [66, 228, 240], [190, 140, 230], [255, 255, 255]];
pub const YELLOW: Pixel = PALETTE[3];
const LONGEST_LABEL: usize = 200;

static FONT: LazyLock<FontRef> =
    LazyLock::new(|| FontRef::try_from_slice(millrace_core::text::FONT).expect("the font is valid"));

pub fn colour(index: i64) -> Pixel {
    PALETTE[index.rem_euclid(PALETTE.len() as i64) as usize]
}

fn thickness(frame: &Frame) -> f64 {
    (frame.size[1] as f64 / 360.0).round().max(1.0)
}

pub fn fill(frame: &mut Frame, area: Area, colour: Pixel) {
    let [left, right] = [area.left, area.left + area.width].map(|x| (x.round() as usize).min(frame.size[0]));
    let [top, bottom] = [area.top, area.top + area.height].map(|y| y.round() as usize);
    frame.rows_mut().take(bottom).skip(top).for_each(|row| row[left..right.max(left)].fill(colour));
}

pub fn outline(frame: &mut Frame, Area { left, top, width, height }: Area, colour: Pixel) {
    let line = thickness(frame);
    let sides = [
        [left, top, width, line],
        [left, top + height - line, width, line],
        [left, top, line, height],
        [left + width - line, top, line, height],
    ];
    sides.into_iter().for_each(|side| fill(frame, Area::new(side), colour));
}

pub fn line(frame: &mut Frame, from: [f64; 2], to: [f64; 2], colour: Pixel) {
    let (width, long) = (thickness(frame), usize::from((to[1] - from[1]).abs() > (to[0] - from[0]).abs()));
    let end = (from[long].max(to[long]) as usize).min(frame.size[long]);
    for place in from[long].min(to[long]) as usize..=end {
        let share = (place as f64 - from[long]) / (to[long] - from[long]);
        let [x, y] = [0, 1].map(|axis| from[axis] + share * (to[axis] - from[axis]));
        fill(frame, Area::around([x, y, width, width]), colour);
    }
}

pub fn label_height(frame: &Frame) -> f64 {
    (frame.size[1] as f64 / 30.0).clamp(12.0, 200.0).round()
}

/// Black words on a strip of `colour`, which is moved into the frame if it can be.
pub fn label(frame: &mut Frame, [left, top]: [f64; 2], text: &str, colour: Pixel) {
    let (height, size) = (label_height(frame), frame.size);
    let (font, mut width) = (FONT.as_scaled(height as f32), 2.0);
    let placed = |c: char| {
        let id = font.glyph_id(c);
        width += font.h_advance(id);
        id.with_scale_and_position(font.scale(), (width - font.h_advance(id), font.ascent()))
    };
    let glyphs: Vec<_> = text.chars().filter(|c| !c.is_control()).take(LONGEST_LABEL).map(placed).collect();
    let width = f64::from(width) + 2.0;
    let corner =
        [left.min(size[0] as f64 - width), top.min(size[1] as f64 - height)].map(|place| place.max(0.0).round());
    fill(frame, Area::new([corner[0], corner[1], width, height]), colour);
    let pixels = frame.pixels_mut();
    for glyph in glyphs.into_iter().filter_map(|glyph| font.outline_glyph(glyph)) {
        let start = glyph.px_bounds().min;
        glyph.draw(|x, y, coverage| {
            let [x, y] = [(corner[0], start.x + x as f32), (corner[1], start.y + y as f32)]
                .map(|(corner, own)| (corner + f64::from(own)) as usize);
            if x < size[0] && y < size[1] {
                // The font is light, so it is darkened.
                let pixel = &mut pixels[y * size[0] + x];
                *pixel = pixel.map(|level| (f32::from(level) * (1.0 - 1.6 * coverage)) as u8);
            }
        });
    }
}
