//! `<window-geofence>`, as a call of the registry's `geofence`.

use millrace_core::plan::Changes;
use millrace_core::{Expr, Result, Stream, Type};

use super::flow::Flow;
use super::windows::WindowBuilder;
use super::xml::{Element, Text};
use crate::text::{At, Parsed, error_at};

const DEFAULT_RADIUS: &str = "1000";
const GEOMETRY_FIELDS: [(&str, &str); 6] = [
    ("data-fieldname", "shape"),
    ("x-fieldname", "x"),
    ("y-fieldname", "y"),
    ("radius-fieldname", "radius"),
    ("desc-fieldname", "description"),
    ("geotype-fieldname", "declared_type"),
];
const OUTPUT_FIELDS: [(&str, &str); 5] = [
    ("eventnumber-fieldname", "fence_number"),
    ("geoid-fieldname", "fence"),
    ("geodesc-fieldname", "fence_description"),
    ("geotype-fieldname", "fence_type"),
    ("geodistance-fieldname", "distance"),
];

/// An element whose attributes are `fields` and `others`, if the window has it.
fn section<'a>(
    window: &'a Element,
    tag: &str,
    fields: &[(&str, &str)],
    others: &[&str],
) -> Parsed<impl Fn(&str) -> Option<&'a Text> + use<'a>> {
    let element = window.child(tag)?;
    let known: Vec<&str> = fields.iter().map(|(attribute, _)| *attribute).chain(others.iter().copied()).collect();
    element.map_or(Ok(()), |element| element.check_attributes(&known))?;
    Ok(move |name: &str| element?.attribute(name))
}

