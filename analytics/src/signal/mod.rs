//! From rows to unbroken runs of samples for each key, and from those to rows.

pub mod filtering;
pub mod framing;
mod intake;
mod settings;
mod stretch;

use millrace_core::plan::{Demand, Shape};
use millrace_core::registry::Arguments;
use millrace_core::{Expr, Plan, Result, Stream, Type, bail};
pub use settings::{Design, MAX_SIZE, Settings};

use crate::double;

/// The parameters that every signal function has, and then its own.
macro_rules! parameters {
    ($($name:literal: $kind:expr),* $(,)?) => {{
        use millrace_core::registry::{Kind::*, Parameter};
        &[
            Parameter::required("input", Expression),
            Parameter::optional("by", Expressions),
            Parameter::optional("rate", Expression),
            Parameter::optional("scale", Expression),
            Parameter::optional("time", Expression),
            Parameter::optional("tolerance", Duration),
            $(Parameter::optional($name, $kind),)*
        ]
    }};
}
pub(crate) use parameters;

/// A number for each row.
#[derive(Clone, Copy, Debug)]
enum Given {
    Constant(f64),
    Column(usize),
}

impl Given {
    fn column(&self) -> Option<&usize> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }
}

/// Where a stream has its signal, and what goes with it.
#[derive(Clone)]
pub struct Signal {
    stream: Stream,
    /// How many of the stream's fields are the user's.
    width: usize,
    /// The user's field that holds the samples, if they are not worked out.
    pub field: Option<usize>,
    input: usize,
    is_array: bool,
    key: Vec<usize>,
    time: Option<usize>,
    /// In microseconds.
    tolerance: Option<i64>,
    scale: Given,
    speed: Option<Given>,
    /// What the analysis is designed from; the rate comes first. A list repeats its name.
    settings: Vec<(&'static str, Given)>,
}

impl Signal {
    /// `settings` names the parameters, besides `rate`, that are.
    pub fn new(plan: &mut Plan, stream: Stream, arguments: &Arguments, settings: &[&'static str]) -> Result<Self> {
        let Some(rate) = arguments.expr("rate").cloned().or_else(|| plan.field(stream, "rate").ok()) else {
            bail!("`rate` is required, in samples a second, unless the stream has a field of that name");
        };
        let mut signal = Self::counted(plan, stream, arguments)?;
        signal.settings = vec![("rate", signal.given(plan, "rate", &rate)?)];
        if let Given::Constant(rate) = signal.settings[0].1 {
            plan.assume_sample_rate(stream, rate)?;
        }
        for &name in settings {
            signal.set(plan, name, arguments.exprs(name))?;
        }
        signal.scale = arguments.expr("scale").map_or(Ok(signal.scale), |scale| signal.given(plan, "scale", scale))?;
        signal.speed = arguments.expr("speed").map(|speed| signal.given(plan, "speed", speed)).transpose()?;

        signal.time =
            plan.own_time(stream, arguments.expr("time"))?.map(|time| signal.place(plan, time)).transpose()?;
        Ok(Self { tolerance: arguments.whole("tolerance"), ..signal })
    }

    /// A signal that knows no time: its rate is one.
    pub fn counted(plan: &mut Plan, stream: Stream, arguments: &Arguments) -> Result<Self> {
        let input = arguments.expr("input").expect("the input is required");
        let samples = match input.ty.element() {
            Some(element) if element.is_number() => input.clone().to(&Type::array_of(Type::Double))?,
            _ => double("input", input)?,
        };
        let (width, is_array) = (plan.schema(stream).len(), !samples.ty.is_word());
        let (stream, mut key) = plan.columns_for(stream, &[arguments.exprs("by"), &[samples]].concat())?;
        Ok(Self {
            stream,
            width,
            field: input.as_column(),
            input: key.pop().expect("the input was placed last"),
            is_array,
            key,
            time: None,
            tolerance: None,
            scale: Given::Constant(1.0),
            speed: None,
            settings: vec![("rate", Given::Constant(1.0))],
        })
    }

    fn place(&mut self, plan: &mut Plan, expr: Expr) -> Result<usize> {
        let (stream, columns) = plan.columns_for(self.stream, &[expr])?;
        self.stream = stream;
        Ok(columns[0])
    }

    fn given(&mut self, plan: &mut Plan, name: &str, expr: &Expr) -> Result<Given> {
        if expr.ty.element().is_some() {
            bail!("`{name}` cannot be an array field; list its items, as in [edges[0], edges[1]]");
        }
        let expr = double(name, expr)?;
        Ok(match expr.constant()? {
            Some(value) if value.is_null() || !value.double().is_finite() => bail!("`{name}` must be a finite number"),
            Some(value) => Given::Constant(value.double()),
            None => Given::Column(self.place(plan, expr)?),
        })
    }

    pub fn set(&mut self, plan: &mut Plan, name: &'static str, exprs: &[Expr]) -> Result<()> {
        for expr in exprs {
            let given = self.given(plan, name, expr)?;
            self.settings.push((name, given));
        }
        Ok(())
    }

    /// How many numbers a setting has.
    pub fn count_of(&self, name: &str) -> usize {
        self.settings.iter().filter(|(own, _)| *own == name).count()
    }

    pub fn constant_speed(&self) -> Option<f64> {
        if let Some(Given::Constant(rpm)) = self.speed { Some(rpm.abs()) } else { None }
    }

    fn constant_settings(&self) -> Option<Vec<f64>> {
        self.settings
            .iter()
            .map(|(_, given)| if let Given::Constant(value) = given { Some(*value) } else { None })
            .collect()
    }

    /// Refuses constant settings that nothing can be designed from.
    fn check<T>(&self, design: &Design<T>) -> Result<()> {
        self.constant_settings()
            .map_or(Ok(()), |values| Settings::new(self, &values, &[]).and_then(|settings| design(&settings)).map(drop))
    }

    fn demand(&self, input: &Shape, wanted: &Demand) -> Demand {
        let numbers = self.settings.iter().map(|(_, given)| given).chain([&self.scale]).chain(&self.speed);
        let columns = numbers.filter_map(Given::column).chain(&self.key).chain(&self.time).chain([&self.input]);
        wanted.passed_on(input.schema.len()).with_columns(columns)
    }

    fn describe(&self, input: &Shape) -> String {
        let setting = |(name, given): &(&str, Given)| match *given {
            Given::Constant(value) => format!(", {name} {value}"),
            Given::Column(column) => format!(", {name} {}", input.schema[column].name),
        };
        let time = self.time.map_or(String::new(), |time| format!(", time {}", input.schema[time].name));
        let settings: String = self.settings.iter().map(setting).collect();
        format!("of {}{}{settings}{time}", input.schema[self.input].name, input.by(&[&self.key]))
    }
}
