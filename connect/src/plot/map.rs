//! The `map` connector: fences, tracks and marks in an SVG file.

use std::collections::{BTreeMap, VecDeque};

use geo::Geometry;
use millrace_core::io::Writing;
use millrace_core::registry::{Arguments, Connector, Kind, Parameter, SinkResult};
use millrace_core::{Batch, Error, Registry, Result, Schema, Type, bail};
use plotters::prelude::*;
use wkt::TryFromWkt;

use super::draw::{colour, shown, tick};
use super::picture::{Picture, check_path, sink_for};
use super::series::Point;

const SIZE: (u32, u32) = (1000, 800);
/// Room for the title and the axes.
const FRAME: (f64, f64) = (130.0, 100.0);
const METRES_IN_A_DEGREE: f64 = 111_200.0;
/// What is kept. The title counts the rest.
const MAX_VERTICES: usize = 300_000;
const MAX_TRACKS: usize = 100;
const MAX_TRACK_POINTS: usize = 2000;
const MAX_MARKS: usize = 500;
/// With more, their names would hide the map.
const MAX_LABELS: usize = 30;

pub const CONNECTOR: Connector = Connector {
    prepare_sink: |plan, rows, sink, _| {
        check_path(&sink.arguments).and_then(|()| columns(plan.schema(rows))).map(|_| rows)
    },
    is_aside: true,
    ..Connector::sink("map", &[Parameter::required("path", Kind::Path), Parameter::optional("title", Kind::Text)], sink)
};

const FIELDS: [(&str, Type); 7] = [
    ("fence", Type::Text),
    ("shape", Type::Text),
    ("radius", Type::Double),
    ("track", Type::Text),
    ("mark", Type::Text),
    ("lon", Type::Double),
    ("lat", Type::Double),
];

fn columns(schema: &Schema) -> Result<[Option<usize>; 7]> {
    let columns = FIELDS.map(|(name, _)| schema.position(name));
    if let Some(((name, ty), _)) =
        FIELDS.iter().zip(columns).find(|((_, ty), column)| column.is_some_and(|column| schema[column].ty != *ty))
    {
        bail!("a map's field `{name}` must be of type {ty}");
    }
    let [_, shape, .., lon, lat] = columns;
    if shape.or(lon.and(lat)).is_none() {
        bail!("a map needs a field `shape`, or `lon` and `lat`")
    } else {
        Ok(columns)
    }
}

/// Every so many of its points, and its last.
#[derive(Default)]
struct Track {
    points: Vec<Point>,
    halvings: u32,
    count: u64,
    last: Point,
}

impl Track {
    fn push(&mut self, point: Point) {
        if self.points.len() == MAX_TRACK_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
        self.points.extend(self.count.is_multiple_of(1 << self.halvings).then_some(point));
        (self.count, self.last) = (self.count + 1, point);
    }
}

#[derive(Default)]
struct Map {
    columns: [Option<usize>; 7],
    title: String,
    /// Each name's outlines. A fence with no name has one made up, after a NUL.
    fences: BTreeMap<String, Vec<Vec<Point>>>,
    vertices: usize,
    tracks: BTreeMap<String, Track>,
    marks: VecDeque<(String, Point)>,
    left_out: u64,
}

fn sink(arguments: &Arguments, writing: Writing, _: &Registry) -> SinkResult {
    let (name, shape) = &writing.streams[0];
    sink_for(
        Map {
            columns: columns(&shape.schema)?,
            title: arguments.text("title").unwrap_or(name).into(),
            ..Map::default()
        },
        arguments,
    )
}

fn is_on_globe(&(lon, lat): &Point) -> bool {
    lon.abs() <= 360.0 && lat.abs() <= 90.1
}

