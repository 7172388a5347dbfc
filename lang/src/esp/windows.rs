//! Each kind of window, as operators of the plan.

use millrace_core::ops::aggregate::Report;
use millrace_core::ops::window::{Resolution, Retention};
use millrace_core::ops::{Aggregate, Number, Source, Union, Window};
use millrace_core::plan::{Changes, Shape};
use millrace_core::registry::{Arguments, KeyedStream, WindowKind};
use millrace_core::{Error, Expr, Plan, Result, Schema, Type, bail, text};

use super::eel::Eel;
use super::eel_functions::opcode_number;
use super::flow::Flow;
use super::schema::schema_of;
use super::xml::Element;
use crate::Environment;
use crate::pending::place_calls;
use crate::text::{At, Parsed, error_at, unsupported};

const COMMON_CHILDREN: [&str; 2] = ["connectors", "splitter-expr"];
const COMMON_ATTRIBUTES: [&str; 4] = ["name", "index", "insert-only", "output-insert-only"];

/// ESP's windows that are not built.
const UNSUPPORTED: [&str; 13] = [
    "custom",
    "lua",
    "model-supervisor",
    "procedural",
    "python",
    "statedb-reader",
    "statedb-writer",
    "textcategory",
    "textcontext",
    "textsentiment",
    "texttopic",
    "text-category",
    "train",
];

/// What comes along one edge.
pub struct Inlet {
    pub name: String,
    pub flow: Flow,
    pub role: Option<super::xml::Text>,
}

pub struct WindowBuilder<'a> {
    pub plan: &'a mut Plan,
    pub environment: Environment<'a>,
    pub folder: &'a std::path::Path,
    pub filler: &'a crate::tokens::Filler<'a>,
    pub element: &'a Element,
    /// With its query's name in front.
    pub name: &'a str,
    pub inlets: Vec<Inlet>,
    /// The model readers that have an edge into it.
    pub readers: Vec<&'a Element>,
    pub is_stateful: bool,
}

type Fields = Vec<(String, Expr)>;
type Build = fn(&mut WindowBuilder) -> Parsed<Flow>;

/// Each kind, the children and attributes that it has besides the common ones, and what builds it.
const KINDS: [(&str, &[&str], &[&str], Build); 14] = [
    ("calculate", &["schema", "schema-string", "parameters", "input-map", "output-map"], &["algorithm"], |window| {
        window.calculate()
    }),
    ("source", &["schema", "schema-string", "retention"], &["autogen-key"], |window| window.source()),
    ("filter", &["expression", "expr-initialize"], &[], |window| window.filter()),
    ("compute", &["schema", "schema-string", "output", "expr-initialize"], &[], |window| window.compute()),
    ("copy", &["retention"], &[], |window| window.copy()),
    ("aggregate", &["schema", "schema-string", "output"], &[], |window| window.aggregate()),
    ("join", &["join", "output", "expr-initialize"], &[], |window| window.join()),
    ("geofence", &["geofence", "geometry", "position", "output"], &[], |window| window.geofence()),
    ("pattern", &["schema", "schema-string", "patterns", "expr-initialize"], &[], |window| window.pattern()),
    (
        "functional",
        &["schema", "schema-string", "function-context", "generate", "opcode", "event-loops"],
        &[],
        |window| window.functional(),
    ),
    ("notification", &["schema", "schema-string", "function-context", "smtp", "delivery-channels"], &[], |window| {
        window.notification()
    }),
    ("object-tracker", &["tracker", "output", "input"], &[], |window| window.object_tracker()),
    ("score", &["schema", "schema-string", "models"], &[], |window| window.score()),
    ("union", &[], &["strict"], |window| window.union()),
];

/// Refuses a window that cannot be built, before its edges are looked at.
pub fn check_kind(element: &Element, environment: Environment) -> Parsed<()> {
    let kind = element.tag.strip_prefix("window-").unwrap_or_default();
    let known: Vec<&str> = KINDS.iter().map(|(kind, ..)| *kind).chain(environment.registry.window_names()).collect();
    match known.contains(&kind) {
        false if element.tag == super::score::READER => super::score::check_reader(element),
        false if UNSUPPORTED.contains(&kind) => Err(unsupported(element.at, format_args!("<{}>", element.tag))),
        false => Err(Error::unknown("window", &element.tag, known.iter().map(|kind| format!("window-{kind}"))))
            .at(element.at),
        true if element.child("code")?.is_some() => Err(unsupported(element.at, "Lua or Python code in a window")),
        true if kind == "calculate" => super::calculate::algorithm_of(element, environment.registry).map(drop),
        true => Ok(()),
    }
}

