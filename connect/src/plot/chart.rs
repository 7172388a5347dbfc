//! `chart`: an array as a line, in a PNG picture that an alert can carry.

use millrace_core::Type::{self, Blob, Double, Text};
use millrace_core::data::array;
use millrace_core::registry::{Function, Outcome};
use millrace_core::{Error, Fault, Result, Value};
use plotters::prelude::{BitMapBackend, IntoDrawingArea};

use super::draw::{self, Labels};
use super::series::Series;

/// Narrower than a plot in a file, so that it can be read on a phone.
const SIZE: (u32, u32) = (760, 380);

fn png_of(series: &Series, labels: &Labels) -> Result<Vec<u8>> {
    let (mut pixels, mut file) = (vec![0; (SIZE.0 * SIZE.1 * 3) as usize], Vec::new());
    draw::chart_on(
        &BitMapBackend::with_buffer(&mut pixels, SIZE).into_drawing_area(),
        &[(String::new(), series.points())],
        labels,
        0,
    )?;
    let mut encoder = png::Encoder::new(&mut file, SIZE.0, SIZE.1);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Balanced);
    encoder.write_header().and_then(|mut writer| writer.write_image_data(&pixels)).map_err(Error::new)?;
    Ok(file)
}

fn chart(args: &[Value]) -> Outcome {
    let (mut series, step) = (Series::default(), args.get(1).map_or(1.0, Value::double));
    for (index, item) in array::items(&Double, args[0].bytes()).enumerate() {
        series.push((index as f64 * step, super::number(&item, &Double)));
    }
    let [title, x, y] = [2, 3, 4].map(|index| args.get(index).map_or("", Value::text).to_owned());
    png_of(&series, &Labels { title, x, y, is_x_time: false })
        .map(Value::from)
        .map_err(|error| Fault::new("bad chart", error))
}

/// It takes the values, the step between them, a title and the labels of x and y. Any but the first can be left off.
pub fn functions() -> impl Iterator<Item = Function> {
    let parameters = [Type::array_of(Double), Double, Text, Text, Text];
    (1..=parameters.len()).map(move |count| Function::new("chart", &parameters[..count], Blob, chart))
}