fn outlines(geometry: Geometry, radius: f64) -> Vec<Vec<Point>> {
    let path = |line: &geo::LineString| line.coords().map(|coord| (coord.x, coord.y)).collect();
    let all = |parts: Vec<Geometry>| parts.into_iter().flat_map(|part| outlines(part, radius)).collect();
    match geometry {
        Geometry::Point(centre) => {
            let (height, turn) =
                (radius / METRES_IN_A_DEGREE, |step: i32| (f64::from(step) * 7.5).to_radians().sin_cos());
            vec![
                (0..=48)
                    .map(turn)
                    .map(|(x, y)| (centre.x() + x * height / centre.y().to_radians().cos(), centre.y() + y * height))
                    .collect(),
            ]
        }
        Geometry::LineString(line) => vec![path(&line)],
        Geometry::Polygon(polygon) => [polygon.exterior()].into_iter().chain(polygon.interiors()).map(path).collect(),
        Geometry::MultiLineString(parts) => parts.iter().map(path).collect(),
        Geometry::MultiPolygon(parts) => all(parts.into_iter().map(Geometry::from).collect()),
        Geometry::GeometryCollection(parts) => all(parts.0),
        _ => Vec::new(),
    }
}

impl Picture for Map {
    fn take(&mut self, batch: &Batch, row: usize) {
        let [fence, shape, radius, track, mark, lon, lat] = self
            .columns
            .map(|column| column.map(|column| batch.columns[column].value(row)).filter(|value| !value.is_null()));
        let (name, point) = (
            |value: &Option<millrace_core::Value>| value.as_ref().map_or(String::new(), |value| value.text().into()),
            lon.zip(lat),
        );
        let point = point.map(|(lon, lat)| (lon.double(), lat.double())).filter(is_on_globe);
        let shape = shape.or(point.filter(|_| radius.is_some()).map(|(lon, lat)| format!("POINT({lon} {lat})").into()));
        match (shape, point) {
            (None, None) if let Some(removed) = self.fences.remove(&name(&fence)) => {
                self.vertices -= removed.iter().map(Vec::len).sum::<usize>()
            }
            (Some(shape), _) if self.vertices < MAX_VERTICES && shape.text().matches(['C', 'c']).count() < 100 => {
                let radius = radius.map_or(0.0, |radius| radius.double());
                let mut paths = Geometry::try_from_wkt_str(shape.text().trim_start_matches("SRID=4326;"))
                    .map_or(Vec::new(), |geometry| outlines(geometry, radius));
                paths.retain(|path| path.iter().all(is_on_globe));
                self.left_out += u64::from(paths.is_empty());
                self.vertices += paths.iter().map(Vec::len).sum::<usize>();
                let replaced =
                    self.fences.insert(fence.map_or(format!("\0{}", self.vertices), |name| name.text().into()), paths);
                self.vertices -= replaced.iter().flatten().map(Vec::len).sum::<usize>();
            }
            (None, Some(point)) if mark.is_some() => {
                self.marks.push_back((name(&mark), point));
                self.left_out += u64::from(self.marks.len() > MAX_MARKS && self.marks.pop_front().is_some());
            }
            (None, Some(point)) if self.tracks.len() < MAX_TRACKS || self.tracks.contains_key(&name(&track)) => {
                self.tracks.entry(name(&track)).or_default().push(point);
            }
            _ => self.left_out += 1,
        }
    }

