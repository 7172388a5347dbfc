//! Where a stream has its coordinates, and its objects and their times.

use millrace_core::registry::Arguments;
use millrace_core::runtime::Context;
use millrace_core::{Batch, Expr, Fault, Plan, Result, Stream, Type, bail};
use serde::{Deserialize, Serialize};

use crate::space::{Point, Space};

pub const XS: &[&str] = &["lon", "longitude", "lng", "long", "x"];
pub const YS: &[&str] = &["lat", "latitude", "y"];

/// The parameters that say where a row is, and then a function's own.
macro_rules! parameters {
    ($($name:literal: $kind:expr),* $(,)?) => {{
        use millrace_core::registry::{Kind::*, Parameter};
        &[
            Parameter::optional("x", Expression),
            Parameter::optional("y", Expression),
            Parameter::optional("coordinates", Choice(&["geographic", "cartesian"])),
            $(Parameter::optional($name, $kind),)*
        ]
    }};
}
pub(crate) use parameters;

pub fn space(arguments: &Arguments) -> Space {
    if arguments.text("coordinates") == Some("cartesian") { Space::Plane } else { Space::Globe }
}

#[derive(Clone)]
pub struct Positions {
    /// With a column for each expression.
    pub stream: Stream,
    pub space: Space,
    /// The columns of x and y.
    pub axes: [usize; 2],
    /// For objects that are followed.
    pub key: Vec<usize>,
    pub time: Option<usize>,
    /// What the user calls x, y and the time.
    pub names: Vec<String>,
}

impl Positions {
    pub fn new(plan: &mut Plan, input: Stream, arguments: &Arguments) -> Result<Self> {
        let fields = plan.fields(input);
        let axis = |name: &str, usual: &[&str]| -> Result<(String, Expr)> {
            let named = usual.iter().find_map(|usual| fields.iter().find(|(own, _)| own.eq_ignore_ascii_case(usual)));
            match arguments.expr(name).or(named.map(|(_, expr)| expr)) {
                Some(expr) if expr.ty.is_number() => Ok((
                    expr.as_column().map_or(name.into(), |column| fields[column].0.clone()),
                    expr.clone().to(&Type::Double)?,
                )),
                Some(expr) => bail!("`{name}` must be a number, but this is of type {}", expr.ty),
                None => bail!("`{name}` is required, unless the stream has a field `{}`", usual[0]),
            }
        };
        let (names, exprs): (Vec<String>, Vec<Expr>) = [axis("x", XS)?, axis("y", YS)?].into_iter().unzip();
        let (stream, columns) = plan.columns_for(input, &exprs)?;
        Ok(Self { stream, space: space(arguments), axes: [columns[0], columns[1]], key: Vec::new(), time: None, names })
    }

    /// With the parameters `by` and `time`.
    pub fn of_objects(plan: &mut Plan, input: Stream, arguments: &Arguments) -> Result<Self> {
        let (mut own, Some(time)) = (Self::new(plan, input, arguments)?, plan.own_time(input, arguments.expr("time"))?)
        else {
            bail!("`time` is required, unless the stream has one timestamp");
        };
        own.names.push(time.as_column().map_or("time".into(), |column| plan.schema(input)[column].name.clone()));
        let exprs = [arguments.exprs("by"), &[time]].concat();
        (own.stream, own.key) = plan.columns_for(own.stream, &exprs)?;
        own.time = own.key.pop();
        Ok(own)
    }

    pub fn columns(&self) -> impl Iterator<Item = &usize> {
        self.axes.iter().chain(&self.key).chain(&self.time)
    }

    /// Rejects the rows that are nowhere or have no time, and gives the others with their points.
    pub fn checked(&self, batch: Batch, context: &mut Context) -> (Batch, Vec<Point>) {
        let [xs, ys] = self.axes.map(|column| batch.columns[column].doubles(batch.len()));
        let points: Vec<Point> = xs.iter().zip(&*ys).map(|(&x, &y)| [x, y]).collect();
        let timed = self.time.and_then(|time| batch.columns[time].validity(batch.len()));
        if timed.is_none() && points.iter().fold(true, |all, &point| all & self.space.holds(point)) {
            return (batch, points);
        }
        // A delete may have only its key.
        let fault = |row: usize| match batch.change(row).op.adds() {
            true if !self.space.holds(points[row]) => Some(self.space.misfit(points[row])),
            true if timed.as_ref().is_some_and(|timed| !timed.get(row)) => {
                Some(Fault::new("no time", "the position's time is empty"))
            }
            _ => None,
        };
        let kept =
            context.survivors(&batch, (0..batch.len()).filter_map(|row| Some((row as u32, fault(row)?))).collect());
        let point = |(row, point): (usize, Point)| {
            kept.get(row).then_some(if self.space.holds(point) { point } else { [0.0; 2] })
        };
        let points = points.iter().copied().enumerate().filter_map(point).collect();
        (batch.keep(&kept), points)
    }
}

/// Where an object was, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub time: i64,
    pub point: Point,
}

/// The time of an object's newest fix.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Newest {
    time: Option<i64>,
    /// The time before it leapt over a year ahead.
    before_leap: Option<i64>,
}

impl Newest {
    /// False for a fix that is older. Stamps from the far future must not silence an object that goes on as before.
    pub fn advance(&mut self, time: i64) -> bool {
        const YEAR: i64 = 365 * millrace_core::text::DAY;
        match self.time {
            Some(newest) if time - newest > YEAR => self.before_leap = Some(newest),
            Some(newest) if time < newest => match self.before_leap {
                Some(before) if (0..YEAR / 12).contains(&(time - before)) => self.before_leap = None,
                _ => return false,
            },
            _ => {}
        }
        self.time = Some(time);
        true
    }

    pub fn is_unset(&self) -> bool {
        self.time.is_none()
    }
}
