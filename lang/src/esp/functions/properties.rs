//! `#name`: documents, lists, maps and regular expressions, and the functions that look into them.

use std::collections::HashMap;

use millrace_core::expr::{Comparison, Summary};
use millrace_core::{Error, Expr, Plan, Result};

use super::parse::{Form, Node};
use super::{Scope, values};
use crate::esp::xml::Element;
use crate::text::{At, Parsed, error_at};

const TAGS: [&str; 7] =
    ["expression", "property-xml", "property-json", "property-list", "property-set", "property-map", "property-string"];
/// Each function that takes a path, and the registry's that gives all its matches.
const SEARCHES: [(&str, &str); 2] = [("xpath", "xpathAll"), ("json", "jsonAll")];

/// It is worked out when it is first read.
#[derive(Clone)]
pub struct Property<'a> {
    element: &'a Element,
    text: Option<Expr>,
    is_being_lowered: bool,
    /// For each of [`SEARCHES`], the matches of all its constant paths.
    matches: [Option<Expr>; 2],
}

impl<'a> Property<'a> {
    pub fn new(element: &'a Element) -> Parsed<Self> {
        if !TAGS.contains(&&*element.tag) {
            return Err(Error::unknown("property", &element.tag, &TAGS[1..])).at(element.at);
        }
        element.check_attributes(&["name", "delimiter", "outer", "inner"])?;
        Ok(Self { element, text: None, is_being_lowered: false, matches: [None, None] })
    }
}

/// The function, the property and the path, if `node` looks a constant path up in a property.
pub(super) fn constant_search(node: &Node) -> Option<(usize, &String, &str)> {
    let (Form::Call(name), [Node { form: Form::Property(property), .. }, path]) = (&node.form, &node.args[..]) else {
        return None;
    };
    Some((SEARCHES.iter().position(|(known, _)| known.eq_ignore_ascii_case(name))?, property, path.as_text()?))
}

pub fn constant_paths(functions: &[Node]) -> HashMap<(String, String), Vec<String>> {
    let (mut paths, mut pending) = (HashMap::<_, Vec<String>>::new(), functions.iter().collect::<Vec<_>>());
    while let Some(node) = pending.pop() {
        pending.extend(&node.args);
        if let Some((search, property, path)) = constant_search(node) {
            paths.entry((property.clone(), SEARCHES[search].1.into())).or_default().push(path.into());
        }
    }
    for list in paths.values_mut() {
        list.sort();
        list.dedup();
    }
    paths
}

impl<'a> Scope<'a> {
    fn declared(&mut self, name: &str, at: usize) -> Parsed<&mut Property<'a>> {
        if !self.properties.contains_key(name) {
            return Err(Error::unknown(
                "property",
                name,
                self.properties.keys().collect::<std::collections::BTreeSet<_>>(),
            ))
            .at(at);
        }
        Ok(self.properties.get_mut(name).expect("it is there"))
    }

    /// Its text. In it a field of the input comes before a result of the same name.
    pub(super) fn property(&mut self, plan: &mut Plan, name: &str, at: usize) -> Parsed<Expr> {
        let element = match self.declared(name, at)? {
            Property { text: Some(text), .. } => return Ok(text.clone()),
            Property { element, .. } if element.tag == "expression" => return Ok(element.text.value.as_str().into()),
            Property { is_being_lowered: true, .. } => {
                return Err(error_at(at, format_args!("`#{name}` is made from itself")));
            }
            Property { element, is_being_lowered, .. } => {
                *is_being_lowered = true;
                *element
            }
        };
        if self.properties.values().filter(|other| other.is_being_lowered && other.text.is_none()).count()
            > self.environment.limits.nesting
        {
            return Err(error_at(at, "properties are nested too deeply; raise --limit nesting=N"));
        }
        let hidden: Vec<_> = self.inputs.iter().filter_map(|(name, _)| self.results.remove_entry(name)).collect();
        let text = self.lower(plan, &element.text)?;
        self.results.extend(hidden);
        if super::awaits_count(&text) {
            return Err(error_at(element.at, "a property cannot depend on `eventCounter`"));
        }
        let text = values::text(text).and_then(|text| self.stored(plan, &format!("#{name}"), text)).at(element.at)?;
        Ok(self.declared(name, at)?.text.insert(text).clone())
    }

    /// Parses a property once for all the constant paths of one function.
    fn matches(&mut self, plan: &mut Plan, search: usize, name: &str, at: usize) -> Parsed<Expr> {
        if let Some(known) = &self.declared(name, at)?.matches[search] {
            return Ok(known.clone());
        }
        let (text, function) = (self.property(plan, name, at)?, SEARCHES[search].1);
        let paths = self.paths[&(name.into(), function.into())].iter().map(|path| path.as_str().into()).collect();
        let found = Expr::array(paths).and_then(|paths| self.environment.registry.call(function, vec![text, paths]));
        let found =
            found.and_then(|found| self.stored(plan, &format!("{}(#{name})", SEARCHES[search].0), found)).at(at)?;
        Ok(self.declared(name, at)?.matches[search].insert(found).clone())
    }

    /// `None` unless `node` looks a constant path up in a property.
    pub(super) fn looked_up(&mut self, plan: &mut Plan, node: &Node) -> Parsed<Option<Expr>> {
        let Some((search, name, path)) = constant_search(node) else { return Ok(None) };
        let position = self.paths[&(name.clone(), SEARCHES[search].1.into())]
            .binary_search(&path.into())
            .expect("every path was gathered");
        self.matches(plan, search, name, node.at)?.index((position as i64).into()).map(Some).at(node.at)
    }

    /// `None` if it is no function of a list, a set, a map or JSON. Plain text takes its separator as an argument.
    pub(super) fn of_collection(&self, name: &str, node: &Node, args: &[Expr]) -> Option<Result<Expr>> {
        let registry = self.environment.registry;
        let property = node
            .args
            .first()
            .and_then(|first| if let Form::Property(name) = &first.form { self.properties.get(name) } else { None });
        let separator = |attribute: &str, default: &str| {
            let given =
                property.and_then(|property| property.element.attributes.iter().find(|(name, _)| name == attribute));
            Expr::from(given.map_or(default, |(_, text)| &text.value))
        };
        let call = |function: &str, args: &[&Expr]| {
            registry.call(function, args.iter().map(|&arg| values::text(arg.clone())).collect::<Result<_>>()?)
        };
        let item = |list: Result<Expr>, index: &Expr| list?.index(values::whole(index.clone(), registry)?);
        let own = separator("delimiter", ",");
        Some(match (&*name.to_lowercase(), args) {
            ("json", [document, path]) => call("jsonAll", &[document, path]),
            ("listitem", [list, index]) => item(call("splitList", &[list, &own]), index),
            ("listitem", [list, separator, index]) => item(call("splitList", &[list, separator]), index),
            ("listsize", [list, rest @ ..]) if rest.len() < 2 => {
                call("splitList", &[list, rest.first().unwrap_or(&own)])
                    .and_then(|list| list.summarised(Summary::Length))
            }
            ("setcontains", [set, rest @ .., member]) if rest.len() < 2 => {
                call("splitList", &[set, rest.first().unwrap_or(&own)])
                    .and_then(|set| values::text(member.clone())?.compare_any(Comparison::Equal, set)?.is_true())
            }
            ("mapvalue" | "mapvalues", [map, key]) => {
                call("mapValues", &[map, &separator("outer", ";"), &separator("inner", "="), key])
            }
            ("mapvalue" | "mapvalues", [map, outer, inner, key]) => call("mapValues", &[map, outer, inner, key]),
            _ => return None,
        })
    }
}
