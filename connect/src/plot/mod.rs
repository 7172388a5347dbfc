//! The `plot` connector: a line chart in an SVG file.

pub mod chart;
mod draw;
pub mod map;
mod picture;
mod series;

use std::collections::BTreeMap;

use draw::Labels;
use millrace_core::data::array;
use millrace_core::io::Writing;
use millrace_core::registry::{Arguments, Connector, Kind, Parameter, SinkResult};
use millrace_core::{Batch, Registry, Result, Schema, Type, Value, bail, text};
use picture::{Picture, check_path, sink_for};
use series::Series;

/// More could not be told apart.
const MAX_LINES: usize = 12;

pub const CONNECTOR: Connector = Connector {
    prepare_sink: |plan, rows, sink, _| Axes::new(&sink.arguments, plan.schema(rows)).map(|_| rows),
    is_aside: true,
    ..Connector::sink(
        "plot",
        &[
            Parameter::required("path", Kind::Path),
            Parameter::required("y", Kind::List),
            Parameter::optional("x", Kind::Text),
            Parameter::optional("step", Kind::Text),
            Parameter::optional("by", Kind::List),
            Parameter::optional("x_max", Kind::Number),
            Parameter::optional("title", Kind::Text),
            Parameter::optional("x_label", Kind::Text),
            Parameter::optional("y_label", Kind::Text),
        ],
        sink,
    )
};

/// Which fields are drawn.
struct Axes {
    /// The place of a number, or the distance between the items of an array.
    x: Option<usize>,
    ys: Vec<usize>,
    by: Vec<usize>,
    is_array: bool,
    x_max: f64,
}

impl Axes {
    fn new(arguments: &Arguments, schema: &Schema) -> Result<Self> {
        let columns =
            |name: &str| arguments.list(name).iter().map(|name| schema.index_of(name)).collect::<Result<Vec<_>>>();
        let (ys, by) = (columns("y")?, columns("by")?);
        let is_array = ys.iter().any(|&y| schema[y].ty.element().is_some());
        let is_drawable = |ty: &Type| ty.element().is_some() == is_array && ty.element().unwrap_or(ty).is_number();
        if ys.is_empty() || !ys.iter().all(|&y| is_drawable(&schema[y].ty)) {
            bail!("`y` must name numbers, or else arrays of numbers");
        }
        let (own, other) = if is_array { ("step", "x") } else { ("x", "step") };
        if arguments.text(other).is_some() {
            bail!("numbers are placed by `x`, and the items of an array by `step`");
        }
        let x = arguments.text(own).map(|name| schema.index_of(name)).transpose()?;
        if x.is_some_and(|x| !schema[x].ty.is_number() && (is_array || !schema[x].ty.is_time())) {
            bail!("`{own}` must name a number{}", if is_array { "" } else { " or a timestamp" });
        }
        check_path(arguments)?;
        Ok(Self { x, ys, by, is_array, x_max: arguments.number("x_max").unwrap_or(f64::INFINITY) })
    }
}

struct Plot {
    axes: Axes,
    labels: Labels,
    schema: Schema,
    lines: BTreeMap<(String, usize), Series>,
    /// Rows that would have begun a line too many.
    left_out: u64,
}

fn sink(arguments: &Arguments, writing: Writing, _: &Registry) -> SinkResult {
    let (name, shape) = &writing.streams[0];
    let (axes, schema) = (Axes::new(arguments, &shape.schema)?, shape.schema.clone());
    let label = |parameter: &str, default: &str| arguments.text(parameter).unwrap_or(default).to_owned();
    let labels = Labels {
        title: label("title", name),
        x: label("x_label", arguments.text("x").unwrap_or_default()),
        y: label("y_label", &shape.names(&axes.ys)),
        is_x_time: axes.x.is_some_and(|x| schema[x].ty.is_time()),
    };
    sink_for(Plot { axes, labels, schema, lines: BTreeMap::new(), left_out: 0 }, arguments)
}

/// NaN for null.
fn number(value: &Value, ty: &Type) -> f64 {
    match ty {
        _ if value.is_null() => f64::NAN,
        Type::Double => value.double(),
        Type::Money => value.word() as f64 / millrace_core::data::MONEY_SCALE as f64,
        _ => value.word() as f64,
    }
}

impl Picture for Plot {
    fn draw(&self) -> Result<String> {
        let name = |(key, y): &(String, usize)| match self.axes.ys.len() > 1 {
            true => format!("{key} {}", self.schema[*y].name),
            false => key.clone(),
        };
        let lines: Vec<_> = self.lines.iter().map(|(line, series)| (name(line), series.points())).collect();
        draw::chart(&lines, &self.labels, self.left_out)
    }

    fn take(&mut self, batch: &Batch, row: usize) {
        let (Axes { x, ys, by, is_array, x_max }, schema) = (&self.axes, &self.schema);
        let cell = |column: usize| (batch.columns[column].value(row), &schema[column].ty);
        let key = by
            .iter()
            .map(|&column| cell(column))
            .map(|(value, ty)| text::to_string(&value, ty))
            .collect::<Vec<_>>()
            .join(" ");
        let x = x.map(cell).map(|(value, ty)| number(&value, ty));
        for &y in ys {
            let line = (key.clone(), y);
            if self.lines.len() == MAX_LINES && !self.lines.contains_key(&line) {
                self.left_out += 1;
                break;
            }
            let (series, (value, ty)) = (self.lines.entry(line).or_default(), cell(y));
            if let Some(element) = ty.element().filter(|_| *is_array) {
                *series = Series::default();
                let items = array::items(element, value.bytes()).enumerate();
                let points = items.map(|(index, item)| (index as f64 * x.unwrap_or(1.0), number(&item, element)));
                points.take_while(|(x, _)| x <= x_max).for_each(|point| series.push(point));
            } else if x.is_none_or(|x| x <= *x_max) {
                series.push((x.unwrap_or(series.count as f64), number(&value, ty)));
            }
        }
    }
}
