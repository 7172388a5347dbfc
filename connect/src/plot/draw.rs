use std::ops::Range;

use millrace_core::{Error, Result, text};
use plotters::prelude::*;

use super::series::Point;

pub struct Labels {
    pub title: String,
    pub x: String,
    pub y: String,
    /// Whether x is in microseconds since 1970.
    pub is_x_time: bool,
}

/// Okabe and Ito's, which people with colour blindness can tell apart, and then some darker ones.
const COLOURS: [u32; 12] = [
    0x0072B2, 0x009E73, 0xD55E00, 0xCC79A7, 0xE69F00, 0x56B4E9, 0x000000, 0x882255, 0x999933, 0x332288, 0x888888,
    0x117733,
];

pub fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// XML cannot hold control characters.
pub fn shown(text: &str) -> String {
    text.chars()
        .take(100)
        .map(|c| if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') { ' ' } else { c })
        .collect()
}

/// With this share of it as room at each end.
fn range(values: impl Iterator<Item = f64>, margin: f64) -> Range<f64> {
    let (low, high) = values
        .fold(None, |ends, value| Some(ends.map_or((value, value), |(low, high)| (value.min(low), value.max(high)))))
        .unwrap_or((0.0, 1.0));
    // Too narrow a range has no ticks.
    let least = (low.abs() * 1e-12).max(1e-100);
    let room = if high - low > least { (high - low) * margin } else { (low.abs() * 0.01).max(0.5) };
    low - room..high + room
}

pub fn tick(value: &f64) -> String {
    match value.abs() {
        size if size == 0.0 || (1e-4..1e9).contains(&size) => format!("{}", (value * 1e9).round() / 1e9 + 0.0),
        _ => format!("{value:.3e}"),
    }
}

/// An SVG file uses the font only to measure text.
pub fn load_font() {
    static LOADED: std::sync::Once = std::sync::Once::new();
    LOADED.call_once(|| {
        let loaded = plotters::style::register_font("sans-serif", FontStyle::Normal, text::FONT);
        assert!(loaded.is_ok(), "the font is valid");
    });
}

pub fn chart(lines: &[(String, Vec<Point>)], labels: &Labels, left_out: u64) -> Result<String> {
    let mut picture = String::new();
    chart_on(&SVGBackend::with_string(&mut picture, (1000, 440)).into_drawing_area(), lines, labels, left_out)?;
    Ok(picture)
}

pub fn chart_on<B: DrawingBackend>(
    area: &DrawingArea<B, plotters::coord::Shift>,
    lines: &[(String, Vec<Point>)],
    labels: &Labels,
    left_out: u64,
) -> Result<()> {
    load_font();
    let points = || lines.iter().flat_map(|(_, points)| points);
    let (xs, ys) = (range(points().map(|point| point.0), 0.0), range(points().map(|point| point.1), 0.04));
    let format = match (xs.end - xs.start) as i64 {
        span if span > text::DAY => "%Y-%m-%d %H:%M",
        span if span > 10 * text::SECOND => "%H:%M:%S",
        _ => "%H:%M:%S%.3f",
    };
    let time = |micros: &f64| {
        let mut out = Vec::new();
        text::write_formatted_time(*micros as i64, format, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    };
    let remark = if left_out > 0 { format!(" ({left_out} rows of further lines are left out)") } else { String::new() };

    area.fill(&WHITE).map_err(Error::new)?;
    let mut builder = ChartBuilder::on(area);
    builder
        .caption(shown(&labels.title) + &remark, ("sans-serif", 22))
        .margin(12)
        .margin_right(50)
        .x_label_area_size(44)
        .y_label_area_size(80);
    let mut chart = builder.build_cartesian_2d(xs, ys).map_err(Error::new)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style(("sans-serif", 15))
        .x_desc(shown(&labels.x))
        .y_desc(shown(&labels.y))
        .x_labels(if labels.is_x_time { 7 } else { 12 })
        .x_label_formatter(if labels.is_x_time { &time } else { &tick })
        .y_label_formatter(&tick)
        .draw()
        .map_err(Error::new)?;
    for (index, (name, points)) in lines.iter().enumerate() {
        let colour = colour(index);
        let line =
            LineSeries::new(points.iter().copied(), colour.filled()).point_size(if points.len() == 1 { 3 } else { 0 });
        let drawn = chart.draw_series(line).map_err(Error::new)?;
        drawn.label(shown(name)).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(3)));
    }
    if lines.iter().any(|(name, _)| !name.is_empty()) {
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15)).background_style(WHITE.mix(0.8));
        legend.draw().map_err(Error::new)?;
    }
    area.present().map_err(Error::new)
}
