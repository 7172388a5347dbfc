//! Functions that look into JSON and XML.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value as Json;
use sxd_document::dom::{ChildOfElement, Element};
use sxd_xpath::nodeset::Node;

use super::function::{Function, Outcome};
use crate::Type::{self, Text};
use crate::data::array;
use crate::{Fault, Value, text};

const MAX_NESTING: usize = 64;
const LONGEST_PATH: usize = 1000;

/// The matches of one path, as text.
type Matches = Vec<String>;
type Search = fn(&str, &[&str], bool) -> Result<Vec<Matches>, Fault>;

fn bad_path(path: &str, example: &str) -> Fault {
    Fault::new("bad path", format_args!("{} is not a path such as {example}", text::excerpt(path.as_bytes())))
}

/// A name applied to an array is applied to each of its items.
fn members<'a>(value: &'a Json, name: &str, found: &mut Vec<&'a Json>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| members(item, name, found)),
        Json::Object(object) if name == "*" => found.extend(object.values()),
        _ => found.extend(value.get(name)),
    }
}

fn follow<'a>(root: &'a Json, path: &str) -> Option<Vec<&'a Json>> {
    let (mut current, mut rest) = (vec![root], path.trim());
    rest = rest.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])).unwrap_or(rest);
    while !rest.is_empty() {
        let mut found = Vec::new();
        if let Some(inner) = rest.strip_prefix('[') {
            let (index, after) = inner.split_once(']')?;
            match (index.trim(), index.trim().strip_prefix(['"', '\'']).and_then(|name| name.strip_suffix(['"', '\''])))
            {
                (_, Some(name)) => current.iter().for_each(|value| members(value, name, &mut found)),
                ("*", _) => found.extend(current.iter().filter_map(|value| value.as_array()).flatten()),
                (index, _) => {
                    let index: usize = index.parse().ok()?;
                    found.extend(current.iter().filter_map(|value| value.get(index)));
                }
            }
            rest = after;
        } else {
            let named = rest.strip_prefix('.').unwrap_or(rest);
            let (name, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
            if name.is_empty() {
                return None;
            }
            current.iter().for_each(|value| members(value, name, &mut found));
            rest = after;
        }
        current = found;
    }
    Some(current)
}

/// With `as_parts`, an array that matches gives its items.
fn search_json(document: &str, paths: &[&str], as_parts: bool) -> Result<Vec<Matches>, Fault> {
    let root = if document.trim().is_empty() { Ok(Json::Null) } else { serde_json::from_str(document) };
    let root =
        root.map_err(|error| Fault::new("bad JSON", format_args!("{}: {error}", text::excerpt(document.as_bytes()))))?;
    let matches = |path: &&str| {
        let found = follow(&root, path).ok_or_else(|| bad_path(path, "a.b[0].c"))?.into_iter();
        let parts = found
            .flat_map(|value| value.as_array().filter(|_| as_parts).map_or(std::slice::from_ref(value), |items| items));
        let spelled = |value: &Json| value.as_str().map_or_else(|| value.to_string(), String::from);
        Ok(parts.filter(|value| !value.is_null()).map(spelled).collect())
    };
    paths.iter().map(matches).collect()
}

/// The XPath crate's own parser splits text at each entity, so its tree is built from `roxmltree`'s.
fn copy(from: roxmltree::Node, to: Element, levels_left: usize) -> Option<()> {
    from.attributes().for_each(|attribute| _ = to.set_attribute_value(attribute.name(), attribute.value()));
    for child in from.children() {
        if child.is_element() {
            let element = to.document().create_element(child.tag_name().name());
            to.append_child(element);
            copy(child, element, levels_left.checked_sub(1)?)?;
        } else if child.is_text() {
            to.append_child(to.document().create_text(child.text().unwrap_or_default()));
        }
    }
    Some(())
}

fn write_element(element: Element, out: &mut String) {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let name = element.name().local_part();
    out.extend(["<", name]);
    for attribute in element.attributes() {
        out.extend([
            " ",
            attribute.name().local_part(),
            "=\"",
            &escaped(attribute.value()).replace('"', "&quot;"),
            "\"",
        ]);
    }
    out.push('>');
    for child in element.children() {
        match child {
            ChildOfElement::Element(inner) => write_element(inner, out),
            ChildOfElement::Text(text) => *out += &escaped(text.text()),
            _ => {}
        }
    }
    out.extend(["</", name, ">"]);
}

