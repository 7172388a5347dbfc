//! ESP's function language. Each function adds a column, so a later one reads its result and never repeats its work.

mod calls;
mod hoist;
mod parse;
mod properties;
pub mod values;

use std::collections::HashMap;
use std::rc::Rc;

use millrace_core::expr::{Arithmetic, Operation, Variable};
use millrace_core::ops::{Keep, Union};
use millrace_core::{Error, Expr, Field, Plan, Result, Schema, Type};
pub use parse::split_name;
use parse::{Form, Node};
use properties::Property;

use super::flow::Flow;
use super::windows::Inlet;
use super::xml::{Element, Text};
use crate::Environment;
use crate::text::{At, Parsed, error_at};

/// Stands for the count of earlier events until that is known, which is after what the loops go through is.
const UNCOUNTED: Variable = Variable::Local(usize::MAX);

pub fn awaits_count(expr: &Expr) -> bool {
    expr.any(&mut |part| part.operation == Operation::Read(UNCOUNTED))
}

/// What functions can read at one point of a window, and the stream that has it.
#[derive(Clone)]
pub struct Scope<'a> {
    environment: Environment<'a>,
    /// The window's own fields, to whose types results are converted.
    own: Schema,
    pub flow: Flow,
    /// The fields that came in, over [`flow`](Self::flow), as are all the expressions here.
    pub inputs: Rc<Vec<(String, Expr)>>,
    results: HashMap<String, Expr>,
    properties: HashMap<String, Property<'a>>,
    /// The constant paths that the window looks up in each property, with their function.
    paths: Rc<HashMap<(String, String), Vec<String>>>,
    input_name: Expr,
    pub event_number: Expr,
    /// How many events the window had made before this input.
    events_before: Option<Expr>,
    /// Calls in a loop that were worked out before it, by their place in the model.
    hoisted: HashMap<usize, Expr>,
}

/// One stream of all the inlets' fields, matched by name, and then the inlet's name.
fn united(plan: &mut Plan, inlets: &[Inlet]) -> Result<Flow> {
    let mut fields: Vec<Field> = Vec::new();
    for field in inlets.iter().flat_map(|inlet| plan.schema(inlet.flow.stream).iter()) {
        match fields.iter_mut().find(|known| known.name == field.name) {
            Some(known) => known.ty = known.ty.common(&field.ty).unwrap_or(Type::Text),
            None => fields.push(field.clone()),
        }
    }
    let (mut streams, mut key) = (Vec::new(), vec![fields.len()]);
    for Inlet { name, flow, .. } in inlets {
        let schema = plan.schema(flow.stream);
        key.extend(
            flow.key.iter().filter_map(|&column| fields.iter().position(|field| field.name == schema[column].name)),
        );
        let fitted = |field: &Field| {
            let own = plan.field(flow.stream, &field.name).unwrap_or_else(|_| Expr::null());
            Ok((field.name.clone(), if field.ty == Type::Text { values::text(own) } else { own.to(&field.ty) }?))
        };
        let exprs =
            fields.iter().map(fitted).chain([Ok(("input()".into(), name.as_str().into()))]).collect::<Result<_>>()?;
        streams.push(plan.project(flow.stream, exprs)?);
    }
    key.sort_unstable();
    key.dedup();
    Ok(Flow::new(plan.add(Union, &streams)?, key, false))
}

/// Each function of a window that can be parsed. The others are reported in their turn.
fn all_functions(element: &Element, levels: usize, found: &mut Vec<Node>) {
    if !["connectors", "splitter-expr", "expressions"].contains(&&*element.tag) {
        found.extend(parse::parse(&element.text, levels));
        element.children.iter().for_each(|child| all_functions(child, levels, found));
    }
}

