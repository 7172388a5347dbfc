//! `<window-calculate>`: an algorithm of the registry, with its parameters and maps.

use millrace_core::registry::{Algorithm, Arguments};
use millrace_core::{Error, Expr, Plan, Result, Schema, Stream, Type, bail};

use super::flow::Flow;
use super::schema::schema_of;
use super::windows::WindowBuilder;
use super::xml::{Element, Text};
use crate::text::{At, Parsed, error_at, unsupported};

/// ESP's algorithms that are not built.
const UNSUPPORTED: [&str; 11] = [
    "MAS",
    "SST",
    "ChangeDetection",
    "FitStat",
    "MRR",
    "Histogram",
    "ROC",
    "LagMonitor",
    "SegmentedCorrelation",
    "DistributionFitting",
    "Tokenization",
];

/// Goes before the name of each input field, so that no output of the algorithm hides it.
pub(super) const INPUT: &str = "input.";

/// Signal functions look for `rate` by name, so that is there twice.
pub(super) fn hidden(plan: &mut Plan, stream: Stream) -> Result<Stream> {
    let renamed = plan.fields(stream).into_iter().map(|(name, expr)| (format!("{INPUT}{name}"), expr));
    let fields = renamed.chain(plan.field(stream, "rate").ok().map(|rate| ("rate".into(), rate))).collect();
    plan.project(stream, fields)
}

pub fn algorithm_of(element: &Element, registry: &millrace_core::Registry) -> Parsed<Algorithm> {
    let name = element.required("algorithm")?;
    match registry.algorithm(&name.value) {
        Err(_) if UNSUPPORTED.contains(&&*name.value) => {
            Err(unsupported(name.at, format_args!("the algorithm `{}`", name.value)))
        }
        found => found.copied().at(name.at),
    }
}

/// The name and the text of each property in `section` that has one.
pub(super) fn properties<'a>(window: &'a Element, section: &str) -> Parsed<Vec<(&'a Text, &'a Text)>> {
    let Some(section) = window.child(section)? else { return Ok(Vec::new()) };
    section.allow_children(&["properties"])?;
    let filled = section.items("properties", "property")?.iter().filter(|property| !property.text.value.is_empty());
    filled.map(|property| Ok((property.required("name")?, &property.text))).collect()
}

/// The columns in a list of names. `v[1-3]` is `v1`, `v2` and `v3`, or the array `v`, of which it also gives the length.
pub(super) fn columns(list: &Text, schema: &Schema) -> Result<Vec<(usize, Option<usize>)>> {
    let mut columns = Vec::new();
    for name in list.names() {
        let range = name.strip_suffix(']').and_then(|name| name.split_once('[')).and_then(|(stem, range)| {
            let (first, last) = range.split_once('-')?;
            Some((stem, first.parse::<u32>().ok()?..=last.parse::<u32>().ok()?))
        });
        match range {
            None => columns.push((schema.index_of(name)?, None)),
            Some((stem, range)) => {
                match schema.position(stem).filter(|&column| schema[column].ty.element().is_some()) {
                    Some(_) if *range.start() != 1 => {
                        bail!("the items of an array are mapped from 1, as in `{stem}[1-8]`")
                    }
                    Some(column) => columns.push((column, Some(*range.end() as usize))),
                    None => {
                        for number in range {
                            columns.push((schema.index_of(&format!("{stem}{number}"))?, None));
                        }
                    }
                }
            }
        }
    }
    Ok(columns)
}

/// The first `count` items of an array.
fn first_items(array: &Expr, count: usize) -> Result<Vec<Expr>> {
    (0..count as i64).map(|position| array.clone().index(position.into())).collect()
}

impl WindowBuilder<'_> {
    pub(super) fn calculate(&mut self) -> Parsed<Flow> {
        let (element, registry) = (self.element, self.environment.registry);
        if let Some(role) = self.inlets.iter().filter_map(|inlet| inlet.role.as_ref()).find(|role| role.value != "data")
        {
            return Err(unsupported(
                role.at,
                format_args!("an edge with the role `{}` into a calculate window", role.value),
            ));
        }
        self.check_inlets(1)?;
        let (algorithm, input_schema) =
            (algorithm_of(element, registry)?, self.plan.schema(self.inlets[0].flow.stream).clone());
        let mut arguments = algorithm.arguments_in(self.folder);
        for (name, text) in properties(element, "parameters")? {
            arguments.set(&name.value, &text.value).at(text.at)?;
        }
        for (name, list) in properties(element, "input-map")? {
            let exprs = columns(list, &input_schema)
                .at(list.at)?
                .into_iter()
                .map(|(column, _)| Expr::column(&input_schema, column));
            arguments.give(&name.value, exprs.collect()).at(name.at)?;
        }
        self.calculated(algorithm, arguments, properties(element, "output-map")?, "Out")
    }

    /// Applies `algorithm` to the one input, and fills the schema from it. In `mapped` its outputs may end in `suffix`.
    pub(super) fn calculated(
        &mut self,
        algorithm: Algorithm,
        mut arguments: Arguments,
        mapped: Vec<(&Text, &Text)>,
        suffix: &str,
    ) -> Parsed<Flow> {
        let (element, registry, input) = (self.element, self.environment.registry, self.inlets[0].flow.clone());
        let (schema, key) = schema_of(element)?;
        let output_of = |name: &Text| name.value.strip_suffix(suffix).unwrap_or(&name.value).to_owned();
        arguments.outputs = mapped.iter().map(|(name, _)| output_of(name)).collect();

        let results = super::only_inserts(self.plan, input.stream)
            .and_then(|stream| hidden(self.plan, stream))
            .and_then(|stream| algorithm.apply(self.plan, stream, &arguments, registry))
            .at(element.at)?;

        let mut exprs: Vec<Option<Expr>> =
            schema.names().map(|name| self.plan.field(results, &format!("{INPUT}{name}")).ok()).collect();
        for (name, list) in mapped {
            let known = self.plan.schema(results).names().filter(|name| !name.starts_with(INPUT));
            let unknown = Error::unknown("output", &name.value, known.map(|name| format!("{name}{suffix}")));
            let output = self.plan.field(results, &output_of(name)).map_err(|_| unknown).at(name.at)?;
            let targets = columns(list, &schema).at(list.at)?;
            let values = match targets[..] {
                [(_, Some(count))] => {
                    registry.call("take", vec![output, (count as i64).into()]).map(|array| vec![array])
                }
                [(only, _)] if schema[only].ty.element().is_some() || output.ty.element().is_none() => Ok(vec![output]),
                [(only, _)] if schema[only].ty == Type::Text && output.ty.element() == Some(&Type::Text) => {
                    registry.call("joinList", vec![output, ",".into()]).map(|list| vec![list])
                }
                _ => first_items(&output, targets.len()),
            };
            targets.iter().zip(values.at(list.at)?).for_each(|(&(column, _), value)| exprs[column] = Some(value));
        }
        let field = |(field, expr): (&millrace_core::Field, Option<Expr>)| match expr {
            Some(expr) => {
                Ok((field.name.clone(), expr.to(&field.ty).map_err(|error| error.within(&field.name)).at(element.at)?))
            }
            None => Err(error_at(
                element.at,
                format_args!("`{}` is neither in the <output-map> nor a field of the input", field.name),
            )),
        };
        let fields = schema.iter().zip(exprs).map(field).collect::<Parsed<_>>()?;
        self.plan.project(results, fields).and_then(|stream| self.settled(Flow::new(stream, key, false))).at(element.at)
    }
}