impl WindowBuilder<'_> {
    /// The positions, and the geometries.
    fn geofence_inputs(&self) -> Parsed<[Flow; 2]> {
        self.check_inlets(2)?;
        let role = |inlet: usize| {
            self.inlets[inlet]
                .role
                .as_ref()
                .map(|role| role.choice("role", &[("position", 0), ("geometry", 1)]))
                .transpose()
        };
        match (role(0)?, role(1)?) {
            (Some(first), Some(second)) if first == second => {
                Err(error_at(self.element.at, "one edge must have the role `position`, and the other `geometry`"))
            }
            (Some(1), _) | (_, Some(0)) => Ok([1, 0].map(|inlet| self.inlets[inlet].flow.clone())),
            _ => Ok([0, 1].map(|inlet| self.inlets[inlet].flow.clone())),
        }
    }

    /// A key of several fields becomes one string.
    fn geometry_id(&self, geometries: &Flow) -> Result<Expr> {
        let mut parts = geometries.key.iter().map(|&column| Expr::column(self.plan.schema(geometries.stream), column));
        let join = |id: Expr, part: Expr| {
            let lead = self.environment.registry.call("concat", vec![id.to(&Type::Text)?, "|".into()])?;
            self.environment.registry.call("concat", vec![lead, part.to(&Type::Text)?])
        };
        let first = parts.next().expect("a schema has a key");
        parts.try_fold(first, join)
    }

    fn field(&self, stream: Stream, name: &Text) -> Parsed<Expr> {
        self.plan.field(stream, &name.value).at(name.at)
    }

    pub(super) fn geofence(&mut self) -> Parsed<Flow> {
        let (element, at, registry) = (self.element, self.element.at, self.environment.registry);
        let switches = [
            "coordinate-type",
            "output-multiple-results",
            "output-sorted-results",
            "proximity-analysis",
            "polygon-compute-distance-to",
        ];
        let settings = section(element, "geofence", &[], &[&switches[..], &["polygon-proximity-analysis"]].concat())?;
        let geometry = section(element, "geometry", &GEOMETRY_FIELDS, &["radius", "data-separator"])?;
        let position =
            section(element, "position", &GEOMETRY_FIELDS[1..3], &["lookupdistance", "lookupdistance-fieldname"])?;
        let output = section(element, "output", &OUTPUT_FIELDS, &["include-geo-fields"])?;
        let is_on = |name: &str| Ok(settings(name).map(|text| text.parse(&Type::Bool)).transpose()? == Some(1));
        let (is_multiple, [mut positions, geometries]) = (is_on("output-multiple-results")?, self.geofence_inputs()?);
        if is_multiple && positions.changes(self.plan) != Changes::InsertOnly {
            positions.stream = super::only_inserts(self.plan, positions.stream).at(at)?;
            positions.is_unique = false;
        }

        let geometries = geometries.exact(self.plan).at(at)?;
        let mut fence_fields = vec![("id".to_owned(), self.geometry_id(&geometries).at(at)?)];
        for (attribute, name) in GEOMETRY_FIELDS {
            fence_fields.extend(
                geometry(attribute)
                    .map(|field| Ok((name.into(), self.field(geometries.stream, field)?)))
                    .transpose()?,
            );
        }
        fence_fields.extend(
            geometry("desc-fieldname")
                .is_none()
                .then(|| ("description".into(), Expr::literal(Type::Text, Default::default()))),
        );
        let mut added: Vec<(String, String)> = Vec::new();
        for (attribute, source) in OUTPUT_FIELDS {
            let is_declared = source == "fence_type" && geometry(attribute).is_some();
            added.extend(
                output(attribute)
                    .map(|name| (name.value.clone(), if is_declared { "fence_declared_type" } else { source }.into())),
            );
        }
        for list in output("include-geo-fields").into_iter() {
            for name in list.names() {
                fence_fields.push((format!("included.{name}"), self.plan.field(geometries.stream, name).at(list.at)?));
                added.push((name.into(), format!("fence_included.{name}")));
            }
        }

        let algorithm = registry.algorithm("geofence").at(at)?;
        let mut arguments = algorithm.arguments();
        arguments.give_stream("fences", self.plan.project(geometries.stream, fence_fields).at(at)?).at(at)?;
        for (attribute, parameter) in &GEOMETRY_FIELDS[1..3] {
            let name = position(attribute)
                .ok_or_else(|| error_at(at, format_args!("<position> needs the attribute `{attribute}`")))?;
            arguments.give(parameter, vec![self.field(positions.stream, name)?]).at(name.at)?;
        }
        let lookup = position("lookupdistance").map_or(Ok(0), |text| text.parse(&Type::Double))?;
        let own_lookup =
            position("lookupdistance-fieldname").map(|name| self.field(positions.stream, name)).transpose()?;
        let lookups: Vec<Expr> = own_lookup.into_iter().chain([Expr::literal(Type::Double, lookup.into())]).collect();
        Expr::coalesce(lookups).and_then(|lookup| arguments.give("lookup", vec![lookup])).at(at)?;
        let distance_to = settings("polygon-compute-distance-to")
            .map(|text| text.choice("value", &[("centroid", "centroid"), ("segment", "edge")]));
        let results = if !is_multiple {
            "nearest"
        } else if is_on("output-sorted-results")? {
            "sorted"
        } else {
            "all"
        };
        let has_proximity = is_on("proximity-analysis")? || is_on("polygon-proximity-analysis")?;
        let given = [
            ("coordinates", settings("coordinate-type"), "cartesian"),
            ("radius", geometry("radius"), DEFAULT_RADIUS),
            ("separator", geometry("data-separator"), " "),
            ("distance_to", None, distance_to.unwrap_or(Ok("centroid"))?),
            ("results", None, results),
            ("proximity", None, if has_proximity { "true" } else { "false" }),
        ];
        for (parameter, text, default) in given {
            arguments.set(parameter, text.map_or(default, |text| &text.value)).at(text.map_or(at, |text| text.at))?;
        }

        let (names, mut key) = (self.plan.schema(positions.stream).clone(), positions.key.clone());
        match output("eventnumber-fieldname") {
            Some(_) if is_multiple => key.push(names.len()),
            None if is_multiple => {
                return Err(error_at(
                    at,
                    "with multiple results, <output> needs an `eventnumber-fieldname` to tell them apart",
                ));
            }
            _ => {}
        }
        let mut build = || {
            let hidden = super::calculate::hidden(self.plan, positions.stream)?;
            let located = algorithm.apply(self.plan, hidden, &arguments, registry)?;
            let own = names
                .names()
                .map(String::from)
                .zip(self.plan.fields(located))
                .map(|(name, (_, expr))| Ok((name, expr)));
            let fields =
                own.chain(added.iter().map(|(name, source)| Ok((name.clone(), self.plan.field(located, source)?))));
            let stream = self.plan.project(located, fields.collect::<Result<_>>()?)?;
            self.plan.schema(stream).check_names_differ()?;
            let flow = Flow::new(stream, key.clone(), positions.is_unique).exact(self.plan)?;
            self.settled(flow)
        };
        build().at(at)
    }
}
