//! Where a call's fences come from, and which of their fields say what.

use millrace_core::plan::{Demand, Shape as StreamShape};
use millrace_core::registry::Arguments;
use millrace_core::{Batch, Column, Expr, Plan, Result, Schema, Stream, Type, bail};

use crate::positions::space;
use crate::shape::{Outline, Rules, Shape};

/// The parameters that say how positions and fences are read, and then a function's own.
macro_rules! parameters {
    ($($name:literal: $kind:expr),* $(,)?) => {
        $crate::positions::parameters![
            "fences": Stream, "radius": Number, "separator": Text, "proximity": Bool, "border": Choice(&["inside", "outside"]),
            $($name: $kind,)*
        ]
    };
}
pub(crate) use parameters;

/// The first columns of a prepared stream of fences. The others, and the id, are passed on.
pub const SHAPE: usize = 0;
pub const X: usize = 1;
pub const Y: usize = 2;
pub const RADIUS: usize = 3;
pub const ID: usize = 4;

#[derive(Clone)]
pub struct Declared {
    pub schema: Schema,
    pub rules: Rules,
    pub radius: Option<f64>,
    pub separator: String,
    /// Fences that are written in the call.
    pub fixed: Vec<String>,
}

fn find(fields: &mut Vec<(String, Expr)>, names: &[&str], ty: &Type) -> Result<Expr> {
    let place = names.iter().find_map(|name| fields.iter().position(|(own, _)| own.eq_ignore_ascii_case(name)));
    let Some((name, expr)) = place.map(|place| fields.remove(place)) else { return Expr::null().to(ty) };
    if expr.ty.is_number() != ty.is_number() && expr.ty != Type::Null {
        bail!("the fences' field `{name}` must be of type {ty}");
    }
    expr.to(ty)
}

impl Declared {
    /// Also gives the prepared stream, unless the fences are written in the call.
    pub fn new(plan: &mut Plan, positions: Stream, arguments: &Arguments) -> Result<(Self, Option<Stream>)> {
        let rules = Rules {
            space: space(arguments),
            has_proximity: arguments.is_true("proximity"),
            includes_border: arguments.text("border") != Some("outside"),
        };
        let (radius, separator) = (arguments.number("radius"), arguments.text("separator").unwrap_or(",").into());
        let geometry = [
            ("shape", Type::Text),
            ("x", Type::Double),
            ("y", Type::Double),
            ("radius", Type::Double),
            ("fence", Type::Long),
        ];
        let mut declared = Self { schema: geometry.into(), rules, radius, separator, fixed: Vec::new() };
        let Some(stream) = arguments.stream("fences") else {
            for expr in arguments.exprs("fences") {
                let Some(text) = expr.as_literal().filter(|_| expr.ty == Type::Text) else {
                    bail!("`fences` must be a stream, or shapes in WKT")
                };
                if let Err(problem) = Outline::parse(text.text(), &declared.separator)
                    .and_then(|outline| Shape::new(&outline, radius, &declared.rules))
                {
                    bail!(
                        "fence {}: {problem}. To read a file, declare a stream with @source",
                        declared.fixed.len() + 1
                    );
                }
                declared.fixed.push(text.text().into());
            }
            return if declared.fixed.is_empty() { bail!("`fences` is required") } else { Ok((declared, None)) };
        };

        let mut others = plan.fields(stream);
        let shape = find(&mut others, &["shape", "wkt", "geometry"], &Type::Text)?;
        let (x, y) = (
            find(&mut others, crate::positions::XS, &Type::Double)?,
            find(&mut others, crate::positions::YS, &Type::Double)?,
        );
        let radius = find(&mut others.clone(), &["radius"], &Type::Double)?;
        if shape.as_literal().is_some() && (x.as_literal().is_some() || y.as_literal().is_some()) {
            bail!("the fences need a field `shape`, or `lon` and `lat` for circles");
        }
        let Some(id) =
            ["id", "name"].iter().find_map(|name| others.iter().position(|(own, _)| own.eq_ignore_ascii_case(name)))
        else {
            bail!("the fences need a field `id` or `name`");
        };
        let id = others.remove(id).1;
        let own = declared.schema.names().map(String::from).zip([shape, x, y, radius, id]);
        let prepared = plan.project(
            stream,
            own.chain(others.into_iter().map(|(name, expr)| (format!("fence_{name}"), expr))).collect(),
        )?;
        declared.schema = plan.schema(prepared).clone();
        plan.mark_lookups(&[prepared], &[positions]);
        Ok((declared, Some(prepared)))
    }

    /// The fields that are passed on.
    pub fn fields(&self) -> &[millrace_core::Field] {
        &self.schema[ID..]
    }

    /// `wanted` has an item for each of [`fields`](Self::fields).
    pub fn demand(&self, inputs: &[&StreamShape], wanted: &[bool]) -> Option<Demand> {
        let columns = [&[true; ID + 1][..], &wanted[1..]].concat();
        (inputs.len() > 1).then_some(Demand { columns, deletes: true, empty_steps: false })
    }

    pub fn fixed_batch(&self) -> Batch {
        let count = self.fixed.len();
        let mut columns = vec![Column::Null; ID + 1];
        columns[SHAPE] = Column::from_values(&Type::Text, self.fixed.iter().map(|text| text.as_str().into()));
        columns[ID] = Column::from_words((1..=count as i64).collect());
        Batch::new(columns, Vec::new(), millrace_core::data::Steps::new(vec![0; count], vec![0; count]))
    }
}
