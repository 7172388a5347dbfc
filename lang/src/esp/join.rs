//! `<window-join>`.

use millrace_core::ops::Join;
use millrace_core::ops::join::{Link, Report, Side};
use millrace_core::ops::window::Resolution;
use millrace_core::{Error, Expr, Field, Result, Schema};

use super::eel::Eel;
use super::flow::Flow;
use super::schema::type_of;
use super::windows::WindowBuilder;
use super::xml::Element;
use crate::text::{At, Parsed, error_at};

const SIDES: [&str; 2] = ["left", "right"];
const PREFIXES: [&str; 2] = ["l_", "r_"];

/// Each type, and the sides whose unmatched rows it keeps.
const TYPES: [(&str, [bool; 2]); 4] =
    [("inner", [false; 2]), ("leftouter", [true, false]), ("rightouter", [false, true]), ("fullouter", [true; 2])];

/// How the sides of a join relate.
struct Roles {
    keeps: [bool; 2],
    /// The columns that the conditions compare.
    columns: [Vec<usize>; 2],
    /// Whether all of a side's keys are among them.
    is_dimension: [bool; 2],
    /// The side whose keys the output has; `None` for both sides'.
    fact: Option<usize>,
    regenerates: bool,
}

impl WindowBuilder<'_> {
    fn sides(&self) -> Parsed<[Flow; 2]> {
        self.check_inlets(2)?;
        let role = |inlet: usize| {
            self.inlets[inlet]
                .role
                .as_ref()
                .map(|role| role.choice("role", &[(SIDES[0], 0), (SIDES[1], 1)]))
                .transpose()
        };
        let first = match (role(0)?, role(1)?) {
            (Some(a), Some(b)) if a == b => {
                return Err(error_at(self.element.at, "a join needs one left edge and one right edge"));
            }
            (first, second) => first.or(second.map(|side| 1 - side)).unwrap_or(0),
        };
        Ok([first, 1 - first].map(|inlet| self.inlets[inlet].flow.clone()))
    }

    fn roles(&self, join: &Element, sides: &[Flow; 2]) -> Parsed<Roles> {
        join.allow_children(&["conditions"])?;
        join.check_attributes(&["type", "no-regenerates", "left-index", "right-index"])?;
        let (keeps, mut columns) = (join.required("type")?.choice("join type", &TYPES)?, [Vec::new(), Vec::new()]);
        for condition in join.items("conditions", "fields")? {
            for side in 0..2 {
                let name = condition.required(SIDES[side])?;
                columns[side].push(self.plan.schema(sides[side].stream).index_of(&name.value).at(name.at)?);
            }
        }
        if columns[0].is_empty() {
            return Err(error_at(join.at, "a join needs <conditions>"));
        }
        let is_dimension = [0, 1].map(|side| sides[side].key.iter().all(|key| columns[side].contains(key)));
        if let Some(side) = (0..2).find(|&side| keeps[1 - side] && !is_dimension[side]) {
            let keys = self.plan.shape(sides[side].stream).names(&sides[side].key);
            return Err(error_at(
                join.at,
                format_args!("this outer join needs every key of its {} side in the conditions: {keys}", SIDES[side]),
            ));
        }
        let fact = if keeps == [false, true] || is_dimension == [true, false] {
            Some(1)
        } else {
            is_dimension[1].then_some(0)
        };
        let is_unindexed = |side: usize| {
            join.attribute(&format!("{}-index", SIDES[side])).is_some_and(|index| index.value == "pi_EMPTY")
        };
        let regenerates = !join.is_true("no-regenerates")? && (keeps == [true; 2] || !fact.is_some_and(is_unindexed));
        if !regenerates && (fact.is_none() || keeps == [true; 2]) {
            return Err(error_at(join.at, "`no-regenerates` needs a join of a fact with a dimension"));
        }
        Ok(Roles { keeps, columns, is_dimension, fact, regenerates })
    }

    /// The joined rows, and where the right side's columns start.
    fn joined(&mut self, mut sides: [Flow; 2], roles: &Roles) -> Result<(millrace_core::Stream, usize)> {
        let mut keys = [Vec::new(), Vec::new()];
        for (&left, &right) in roles.columns[0].iter().zip(&roles.columns[1]) {
            let pair = [(0, left), (1, right)]
                .map(|(side, column)| Expr::column(self.plan.schema(sides[side].stream), column));
            let ty = Expr::common_type(&pair).map_err(|error| error.within("the conditions"))?;
            pair.into_iter().zip(&mut keys).try_for_each(|(key, keys)| key.to(&ty).map(|key| keys.push(key)))?;
        }
        let first = roles.fact.map_or(0, |fact| 1 - fact);
        let mut join = Join { report: Report::EachChange { first, keyed_by: roles.fact }, ..Join::default() };
        let mut link = Link { keeps: roles.keeps, ..Link::default() };
        for (side, flow) in sides.iter_mut().enumerate() {
            let is_lookup = roles.is_dimension[side] && (roles.fact != Some(side) || roles.keeps == [true; 2]);
            let is_stored = is_lookup || roles.regenerates;
            if is_stored {
                *flow = if is_lookup { flow.stateful(self.plan, Resolution::Loose)? } else { flow.exact(self.plan)? };
            }
            (flow.stream, link.keys[side]) = self.plan.columns_for(flow.stream, &keys[side])?;
            join.sides.push(Side {
                partition: Vec::new(),
                stored: is_stored.then(|| flow.removal(self.plan)),
                is_silent: is_lookup && !roles.regenerates,
            });
        }
        if let Some(fact) = roles.fact {
            self.plan.mark_lookups(&[sides[1 - fact].stream], &[sides[fact].stream]);
        }
        join.links.push(link);
        Ok((self.plan.add(join, &[sides[0].stream, sides[1].stream])?, self.plan.schema(sides[0].stream).len()))
    }

    pub(super) fn join(&mut self) -> Parsed<Flow> {
        let (sides, element) = (self.sides()?, self.element);
        let roles = self.roles(element.required_child("join")?, &sides)?;
        let schemas = sides.clone().map(|flow| self.plan.schema(flow.stream).clone());
        let (stream, right_start) = self.joined(sides.clone(), &roles).at(element.at)?;
        let prefixed = |(column, field): (usize, &Field)| {
            Field::new(format!("{}{}", PREFIXES[usize::from(column >= right_start)], field.name), field.ty.clone())
        };
        let schema: Schema = self.plan.schema(stream).iter().enumerate().map(prefixed).collect();
        let field = |side: usize, column: usize| {
            (schemas[side][column].name.clone(), Expr::column(&schema, side * right_start + column))
        };

        let keyed_sides = roles.fact.map_or(0..2, |fact| fact..fact + 1);
        let mut fields = Vec::<(String, Expr)>::new();
        for (side, &column) in keyed_sides.flat_map(|side| sides[side].key.iter().map(move |column| (side, column))) {
            let (name, mut key) = field(side, column);
            if let Some(position) =
                roles.columns[0].iter().position(|&left| left == column).filter(|_| roles.keeps == [true; 2])
            {
                key = field(1, roles.columns[1][position])
                    .1
                    .to(&key.ty)
                    .and_then(|right| Expr::coalesce(vec![key, right]))
                    .at(element.at)?;
            }
            let is_taken = fields.iter().any(|(other, _)| *other == name);
            fields.push((if is_taken { format!("{}{name}", PREFIXES[side]) } else { name }, key));
        }
        let key: Vec<usize> = (0..fields.len()).collect();

        let mut eel = Eel::new(element, &schema, self.environment)?;
        let output = element.child("output")?;
        output.iter().try_for_each(|output| {
            output.allow_children(&["field-selection", "field-expr", "left-select", "right-select"])
        })?;
        for child in output.iter().flat_map(|output| &output.children) {
            if let Some(side) = SIDES.iter().position(|side| child.tag.starts_with(side)) {
                let is_output_key =
                    |column: &usize| roles.fact.is_none_or(|fact| fact == side) && sides[side].key.contains(column);
                fields.extend(
                    selected(child, &schemas[side])?
                        .into_iter()
                        .filter(|column| !is_output_key(column))
                        .map(|column| field(side, column)),
                );
            } else if child.tag == "field-expr" {
                fields.push((
                    child.required("name")?.value.clone(),
                    eel.lower(&child.text, &type_of(child.required("type")?)?)?,
                ));
            } else {
                let source = child.required("source")?;
                fields.push((
                    child.required("name")?.value.clone(),
                    Expr::column(&schema, schema.index_of(&source.value).at(source.at)?),
                ));
            }
        }

        let build = || {
            let globals = eel.finish(&mut fields.iter_mut().map(|(_, expr)| expr).collect::<Vec<_>>())?;
            let is_unique =
                (0..2).all(|side| sides[side].is_unique || roles.fact == Some(1 - side) || roles.keeps == [true; 2]);
            let flow = Flow::new(stream, Vec::new(), is_unique).computed(self.plan, fields, key, globals)?;
            self.plan.schema(flow.stream).check_names_differ().map(|()| flow)
        };
        build().and_then(|flow| self.settled(flow)).at(element.at)
    }
}

/// The columns that a `<left-select>` or `<right-select>` chooses.
fn selected(select: &Element, schema: &Schema) -> Parsed<Vec<usize>> {
    let listed = |text: &super::xml::Text| {
        let columns = |name: &str| {
            if name == "*" { Ok((0..schema.len()).collect()) } else { schema.index_of(name).map(|column| vec![column]) }
        };
        text.names()
            .map(columns)
            .collect::<Result<Vec<Vec<usize>>, Error>>()
            .map(|columns| columns.concat())
            .at(text.at)
    };
    let (all, named): (Vec<usize>, _) = ((0..schema.len()).collect(), listed(&select.text)?);
    // `exclude` is either a flag that turns the list round, or a list of its own.
    let (chosen, excluded) = match (select.attribute("exclude"), select.flag("exclude")) {
        (_, Ok(Some(true))) => (all, named),
        (Some(list), Err(_)) => (if named.is_empty() { all } else { named }, listed(list)?),
        _ => (named, Vec::new()),
    };
    Ok(chosen.into_iter().filter(|column| !excluded.contains(column)).collect())
}
