//! `<window-functional>`.

use millrace_core::expr::{Arithmetic, Summary};
use millrace_core::ops::{Keep, Recode, Union, Unnest};
use millrace_core::{Expr, Op, Plan, Result, Schema, Stream, Type};

use super::flow::Flow;
use super::functions::{Scope, values};
use super::schema::schema_of;
use super::windows::WindowBuilder;
use super::xml::Element;
use crate::text::{At, Parsed};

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

    /// The window's own fields, as `scope` has them, with the opcode that `<opcode>` gives.
    fn events(&mut self, scope: &mut Scope, schema: &Schema) -> Parsed<Stream> {
        let opcode = self.element.child("opcode")?.filter(|opcode| !opcode.text.value.is_empty());
        let code =
            opcode.map(|opcode| values::text(scope.lower(self.plan, &opcode.text)?).at(opcode.text.at)).transpose()?;
        let field = |field: &millrace_core::Field| {
            let value = scope
                .field(&field.name)
                .and_then(|value| values::converted(value, &field.ty, self.environment.registry));
            Ok((field.name.clone(), value.map_err(|error| error.within(format_args!("`{}`", field.name)))?))
        };
        let mut fields: Vec<_> = schema.iter().map(field).collect::<Result<_>>().at(self.element.at)?;
        let recoded = |plan: &mut Plan| {
            let fixed =
                code.as_ref().and_then(Expr::as_literal).map(|name| Recode::op_named(name.text())).transpose()?;
            fields.extend(code.clone().map(|code| ("opcode".into(), code)));
            let stream = plan.project(scope.flow.stream, fields)?;
            let stream = match fixed {
                _ if code.is_none() => stream,
                Some(Op::Insert) => plan.add(
                    Keep { deletes: true, retention_deletes: true, retention_updates: true, ..Keep::arrivals() },
                    &[stream],
                )?,
                _ => plan.add(Recode { column: schema.len() }, &[stream])?,
            };
            plan.select(stream, 0..schema.len())
        };
        recoded(self.plan).at(opcode.map_or(self.element.at, |opcode| opcode.text.at))
    }

    /// `first` is the `eventNumber` of its first item.
    fn looped(
        &mut self,
        mut scope: Scope<'a>,
        element: &'a Element,
        items: &Expr,
        first: &Expr,
        schema: &Schema,
    ) -> Parsed<Stream> {
        let (width, name) =
            (self.plan.schema(scope.flow.stream).len(), element.attribute("data").map_or("item", |data| &data.value));
        let unnest = Unnest { column: items.as_column().expect("items are stored"), name: name.into() };
        scope.flow = scope.flow.on(self.plan.add(unnest, &[scope.flow.stream]).at(element.at)?);
        scope.flow.key.push(width + 1);
        scope.event_number =
            first.clone().arithmetic(Arithmetic::Add, Expr::column_of_type(Type::Long, width + 1)).at(element.at)?;
        scope.add_input(name, Expr::column_of_type(Type::Text, width));
        scope.declare(element)?;
        scope.run(self.plan, element)?;
        self.events(&mut scope, schema)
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
        scope.declare(element)?;
        let (generate, mut lists) = (element.child("generate")?, None);
        if scope.counts_events(element) {
            let is_muted = generate.is_some_and(|generate| ["0", "false", "false()"].contains(&&*generate.text.value));
            let add = |sum: Expr, items| sum.arithmetic(Arithmetic::Add, length(items)?);
            let events =
                lists.insert(self.loop_items(&mut scope, loops)?).iter().try_fold(i64::from(!is_muted).into(), add);
            events.and_then(|events| scope.count_events(self.plan, events)).at(at)?;
        }
        scope.run(self.plan, element)?;
        let generates = scope.condition(self.plan, generate)?;
        let generates = scope.stored(self.plan, "generate", generates).at(at)?;
        let lists = lists.map_or_else(|| self.loop_items(&mut scope, loops), Ok)?;
        if !loops.is_empty() {
            scope.search_properties(self.plan, at)?;
        }

        let mut own = scope.clone();
        own.flow = own.flow.filtered(self.plan, generates.clone(), Vec::new()).at(at)?;
        let (mut streams, mut first) = (vec![self.events(&mut own, &schema)?], generates.to(&Type::Long).at(at)?);
        for (event_loop, items) in loops.iter().zip(&lists) {
            streams.push(self.looped(scope.clone(), event_loop, items, &first, &schema)?);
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