impl<'a> Scope<'a> {
    pub fn new(
        plan: &mut Plan,
        window: &Element,
        inlets: &[Inlet],
        own: Schema,
        environment: Environment<'a>,
    ) -> Parsed<Self> {
        let (flow, inputs, input_name) = match inlets {
            [] => return Err(error_at(window.at, format_args!("<{}> needs an edge into it", window.tag))),
            [Inlet { name, flow, .. }] => (flow.clone(), plan.fields(flow.stream), name.as_str().into()),
            _ => {
                let flow = united(plan, inlets).at(window.at)?;
                let mut inputs = plan.fields(flow.stream);
                let (_, name) = inputs.pop().expect("the name is last");
                (flow, inputs, name)
            }
        };
        let mut functions = Vec::new();
        all_functions(window, environment.limits.expression, &mut functions);
        let (inputs, paths) = (Rc::new(inputs), Rc::new(properties::constant_paths(&functions)));
        let (results, properties, hoisted) = Default::default();
        Ok(Self {
            environment,
            own,
            flow,
            inputs,
            results,
            properties,
            paths,
            input_name,
            event_number: 0_i64.into(),
            events_before: None,
            hoisted,
        })
    }

    /// Whether any function of `window` calls `eventCounter`.
    pub fn counts_events(&self, window: &Element) -> bool {
        let mut pending = Vec::new();
        all_functions(window, self.environment.limits.expression, &mut pending);
        while let Some(node) = pending.pop() {
            if matches!(&node.form, Form::Call(name) if name.eq_ignore_ascii_case("eventCounter")) {
                return true;
            }
            pending.extend(node.args);
        }
        false
    }

    /// Starts `eventCounter`, which each input moves on by `events`.
    pub fn count_events(&mut self, plan: &mut Plan, events: Expr) -> Result<()> {
        let (total, local) = (Expr::read(Variable::Global(0), Type::Long), Variable::Local(0));
        let statements = vec![
            Expr::assign(local, total.clone())?,
            Expr::assign(Variable::Global(0), total.arithmetic(Arithmetic::Add, events)?)?,
            Expr::returning(Expr::read(local, Type::Long))?,
        ];
        self.flow = self.flow.with_column(
            plan,
            "eventCounter()",
            Expr::body(Type::Long, Expr::block(statements)?)?,
            vec![0.into()],
        )?;
        self.events_before = Some(self.last_column(plan));
        let mut names: Vec<String> = self.results.keys().cloned().collect();
        names.sort();
        for name in names {
            let column = self.stored(plan, &name, self.results[&name].clone())?;
            self.results.insert(name, column);
        }
        Ok(())
    }

    /// Makes each change an insert of its newest row, and gives the opcode that it had.
    pub fn set_changes_aside(&mut self, plan: &mut Plan) -> Result<Expr> {
        let all = Keep { updates: true, retention_updates: true, inserts: true, logs_change: true, ..Keep::deletes() };
        let width = plan.schema(self.flow.stream).len();
        self.flow = Flow::new(plan.add(all, &[self.flow.stream])?, self.flow.key.clone(), false);
        Ok(Expr::column_of_type(Type::Text, width))
    }

    fn last_column(&self, plan: &Plan) -> Expr {
        let schema = plan.schema(self.flow.stream);
        Expr::column(schema, schema.len() - 1)
    }

    /// Works `expr` out once, and gives what reads it.
    pub fn stored(&mut self, plan: &mut Plan, name: &str, expr: Expr) -> Result<Expr> {
        let expr = expr.replaced(&mut |part| {
            self.events_before.clone().filter(|_| part.operation == Operation::Read(UNCOUNTED))
        })?;
        if expr.as_literal().is_some() || expr.as_column().is_some() || awaits_count(&expr) {
            return Ok(expr);
        }
        self.flow = self.flow.with_column(plan, name, expr, Vec::new())?;
        Ok(self.last_column(plan))
    }

    /// It hides whatever had its name.
    pub fn add_input(&mut self, name: &str, expr: Expr) {
        self.results.remove(name);
        Rc::make_mut(&mut self.inputs).insert(0, (name.into(), expr));
    }

