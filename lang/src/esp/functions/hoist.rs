//! Works out before a loop what does not depend on its item, so that a document is not read again for each.

use std::collections::HashSet;

use millrace_core::Plan;

use super::parse::{self, Form, Node};
use super::properties::constant_search;
use super::{Scope, values};
use crate::esp::xml::Element;
use crate::text::{At, Parsed};

const OF_EACH_EVENT: [&str; 3] = ["eventnumber", "eventcounter", "guid"];
/// Their later arguments may not be reached, and so must not be allowed to fail.
const CHOOSING: [&str; 5] = ["if", "ifnext", "switch", "and", "or"];
const OF_SEVERAL: [&str; 3] = ["sum", "min", "max"];

/// `own` has the loop's fields, and after a `#` its properties.
fn varies(node: &Node, own: &HashSet<String>) -> bool {
    match &node.form {
        Form::Literal(_) => false,
        Form::Field(name) => own.contains(name),
        Form::Property(name) => own.contains(&format!("#{name}")),
        Form::Call(name) => {
            OF_EACH_EVENT.contains(&&*name.to_lowercase()) || node.args.iter().any(|arg| varies(arg, own))
        }
    }
}

impl Scope<'_> {
    fn hoist_in(
        &mut self,
        plan: &mut Plan,
        node: &Node,
        own: &HashSet<String>,
        caller: &str,
        is_sure: bool,
    ) -> Parsed<()> {
        let Form::Call(name) = &node.form else { return Ok(()) };
        if !varies(node, own) && (is_sure || constant_search(node).is_some()) {
            let value = self.node(plan, node)?;
            let value = if OF_SEVERAL.contains(&caller) { Ok(value) } else { values::one(value) };
            let column = value.and_then(|value| self.stored(plan, name, value)).at(node.at)?;
            self.hoisted.insert(node.at, column);
            return Ok(());
        }
        let name = name.to_lowercase();
        let is_reached = |index: usize| is_sure && (index == 0 || !CHOOSING.contains(&&*name));
        node.args
            .iter()
            .enumerate()
            .try_for_each(|(index, arg)| self.hoist_in(plan, arg, own, &name, is_reached(index)))
    }

    /// `item` is the name of the loop's match.
    pub fn hoist(&mut self, plan: &mut Plan, event_loop: &Element, item: &str) -> Parsed<()> {
        let Some(context) = event_loop.child("function-context")? else { return Ok(()) };
        let declared = context.children.iter().filter(|list| list.tag != "functions").flat_map(|list| &list.children);
        let mut own: HashSet<String> =
            declared.filter_map(|property| Some(format!("#{}", property.attribute("name")?.value))).collect();
        own.insert(item.into());
        for function in context.items("functions", "function")? {
            self.hoist_in(plan, &parse::parse(&function.text, self.environment.limits.expression)?, &own, "", true)?;
            own.insert(function.required("name")?.value.clone());
        }
        Ok(())
    }
}
