//! From a picture to a model's input.

use millrace_core::registry::Arguments;
use millrace_core::{Error, Fault, Result, bail};
use millrace_infer::{Data, Element, ModelFile, Tensor};

use crate::area::Area;
use crate::codec::Picture;
use crate::edit;
use crate::frame::{Frame, Size, brightness, check_size};

/// A model that takes any size gets sides that are multiples of this, and no longer than `LONGEST_SIDE`.
const STRIDE: usize = 32;
const LONGEST_SIDE: usize = 1280;
/// The share of the shorter side that `Fit::Crop` keeps, as ImageNet's models are tested.
const CROPPED_SHARE: f64 = 0.875;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Stretch,
    Letterbox,
    /// With the picture at the top left.
    Cornered,
    Crop,
}

/// A level becomes `(level * scale - mean) / std`.
#[derive(Clone, Copy)]
pub struct Style {
    pub fit: Fit,
    pub is_rgb: bool,
    pub scale: f32,
    pub mean: [f32; 3],
    pub std: [f32; 3],
}

impl Style {
    pub const fn new(fit: Fit, is_rgb: bool, scale: f32) -> Self {
        Self { fit, is_rgb, scale, mean: [0.0; 3], std: [1.0; 3] }
    }
}

/// How a model's input is laid out.
#[derive(Clone)]
pub struct Layout {
    /// `None` if it follows each picture.
    pub size: Option<Size>,
    channels: usize,
    is_planar: bool,
    has_batch: bool,
    takes_bytes: bool,
}

fn numbers<T: std::str::FromStr + Copy, const N: usize>(arguments: &Arguments, name: &str) -> Result<Option<[T; N]>> {
    let items = arguments.list(name).iter().flat_map(|item| item.split('x')).map(|item| item.parse().ok());
    match items.collect::<Option<Vec<T>>>().as_deref() {
        Some([]) => Ok(None),
        Some(&[only]) => Ok(Some([only; N])),
        Some(all) if let Ok(all) = all.try_into() => Ok(Some(all)),
        _ => bail!("`{name}` must be one number, or a list of {N}"),
    }
}

impl Layout {
    /// Fixes the model's input at `size` if that is given, or else at its own size, or else at `default`.
    pub fn new(file: &mut ModelFile, input: usize, arguments: &Arguments, default: Option<Size>) -> Result<Self> {
        let port = &file.signature.inputs[input];
        let (channels, is_planar, declared) = match port.shape[port.shape.len().saturating_sub(3)..] {
            [Some(channels @ (1 | 3)), height, width] if port.shape.len() <= 4 => (channels, true, [width, height]),
            [height, width, Some(channels @ (1 | 3))] if port.shape.len() <= 4 => (channels, false, [width, height]),
            [None, height, width] if port.shape.len() == 4 => (3, true, [width, height]),
            _ => bail!(
                "the model's input `{}` is no picture, of 1 or 3 channels before or after its rows and columns",
                port.name
            ),
        };
        let own = declared[0].zip(declared[1]).map(Size::from).filter(|_| default.is_some());
        let size = numbers(arguments, "size")?.or(own).or(default).map(check_size).transpose()?;
        let layout = Self {
            size,
            channels,
            is_planar,
            has_batch: port.shape.len() == 4,
            takes_bytes: port.element == Some(Element::Byte),
        };
        file.reshape(input, layout.shape(size.map_or([None; 2], |size| size.map(Some)), Some));
        Ok(layout)
    }

    fn shape<T>(&self, [width, height]: [T; 2], fixed: fn(usize) -> T) -> Vec<T> {
        let mut shape = vec![height, width];
        shape.insert(if self.is_planar { 0 } else { 2 }, fixed(self.channels));
        self.has_batch.then(|| fixed(1)).into_iter().chain(shape).collect()
    }

    /// A black picture, and its size.
    pub fn blank(&self) -> (Tensor, Size) {
        let size = self.size.unwrap_or([2 * STRIDE; 2]);
        (
            Tensor {
                shape: self.shape(size, |size| size),
                data: Data::Floats(vec![0.0; size[0] * size[1] * self.channels]),
            },
            size,
        )
    }
}

/// Where a picture lies in a model's input.
pub struct Placement {
    pub picture: Size,
    pub input: Size,
    inner: Area,
}