    /// A result that is already set, else the input's field, else null for a field of the window's own.
    pub fn field(&self, name: &str) -> Result<Expr> {
        let input = || self.inputs.iter().find(|(known, _)| known == name).map(|(_, expr)| expr);
        let own = || self.own.position(name).map(|_| Expr::null());
        self.results.get(name).or_else(input).cloned().or_else(own).ok_or_else(|| {
            let mut known: Vec<&String> = self.inputs.iter().map(|(name, _)| name).chain(self.results.keys()).collect();
            known.sort();
            known.dedup();
            Error::unknown("field", name, known)
        })
    }

    /// Takes in the regular expressions and properties of `owner`'s `<function-context>`.
    pub fn declare(&mut self, owner: &'a Element) -> Parsed<()> {
        let Some(context) = owner.child("function-context")? else { return Ok(()) };
        context.allow_children(&["expressions", "properties", "functions"])?;
        let properties = context.child("properties")?.map_or(&[][..], |list| &list.children);
        for element in context.items("expressions", "expression")?.iter().chain(properties) {
            self.properties.insert(element.required("name")?.value.clone(), Property::new(element)?);
        }
        Ok(())
    }

    /// Runs the functions of `owner`'s `<function-context>`, in order.
    pub fn run(&mut self, plan: &mut Plan, owner: &Element) -> Parsed<()> {
        let Some(context) = owner.child("function-context")? else { return Ok(()) };
        for function in context.items("functions", "function")? {
            let (name, value) = (&function.required("name")?.value, self.lower(plan, &function.text)?);
            let value = match self.own.position(name) {
                Some(column) => values::converted(value, &self.own[column].ty, self.environment.registry),
                None => Ok(value),
            };
            let column = value.and_then(|value| self.stored(plan, name, value)).at(function.text.at)?;
            self.results.insert(name.clone(), column);
        }
        Ok(())
    }

    pub fn lower(&mut self, plan: &mut Plan, text: &Text) -> Parsed<Expr> {
        self.node(plan, &parse::parse(text, self.environment.limits.expression)?)
    }

    pub fn condition(&mut self, plan: &mut Plan, element: Option<&Element>) -> Parsed<Expr> {
        let Some(element) = element.filter(|element| !element.text.value.is_empty()) else { return Ok(true.into()) };
        values::truth(self.lower(plan, &element.text)?, self.environment.registry).at(element.text.at)
    }

    fn node(&mut self, plan: &mut Plan, node: &Node) -> Parsed<Expr> {
        let name = match &node.form {
            Form::Literal(literal) => return Ok(literal.clone()),
            Form::Field(name) => return self.field(name).at(node.at),
            Form::Property(name) => return self.property(plan, name, node.at),
            Form::Call(name) => name,
        };
        if let Some(known) = self.hoisted.get(&node.at) {
            return Ok(known.clone());
        } else if let Some(found) = self.looked_up(plan, node)? {
            return Ok(found);
        }
        let args = node.args.iter().map(|arg| self.node(plan, arg)).collect::<Parsed<Vec<Expr>>>()?;
        let call = || match (&*name.to_lowercase(), &args[..]) {
            ("input", []) => Ok(self.input_name.clone()),
            ("eventnumber", []) => Ok(self.event_number.clone()),
            ("eventcounter", []) => {
                let before = self.events_before.clone().unwrap_or_else(|| Expr::read(UNCOUNTED, Type::Long));
                before.arithmetic(Arithmetic::Add, self.event_number.clone())
            }
            // Rows of one step differ in some field, or in their number.
            ("guid", []) => Expr::guid(
                node.at as u64,
                self.inputs
                    .iter()
                    .map(|(_, expr)| expr)
                    .chain([&self.input_name, &self.event_number])
                    .cloned()
                    .collect(),
            ),
            _ => self
                .of_collection(name, node, &args)
                .unwrap_or_else(|| calls::lower(name, args.clone(), self.environment.registry)),
        };
        call().at(node.at)
    }
}
