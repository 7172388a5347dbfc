//! `<window-functional>`.

use millrace_core::expr::{Arithmetic, Comparison, Summary};
use millrace_core::ops::{Recode, Union, Unnest};
use millrace_core::{Expr, Op, Plan, Result, Schema, Stream, Type};

use super::flow::Flow;
use super::functions::{Scope, awaits_count, values};
use super::schema::schema_of;
use super::windows::WindowBuilder;
use super::xml::Element;
use crate::text::{At, Parsed, error_at};

/// Each kind of loop, the children that give its text and its path, and the function that finds its items.
const LOOPS: [(&str, &str, &str, &str); 3] = [
    ("event-loop-xml", "use-xml", "xpath", "xpathParts"),
    ("event-loop-json", "use-json", "json", "jsonParts"),
    ("event-loop-regex", "use-text", "regex", "findAll"),
];

fn length(items: &Expr) -> Result<Expr> {
    Expr::coalesce(vec![items.clone().summarised(Summary::Length)?, 0_i64.into()])
}

impl<'a> WindowBuilder<'a> {
    /// The array of what each loop goes through.
    fn loop_items(&mut self, scope: &mut Scope, loops: &[Element]) -> Parsed<Vec<Expr>> {
        let mut lists = Vec::new();
        for element in loops {
            let &(_, source, path, function) =
                LOOPS.iter().find(|(tag, ..)| *tag == element.tag).expect("tags were checked");
            element.allow_children(&[source, path, "function-context"])?;
            element.check_attributes(&["name", "data"])?;
            let (text, path) =
                (scope.lower(self.plan, &element.required_child(source)?.text)?, element.required_child(path)?);
            if awaits_count(&text) {
                return Err(error_at(element.at, "what a loop goes through cannot depend on `eventCounter`"));
            }
            let mut args = vec![values::text(text).at(element.at)?, path.text.value.as_str().into()];
            if path.tag == "regex" {
                args.push(path.attribute("group").map_or(Ok(0), |group| group.parse(&Type::Long))?.into());
            }
            let items = self.environment.registry.call(function, args).and_then(|items| {
                // A column even if it is constant, since rows are repeated by it.
                scope.flow = scope.flow.with_column(self.plan, "items", items, Vec::new())?;
                Ok(self.plan.fields(scope.flow.stream).pop().expect("it was just added").1)
            });
            lists.push(items.at(path.text.at)?);
        }
        Ok(lists)
    }

    /// The window's own fields, as `scope` has them. `own_code` is the input's opcode, if `<opcode>` sets another.
    fn events(&mut self, scope: &mut Scope, schema: &Schema, own_code: Option<&Expr>) -> Parsed<Stream> {
        let opcode = self.element.child("opcode")?.zip(own_code);
        let code = opcode.map(|(opcode, own)| {
            let given = scope.lower(self.plan, &opcode.text)?;
            let checked = |code: Expr| {
                let fixed = code
                    .as_literal()
                    .filter(|name| !name.is_null())
                    .map(|name| Recode::op_named(name.text()))
                    .transpose()?;
                (fixed != Some(Op::Insert)).then(|| Expr::coalesce(vec![code, own.clone()])).transpose()
            };
            values::text(given).and_then(checked).at(opcode.text.at)
        });
        let code = code.transpose()?.flatten();
        let field = |field: &millrace_core::Field| {
            let value = scope
                .field(&field.name)
                .and_then(|value| values::converted(value, &field.ty, self.environment.registry));
            Ok((field.name.clone(), value.map_err(|error| error.within(format_args!("`{}`", field.name)))?))
        };
        let fields = schema.iter().map(field).chain(code.clone().map(|code| Ok(("opcode".into(), code))));
        let fields = fields.collect::<Result<_>>().at(self.element.at)?;
        let recoded = |plan: &mut Plan| {
            let stream = plan.project(scope.flow.stream, fields)?;
            let stream = if code.is_some() { plan.add(Recode { column: schema.len() }, &[stream])? } else { stream };
            plan.select(stream, 0..schema.len())
        };
        recoded(self.plan).at(self.element.at)
    }