impl WindowBuilder<'_> {
    pub fn build(&mut self) -> Parsed<Flow> {
        let (element, kind) = (self.element, self.element.tag.trim_start_matches("window-"));
        self.plan.begin(self.name);
        let Some((_, children, attributes, build)) = KINDS.iter().find(|(known, ..)| *known == kind) else {
            return self.registered(self.environment.registry.window(kind).at(element.at)?);
        };
        element.allow_children(&[children, &COMMON_CHILDREN[..]].concat())?;
        element.check_attributes(&[attributes, &COMMON_ATTRIBUTES[..]].concat())?;
        build(self)
    }

    pub fn check_inlets(&self, count: usize) -> Parsed<()> {
        if self.inlets.len() != count {
            let (tag, wanted) = (&self.element.tag, ["no edge", "one edge", "two edges"][count]);
            return Err(error_at(
                self.element.at,
                format_args!("<{tag}> takes {wanted} into it, but `{}` has {}", self.name, self.inlets.len()),
            ));
        }
        Ok(())
    }

    fn input(&self) -> Parsed<Flow> {
        self.check_inlets(1).map(|()| self.inlets[0].flow.clone())
    }

    /// A stateful window sees whole rows, even in deletes that came with only a key.
    pub fn resolved_input(&mut self) -> Parsed<Flow> {
        let input = self.input()?;
        let is_unresolved = self.is_stateful && input.changes(self.plan) == Changes::Unresolved;
        if is_unresolved { input.stateful(self.plan, Resolution::Follow).at(self.element.at) } else { Ok(input) }
    }

    pub fn settled(&mut self, flow: Flow) -> Result<Flow> {
        if self.is_stateful { flow.stateful(self.plan, Resolution::Follow) } else { Ok(flow) }
    }

    fn source(&mut self) -> Parsed<Flow> {
        self.check_inlets(0)?;
        let (element, (schema, key)) = (self.element, schema_of(self.element)?);
        let (is_generated, is_insert_only) = (element.is_true("autogen-key")?, element.is_true("insert-only")?);
        let changes = if is_insert_only || is_generated { Changes::InsertOnly } else { Changes::Unresolved };
        let source = Source {
            shape: Shape { schema: schema.clone(), changes },
            required: if is_generated { Vec::new() } else { key.clone() },
        };
        let mut flow = Flow::new(self.plan.keyed_source(self.name, source).at(element.at)?, key.clone(), is_generated);
        let input = self.plan.inputs.last_mut().expect("the source was just added");
        (input.key, input.generated) = (key.clone(), is_generated.then_some(key[0]));
        if is_generated {
            flow.stream = self.generate_key(&flow, &schema).at(element.at)?;
        }
        match self.retention(&schema)? {
            Some(rule) => self.retained(&flow, rule),
            None if self.is_stateful => flow.stateful(self.plan, Resolution::Strict),
            None => Ok(flow),
        }
        .at(element.at)
    }

    fn generate_key(&mut self, flow: &Flow, schema: &Schema) -> Result<millrace_core::Stream> {
        let (mut fields, column) = (self.plan.fields(flow.stream), flow.key[0]);
        let numbered = self.plan.add(Number { name: "number".into(), ..Number::default() }, &[flow.stream])?;
        let number = Expr::column_of_type(Type::Long, schema.len());
        fields[column].1 = match (&flow.key[..], &schema[column].ty) {
            ([_], Type::Long) => number,
            ([_], Type::Text) => Expr::guid(0, vec![number, self.name.into()])?,
            _ => bail!("`autogen-key` needs one key field, of type int64 or string"),
        };
        self.plan.project(numbered, fields)
    }

    fn retention(&self, schema: &Schema) -> Parsed<Option<Retention>> {
        let Some(retention) = self.element.child("retention")? else { return Ok(None) };
        retention.check_attributes(&["type", "field"])?;
        let kinds = [
            ("bytime_sliding", (true, true)),
            ("bytime_jumping", (true, false)),
            ("bycount_sliding", (false, true)),
            ("bycount_jumping", (false, false)),
        ];
        let (is_by_time, is_sliding) = retention.required("type")?.choice("retention type", &kinds)?;
        if !is_by_time {
            let count = usize::try_from(retention.text.parse(&Type::Long)?).unwrap_or(0);
            return Ok(Some(if is_sliding { Retention::Length(count) } else { Retention::JumpingLength(count) }));
        }
        if let Some(unit) = retention.attribute("unit") {
            return Err(unsupported(unit.at, "the attribute `unit`; write the unit after the number"));
        }
        let period = text::parse_duration(&retention.text.value).at(retention.text.at)?;
        let column = retention.attribute("field").map(|field| match schema.index_of(&field.value).at(field.at)? {
            column if schema[column].ty.is_time() => Ok(column),
            _ => Err(error_at(field.at, "retention follows a field of type date or stamp")),
        });
        Ok(Some(match (column.transpose()?, is_sliding) {
            (Some(column), true) => Retention::Field { column, period },
            (None, true) => Retention::Time(period),
            (column, false) => Retention::JumpingTime { column, period },
        }))
    }

    fn retained(&mut self, flow: &Flow, rule: Retention) -> Result<Flow> {
        let only_inserts = flow.changes(self.plan) == Changes::InsertOnly;
        let is_oldest_first = only_inserts && rule.is_oldest_first();
        let window = if only_inserts && flow.is_unique {
            Window::default()
        } else {
            Window::keyed(flow.key.clone(), Resolution::Follow)
        };
        let stream = self.plan.add(Window { rules: vec![rule], ..window }, &[flow.stream])?;
        Ok(Flow { stream, key: flow.key.clone(), is_unique: true, is_oldest_first })
    }

    fn copy(&mut self) -> Parsed<Flow> {
        let input = self.input()?;
        match self.retention(self.plan.schema(input.stream))? {
            Some(rule) => self.retained(&input, rule),
            None => input.stateful(self.plan, Resolution::Follow),
        }
        .at(self.element.at)
    }

    fn filter(&mut self) -> Parsed<Flow> {
        let (input, expression) = (self.resolved_input()?, self.element.required_child("expression")?);
        let mut eel = Eel::new(self.element, self.plan.schema(input.stream), self.environment)?;
        let mut condition = eel.lower(&expression.text, &Type::Bool)?;
        let filtered =
            eel.finish(&mut [&mut condition]).and_then(|globals| input.filtered(self.plan, condition, globals));
        filtered.and_then(|flow| self.settled(flow)).at(expression.at)
    }

    /// The window's own fields: each key is the input's field of that name, and the others take `<field-expr>`s in turn.
    fn own_fields(&self, eel: &mut Eel) -> Parsed<(Fields, Vec<usize>)> {
        let ((schema, key), exprs) = (schema_of(self.element)?, self.element.items("output", "field-expr")?);
        if exprs.len() + key.len() != schema.len() {
            let (fields, exprs) = (schema.len() - key.len(), exprs.len());
            return Err(error_at(
                self.element.at,
                format_args!("`{}` has {fields} fields that are not keys, but {exprs} <field-expr>", self.name),
            ));
        }
        let (mut exprs, mut fields) = (exprs.iter(), Vec::new());
        for (column, field) in schema.iter().enumerate() {
            let expr = match (!key.contains(&column)).then(|| exprs.next()).flatten() {
                Some(element)
                    if field.ty.is_number() && element.text.value.to_lowercase().starts_with("esp_alastopcode") =>
                {
                    opcode_number(&eel.lower(&element.text, &Type::Text)?)
                        .and_then(|number| number.to(&field.ty))
                        .at(element.at)?
                }
                Some(element) => eel.lower(&element.text, &field.ty)?,
                None => {
                    let copied = eel
                        .schema
                        .index_of(&field.name)
                        .and_then(|column| Expr::column(&eel.schema, column).to(&field.ty));
                    copied.map_err(|error| error.within("a key is copied from the input")).at(self.element.at)?
                }
            };
            fields.push((field.name.clone(), expr));
        }
        Ok((fields, key))
    }

    fn compute(&mut self) -> Parsed<Flow> {
        let input = self.resolved_input()?;
        let mut eel = Eel::new(self.element, self.plan.schema(input.stream), self.environment)?;
        let (mut fields, key) = self.own_fields(&mut eel)?;
        let build = || {
            let globals = eel.finish(&mut fields.iter_mut().map(|(_, expr)| expr).collect::<Vec<_>>())?;
            // The input's key goes along, to tell whose row a change is to when the window has another.
            let (width, input_fields) = (fields.len(), self.plan.fields(input.stream));
            let keeps_key =
                input.key.iter().all(|&column| key.iter().any(|&own| fields[own].1 == input_fields[column].1));
            let owner: Vec<usize> = (width..width + input.key.len()).collect();
            fields.extend(input.key.iter().map(|&column| input_fields[column].clone()));
            let computed = input.computed(self.plan, fields, owner.clone(), globals)?;
            let flow = Flow { key, is_unique: computed.is_unique && keeps_key, ..computed };
            let flow = if self.is_stateful && !keeps_key {
                flow.resolved(self.plan, Resolution::Follow, owner)?
            } else {
                flow
            };
            flow.narrowed(self.plan, width)
        };
        build().and_then(|flow| self.settled(flow)).at(self.element.at)
    }

    fn aggregate(&mut self) -> Parsed<Flow> {
        let input = self.input()?.exact(self.plan).at(self.element.at)?;
        let mut eel = Eel::new(self.element, self.plan.schema(input.stream), self.environment)?;
        eel.aggregates = Some(Vec::new());
        let ((fields, key), width) = (self.own_fields(&mut eel)?, eel.schema.len());
        let is_bare = |(column, (_, expr)): (usize, &(String, Expr))| {
            !key.contains(&column) && expr.columns().iter().any(|&read| read < width)
        };
        if let Some((_, (name, _))) = fields.iter().enumerate().find(|&field| is_bare(field)) {
            return Err(error_at(
                self.element.at,
                format_args!("`{name}` reads a field outside an aggregate function; use one such as ESP_aLast"),
            ));
        }
        let mut build = || {
            let keys: Vec<Expr> = key.iter().map(|&column| fields[column].1.clone()).collect();
            let (stream, group, calls) =
                place_calls(self.plan, input.stream, &keys, &eel.aggregates.take().unwrap_or_default())?;
            let first_call = self.plan.schema(stream).len();
            let aggregate = Aggregate {
                group,
                calls,
                report: Report::EachChange,
                removal: input.removal(self.plan),
                ..Aggregate::default()
            };
            let stream = self.plan.add(aggregate, &[stream])?;
            let mut moved = |part: &Expr| {
                Some(Expr::column_of_type(part.ty.clone(), part.as_column()?.checked_sub(width)? + first_call))
            };
            let fields = fields
                .iter()
                .map(|(name, expr)| Ok((name.clone(), expr.replaced(&mut moved)?)))
                .collect::<Result<_>>()?;
            Ok(Flow::new(self.plan.project(stream, fields)?, key.clone(), true))
        };
        build().at(self.element.at)
    }

    fn union(&mut self) -> Parsed<Flow> {
        let (at, is_strict) = (self.element.at, self.element.flag("strict")?.unwrap_or(true));
        let Some(first) = self.inlets.first() else { return Err(error_at(at, "a union needs an edge into it")) };
        let (schema, key) = (self.plan.schema(first.flow.stream).clone(), first.flow.key.clone());
        let differs =
            |inlet: &&Inlet| !self.plan.schema(inlet.flow.stream).types().eq(schema.types()) || inlet.flow.key != key;
        if let Some(other) = self.inlets.iter().find(differs) {
            return Err(error_at(
                at,
                format_args!("`{}` and `{}` must have the same fields and keys", first.name, other.name),
            ));
        }
        let mut build = || {
            let mut streams = Vec::new();
            for (number, Inlet { flow, .. }) in self.inlets.iter().enumerate() {
                streams.push(flow.with_column(self.plan, "input", (number as i64).into(), Vec::new())?.stream);
            }
            let flow = Flow::new(self.plan.add(Union, &streams)?, key.clone(), false);
            let flow = match (self.is_stateful, is_strict) {
                (false, _) => flow,
                (true, true) => flow.resolved(self.plan, Resolution::Follow, vec![schema.len()])?,
                (true, false) => flow.resolved(self.plan, Resolution::Loose, Vec::new())?,
            };
            flow.narrowed(self.plan, schema.len())
        };
        build().at(at)
    }

    fn registered(&mut self, kind: &WindowKind) -> Parsed<Flow> {
        let element = self.element;
        if !kind.takes_several_inputs || self.inlets.is_empty() {
            self.check_inlets(1)?;
        }
        element.allow_children(&COMMON_CHILDREN)?;
        let names: Vec<&str> = kind.parameters.iter().map(|parameter| parameter.name).collect();
        element.check_attributes(&[&names[..], &COMMON_ATTRIBUTES].concat())?;
        let mut arguments = Arguments::new(kind.parameters, std::path::Path::new(""));
        for (name, text) in element.attributes.iter().filter(|(name, _)| names.contains(&&**name)) {
            arguments.set(name, &text.value).at(text.at)?;
        }
        arguments.check_complete().at(element.at)?;
        let mut inputs = Vec::new();
        for Inlet { name, flow, .. } in &self.inlets {
            let stream = if kind.takes_only_inserts {
                super::only_inserts(self.plan, flow.stream).at(element.at)?
            } else {
                flow.stream
            };
            inputs.push((name.clone(), KeyedStream { stream, key: flow.key.clone() }));
        }
        let KeyedStream { stream, key } = (kind.build)(self.plan, &inputs, &arguments).at(element.at)?;
        self.plan.schema(stream).check_names_differ().at(element.at)?;
        let is_unique = !kind.takes_only_inserts
            || self.inlets[0].flow.is_unique && self.inlets[0].flow.changes(self.plan) == Changes::InsertOnly;
        self.settled(Flow::new(stream, key, is_unique)).at(element.at)
    }
}