/// Documents lose their namespaces, so a path loses its prefixes.
fn compiled(path: &str) -> Result<Rc<sxd_xpath::XPath>, Fault> {
    const CACHED: usize = 256;
    thread_local! {
        static COMPILED: RefCell<hashbrown::HashMap<String, Rc<sxd_xpath::XPath>>> = RefCell::default();
        static PREFIX: regex::Regex = regex::Regex::new(r#"('[^']*'|"[^"]*"|[\w.-]*::)|[\w.-]+:"#).expect("it is valid");
    }
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(known) = compiled.get(path) {
            return Ok(known.clone());
        }
        if compiled.len() >= CACHED {
            compiled.clear();
        }
        let plain = PREFIX.with(|prefix| prefix.replace_all(path, "$1"));
        let built =
            (path.len() <= LONGEST_PATH).then(|| sxd_xpath::Factory::new().build(&plain).ok()).flatten().flatten();
        let built = Rc::new(built.ok_or_else(|| bad_path(path, "//order/@id"))?);
        compiled.insert(path.into(), built.clone());
        Ok(built)
    })
}

/// An element gives its XML, but without `as_parts` one that holds no other gives its text.
fn search_xml(document: &str, paths: &[&str], as_parts: bool) -> Result<Vec<Matches>, Fault> {
    let bad = |problem: &dyn std::fmt::Display| {
        Fault::new("bad XML", format_args!("{}: {problem}", text::excerpt(document.as_bytes())))
    };
    if document.trim().is_empty() {
        return search_xml("<a/>", paths, as_parts).map(|_| vec![Vec::new(); paths.len()]);
    }
    let (parsed, package) =
        (roxmltree::Document::parse(document.trim()).map_err(|error| bad(&error))?, sxd_document::Package::new());
    let tree = package.as_document();
    let root = tree.create_element(parsed.root_element().tag_name().name());
    tree.root().append_child(root);
    copy(parsed.root_element(), root, MAX_NESTING - 1)
        .ok_or_else(|| bad(&format_args!("it is nested over {MAX_NESTING} deep")))?;
    let spelled = |node: Node| match node {
        Node::Element(element) if as_parts || element.children().iter().any(|child| child.element().is_some()) => {
            let mut out = String::new();
            write_element(element, &mut out);
            out
        }
        other => other.string_value(),
    };
    // Setting up the functions takes longer than most searches.
    let context = if paths.iter().any(|path| path.replace("text()", "").contains('(')) {
        sxd_xpath::Context::new()
    } else {
        sxd_xpath::Context::without_core_functions()
    };
    let matches = |path: &&str| match compiled(path)?.evaluate(&context, root) {
        Ok(sxd_xpath::Value::Nodeset(nodes)) => Ok(nodes.document_order().into_iter().map(spelled).collect()),
        Ok(other) => Ok(vec![other.into_string()]),
        Err(_) => Err(Fault::new(
            "bad path",
            format_args!("{} misuses a function or a variable", text::excerpt(path.as_bytes())),
        )),
    };
    paths.iter().map(matches).collect()
}

fn list(matches: Matches) -> Value<'static> {
    array::encode(&Text, matches.into_iter().map(Value::from))
}

fn first(search: Search, args: &[Value]) -> Outcome {
    Ok(search(args[0].text(), &[args[1].text()], false)?.remove(0).into_iter().next().into())
}

fn all(search: Search, args: &[Value], as_parts: bool) -> Outcome {
    Ok(list(search(args[0].text(), &[args[1].text()], as_parts)?.remove(0)))
}

/// Parses the document once for many paths.
fn each(search: Search, args: &[Value]) -> Outcome {
    let paths: Vec<Value> = array::items(&Text, args[1].bytes()).collect();
    let found = search(args[0].text(), &paths.iter().map(Value::text).collect::<Vec<_>>(), false)?;
    Ok(array::encode(&Type::array_of(Text), found.into_iter().map(list)))
}

pub(super) fn functions() -> Vec<Function> {
    let (new, texts) = (Function::patterned, Type::array_of(Text));
    vec![
        new("json", &[Text, Text], Text, |args| first(search_json, args)),
        new("jsonAll", &[Text, Text], texts.clone(), |args| all(search_json, args, false)),
        new("jsonAll", &[Text, texts.clone()], Type::array_of(texts.clone()), |args| each(search_json, args)),
        new("jsonParts", &[Text, Text], texts.clone(), |args| all(search_json, args, true)),
        new("xpath", &[Text, Text], Text, |args| first(search_xml, args)),
        new("xpathAll", &[Text, Text], texts.clone(), |args| all(search_xml, args, false)),
        new("xpathAll", &[Text, texts.clone()], Type::array_of(texts.clone()), |args| each(search_xml, args)),
        new("xpathParts", &[Text, Text], texts, |args| all(search_xml, args, true)),
    ]
}
