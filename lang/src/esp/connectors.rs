//! `<connectors>`, and the order in which `<project-connectors>` starts them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use millrace_core::plan::Connection;
use millrace_core::registry::Arguments;
use millrace_core::{Error, Plan, Registry};

use super::graph::in_order;
use super::xml::Element;
use crate::text::{At, Parsed, error_at, unsupported};
use crate::tokens::Filler;

const DIRECTIONS: [(&str, bool); 4] = [("pub", true), ("publish", true), ("sub", false), ("subscribe", false)];

/// The connection, and whether it publishes into its window. `None` if it is not active.
pub fn connection(
    element: &Element,
    name: String,
    registry: &Registry,
    folder: &Path,
    filler: &Filler,
) -> Parsed<Option<(Connection, bool)>> {
    element.check_attributes(&["class", "name", "type", "active"])?;
    if element.flag("active")? == Some(false) {
        return Ok(None);
    }
    let class = element.required("class")?;
    let connector = registry
        .connector(&class.value)
        .map_err(|_| unsupported(class.at, format_args!("the connector class `{}`", class.value)))?;
    element.allow_children(&["properties"])?;
    let mut properties = Vec::new();
    for property in element.items("properties", "property")? {
        property.text.unfilled.iter().try_for_each(|text| filler.check_fillable(text)).at(property.text.at)?;
        properties.push((property.required("name")?, &property.text));
    }
    let direction = properties
        .extract_if(.., |(name, _)| name.value == "type")
        .last()
        .map(|(_, text)| text)
        .or(element.attribute("type"));
    let is_publisher = direction
        .ok_or_else(|| error_at(element.at, "a connector needs the property `type`: pub or sub"))?
        .choice("type", &DIRECTIONS)?;
    let mut arguments = Arguments::new(connector.parameters(is_publisher).at(class.at)?, folder);
    properties.into_iter().try_for_each(|(name, text)| arguments.set(&name.value, &text.value).at(name.at))?;
    arguments.check_complete().at(element.at)?;
    Ok(Some((Connection { name, connector: connector.name, arguments, after: Vec::new() }, is_publisher)))
}

/// `declared` has the name of every connector of the project, active or not, after `prefix`.
pub fn orchestrate(plan: &mut Plan, orchestration: &Element, prefix: &str, declared: &BTreeSet<String>) -> Parsed<()> {
    orchestration.allow_children(&["connector-groups", "edges"])?;
    let groups = orchestration.items("connector-groups", "connector-group")?;
    let (order, edges) = in_order(groups, orchestration.items("edges", "edge")?, "connector group")?;
    // For each group: the connectors that must have finished before the groups after it start.
    let (mut awaited, mut after) =
        (vec![BTreeSet::<String>::new(); groups.len()], BTreeMap::<String, BTreeSet<String>>::new());
    for group in order {
        let inherited: BTreeSet<String> =
            edges[group].iter().flat_map(|(earlier, _)| awaited[*earlier].iter().cloned()).collect();
        groups[group].allow_children(&["connector-entry"])?;
        for entry in &groups[group].children {
            let connector = entry.required("connector")?;
            let name = format!("{prefix}{}", connector.value);
            if !declared.contains(&name) {
                return Err(Error::unknown("connector", &name, declared)).at(connector.at);
            }
            after.entry(name.clone()).or_default().extend(inherited.iter().cloned());
            if entry.required("state")?.choice("state", &[("finished", true), ("stopped", true), ("running", false)])? {
                awaited[group].insert(name);
            }
        }
        // A group that waits for one of its own connectors has waited, through it, for all that came before.
        let is_publisher = |name: &String| {
            plan.inputs.iter().flat_map(|input| &input.connections).any(|connection| connection.name == *name)
        };
        if !awaited[group].iter().any(is_publisher) {
            awaited[group].extend(inherited);
        }
    }
    for connection in plan.inputs.iter_mut().flat_map(|input| &mut input.connections) {
        connection.after.extend(after.remove(&connection.name).into_iter().flatten());
    }
    Ok(())
}