    fn draw(&self) -> Result<String> {
        let tracks: Vec<(&String, Vec<Point>)> =
            self.tracks.iter().map(|(name, track)| (name, [&track.points[..], &[track.last]].concat())).collect();
        let points = || {
            self.fences
                .values()
                .flatten()
                .chain(tracks.iter().map(|(_, path)| path))
                .flatten()
                .chain(self.marks.iter().map(|(_, point)| point))
        };
        let ends = |axis: fn(&Point) -> f64| {
            points()
                .map(axis)
                .fold(None, |ends, at| Some(ends.map_or((at, at), |(low, high)| (at.min(low), at.max(high)))))
        };
        let ((west, east), (south, north)) =
            (ends(|point| point.0).unwrap_or_default(), ends(|point| point.1).unwrap_or_default());
        // A metre is as long across as up, at the middle.
        let (squeeze, room) = (
            south.midpoint(north).to_radians().cos().max(0.1),
            (f64::from(SIZE.0) - FRAME.0, f64::from(SIZE.1) - FRAME.1),
        );
        let pixel = ((east - west) * squeeze / room.0).max((north - south) / room.1).max(1e-7) * 1.1;
        let range = |middle: f64, span: f64| middle - span / 2.0..middle + span / 2.0;
        let remark = if self.left_out > 0 { format!(" ({} rows are left out)", self.left_out) } else { String::new() };

        let mut picture = String::new();
        super::draw::load_font();
        let area = SVGBackend::with_string(&mut picture, SIZE).into_drawing_area();
        area.fill(&WHITE).map_err(Error::new)?;
        let mut builder = ChartBuilder::on(&area);
        builder
            .caption(shown(&self.title) + &remark, ("sans-serif", 22))
            .margin(12)
            .margin_right(38)
            .x_label_area_size(44)
            .y_label_area_size(80);
        let (xs, ys) =
            (range(west.midpoint(east), pixel * room.0 / squeeze), range(south.midpoint(north), pixel * room.1));
        let mut chart = builder.build_cartesian_2d(xs, ys).map_err(Error::new)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(BLACK.mix(0.06))
            .label_style(("sans-serif", 15))
            .x_desc("longitude")
            .y_desc("latitude");
        mesh.x_label_formatter(&tick).y_label_formatter(&tick).draw().map_err(Error::new)?;

        let thinned = |path: &[Point]| {
            let mut path = path.to_vec();
            path.dedup_by_key(|(x, y)| ((*x * squeeze / pixel) as i64, (*y / pixel) as i64));
            path
        };
        let (grey, font) = (RGBColor(90, 90, 90), ("sans-serif", 15).into_font());
        chart
            .draw_series(self.fences.values().flatten().map(|path| PathElement::new(thinned(path), grey)))
            .map_err(Error::new)?;
        for (index, (name, path)) in tracks.iter().enumerate() {
            let colour = colour(index);
            let drawn =
                chart.draw_series([PathElement::new(thinned(path), colour.stroke_width(2))]).map_err(Error::new)?;
            if tracks.len() <= MAX_LABELS {
                drawn
                    .label(shown(name))
                    .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], colour.stroke_width(3)));
            }
        }
        let top = |paths: &Vec<Vec<Point>>| paths.iter().flatten().copied().max_by(|a, b| a.1.total_cmp(&b.1));
        let named = self.fences.iter().filter(|(name, _)| self.fences.len() <= MAX_LABELS && !name.starts_with('\0'));
        let label = |name: &str, point: Point, colour: &RGBColor| {
            EmptyElement::at(point) + Text::new(shown(name), (7, -17), font.color(colour))
        };
        chart
            .draw_series(named.filter_map(|(name, paths)| Some(label(name, top(paths)?, &grey))))
            .map_err(Error::new)?;
        chart
            .draw_series(self.marks.iter().map(|(_, point)| Circle::new(*point, 5, RED.filled())))
            .map_err(Error::new)?;
        let marks = self.marks.iter().filter(|_| self.marks.len() <= MAX_LABELS);
        chart.draw_series(marks.map(|(name, point)| label(name, *point, &RED))).map_err(Error::new)?;
        if tracks.len() <= MAX_LABELS && tracks.iter().any(|(name, _)| !name.is_empty()) {
            let mut legend = chart.configure_series_labels();
            legend
                .position(SeriesLabelPosition::UpperLeft)
                .label_font(font.clone())
                .background_style(WHITE.mix(0.8))
                .draw()
                .map_err(Error::new)?;
        }
        area.present().map_err(Error::new)?;
        drop((chart, area));
        Ok(picture)
    }
}