    /// The scope of each item, after the loop's functions. `first` is the `eventNumber` of the first.
    fn looped(&mut self, mut scope: Scope<'a>, element: &'a Element, items: &Expr, first: &Expr) -> Parsed<Scope<'a>> {
        let name = element.attribute("data").map_or("item", |data| &data.value);
        let has_items = length(items).and_then(|count| count.compare(Comparison::Greater, 0.into()));
        scope.flow = has_items.and_then(|test| scope.flow.filtered(self.plan, test, Vec::new())).at(element.at)?;
        scope.hoist(self.plan, element, name)?;
        let (width, columns) = (self.plan.schema(scope.flow.stream).len(), items.columns());
        scope.flow = scope.flow.on(self.plan.add(Unnest { columns }, &[scope.flow.stream]).at(element.at)?);
        scope.flow.key.push(width + 1);
        scope.event_number =
            first.clone().arithmetic(Arithmetic::Add, Expr::column_of_type(Type::Long, width + 1)).at(element.at)?;
        scope.add_input(name, Expr::column_of_type(Type::Text, width));
        scope.declare(element)?;
        scope.run(self.plan, element).map(|()| scope)
    }

    pub fn functional(&mut self) -> Parsed<Flow> {
        let (element, at, (schema, key)) = (self.element, self.element.at, schema_of(self.element)?);
        let loops = match element.child("event-loops")? {
            Some(list) => list.allow_children(&LOOPS.map(|(tag, ..)| tag)).map(|()| &list.children[..])?,
            None => &[],
        };
        if self.inlets.len() == 1 {
            self.inlets[0].flow = self.resolved_input()?;
        }
        let mut scope = Scope::new(self.plan, element, &self.inlets, schema.clone(), self.environment)?;
        // Else the old half of an update would come back to life under the new opcode.
        let own_code = element.child("opcode")?.map(|_| scope.set_changes_aside(self.plan)).transpose().at(at)?;
        scope.declare(element)?;
        scope.run(self.plan, element)?;
        let generates = scope.condition(self.plan, element.child("generate")?)?;
        let mut generates = scope.stored(self.plan, "generate", generates).at(at)?;
        let lists = self.loop_items(&mut scope, loops)?;
        if scope.counts_events(element) {
            let own = if awaits_count(&generates) { true.into() } else { generates.clone() };
            let add = |sum: Expr, items| sum.arithmetic(Arithmetic::Add, length(items)?);
            let events = own.to(&Type::Long).and_then(|own| lists.iter().try_fold(own, add));
            events.and_then(|events| scope.count_events(self.plan, events)).at(at)?;
            generates = scope.stored(self.plan, "generate", generates).at(at)?;
        }

        let mut own = scope.clone();
        own.flow = own.flow.filtered(self.plan, generates.clone(), Vec::new()).at(at)?;
        let (mut streams, mut first) =
            (vec![self.events(&mut own, &schema, own_code.as_ref())?], generates.to(&Type::Long).at(at)?);
        for (event_loop, items) in loops.iter().zip(&lists) {
            let mut inner = self.looped(scope.clone(), event_loop, items, &first)?;
            streams.push(self.events(&mut inner, &schema, own_code.as_ref())?);
            first = length(items).and_then(|count| first.arithmetic(Arithmetic::Add, count)).at(at)?;
        }
        let is_copied = |&column: &usize| {
            let (name, input) = &scope.inputs[column];
            key.iter().any(|&own| schema[own].name == *name && schema[own].ty == input.ty)
                && scope.field(name).as_ref() == Ok(input)
        };
        let is_one_for_one = self.inlets.len() == 1 && loops.is_empty() && element.child("opcode")?.is_none();
        let is_unique = is_one_for_one && scope.flow.is_unique && scope.flow.key.iter().all(is_copied);
        let stream = if loops.is_empty() { streams[0] } else { self.plan.add(Union, &streams).at(at)? };
        self.settled(Flow::new(stream, key, is_unique)).at(at)
    }
}