impl Placement {
    pub fn in_picture(&self, Area { left, top, width, height }: Area) -> Area {
        let [x, y] = [self.picture[0] as f64 / self.inner.width, self.picture[1] as f64 / self.inner.height];
        Area::new([(left - self.inner.left) * x, (top - self.inner.top) * y, width * x, height * y])
    }
}

pub struct Preparation {
    layout: Layout,
    fit: Fit,
    /// For each of the model's channels, which of a pixel's it is, and the factor and the offset of a level.
    channels: [(usize, f32, f32); 3],
}

impl Preparation {
    /// `usual` is what the parameters leave unsaid.
    pub fn new(layout: Layout, usual: Style, arguments: &Arguments) -> Result<Self> {
        let usual = if layout.takes_bytes { Style::new(usual.fit, usual.is_rgb, 1.0) } else { usual };
        let fit = match arguments.text("fit") {
            Some("stretch") => Fit::Stretch,
            Some("letterbox") if usual.fit != Fit::Cornered => Fit::Letterbox,
            Some("crop") => Fit::Crop,
            _ => usual.fit,
        };
        let is_rgb = arguments.text("channels").map_or(usual.is_rgb, |order| order == "rgb");
        let scale = arguments.number("scale").map_or(usual.scale, |scale| scale as f32);
        let (mean, std) =
            (numbers(arguments, "mean")?.unwrap_or(usual.mean), numbers(arguments, "std")?.unwrap_or(usual.std));
        if !std.iter().all(|&std| std > 0.0) {
            return Err(Error::new("`std` must be above zero"));
        }
        let channels = [0, 1, 2].map(|at| (if is_rgb { 2 - at } else { at }, scale / std[at], -mean[at] / std[at]));
        Ok(Self { layout, fit, channels })
    }

    fn levels(&self, frame: &Frame) -> Vec<f32> {
        let (pixels, level) =
            (frame.pixels(), |level: u8, (_, factor, offset): (usize, f32, f32)| f32::from(level) * factor + offset);
        let mut levels = Vec::with_capacity(pixels.len() * self.layout.channels);
        match self.layout {
            Layout { channels: 1, .. } => {
                levels.extend(pixels.iter().map(|&pixel| level(brightness(pixel), self.channels[0])))
            }
            Layout { is_planar: true, .. } => self
                .channels
                .into_iter()
                .for_each(|channel| levels.extend(pixels.iter().map(|pixel| level(pixel[channel.0 % 3], channel)))),
            _ => levels
                .extend(pixels.iter().flat_map(|pixel| self.channels.map(|channel| level(pixel[channel.0], channel)))),
        }
        levels
    }

    pub fn apply(&self, bytes: &[u8]) -> Result<(Tensor, Placement), Fault> {
        let picture = Picture::open(bytes)?;
        let whole = picture.size;
        let input = self.layout.size.unwrap_or_else(|| {
            let fitted = if whole.iter().any(|&side| side > LONGEST_SIDE) {
                edit::scaled_to(whole, [LONGEST_SIDE; 2], f64::min)
            } else {
                whole
            };
            fitted.map(|side| side.next_multiple_of(STRIDE))
        });
        let inner = match self.fit {
            Fit::Stretch => input,
            Fit::Letterbox | Fit::Cornered => edit::scaled_to(whole, input, f64::min),
            Fit::Crop => {
                edit::scaled_to(whole, input.map(|side| (side as f64 / CROPPED_SHARE).round() as usize), f64::max)
            }
        };
        let corner = [0, 1].map(|axis| {
            if self.fit == Fit::Cornered { 0.0 } else { ((input[axis] as f64 - inner[axis] as f64) / 2.0).trunc() }
        });
        let frame = edit::resize(picture.decode(inner)?, inner)?;
        let frame = match self.fit {
            Fit::Crop => edit::crop(&frame, Area::new([-corner[0], -corner[1], input[0] as f64, input[1] as f64]))?,
            _ => edit::pad(frame, input, corner.map(|place| place as usize))?,
        };
        let tensor = Tensor { shape: self.layout.shape(input, |size| size), data: Data::Floats(self.levels(&frame)) };
        Ok((
            tensor,
            Placement {
                picture: whole,
                input,
                inner: Area::new([corner[0], corner[1], inner[0] as f64, inner[1] as f64]),
            },
        ))
    }
}
