//! SAS Event Stream Processing's XML.

mod calculate;
mod connectors;
mod eel;
mod eel_functions;
mod flow;
mod functional;
mod functions;
mod geofence;
mod graph;
mod join;
mod logic;
mod notification;
mod pattern;
mod schema;
mod score;
mod tracker;
mod windows;
mod xml;

use std::collections::BTreeSet;
use std::path::Path;

use flow::Flow;
use millrace_core::expr::Comparison;
use millrace_core::ops::{Keep, Source};
use millrace_core::plan::{Changes, Connection, Contents, Shape};
use millrace_core::{Error, Expr, Plan, Result, Stream, Type};
use windows::{Inlet, WindowBuilder};
use xml::{Element, Text};

use crate::Environment;
use crate::text::{At, ModelText, Parsed, error_at, unsupported};
use crate::tokens::Filler;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Index {
    Stateless,
    Hashed,
    Sorted,
}

/// ESP has many kinds, which differ only in speed.
fn index_of(element: &Element) -> Parsed<Option<Index>> {
    const KINDS: [(&str, Index); 8] = [
        ("pi_EMPTY", Index::Stateless),
        ("pi_HASH", Index::Hashed),
        ("pi_RBTREE", Index::Sorted),
        ("pi_LN_HASH", Index::Hashed),
        ("pi_CL_HASH", Index::Hashed),
        ("pi_FW_HASH", Index::Hashed),
        ("pi_HLEVELDB", Index::Hashed),
        ("pi_HLEVELDB_NC", Index::Hashed),
    ];
    let is_other = |index: &Text| {
        index.value.starts_with("pi_") && millrace_core::nearest(&index.value, &KINDS.map(|(name, _)| name)).is_none()
    };
    element
        .attribute("index")
        .map(|index| if is_other(index) { Ok(Index::Hashed) } else { index.choice("index", &KINDS) })
        .transpose()
}

/// Rejects every change but an insert.
fn only_inserts(plan: &mut Plan, stream: Stream) -> Result<Stream> {
    match plan.shape(stream).clone() {
        Shape { changes: Changes::InsertOnly, .. } => Ok(stream),
        shape => {
            plan.add(Source { shape: Shape { changes: Changes::InsertOnly, ..shape }, required: Vec::new() }, &[stream])
        }
    }
}

struct Project<'a> {
    plan: &'a mut Plan,
    environment: Environment<'a>,
    folder: &'a Path,
    filler: &'a Filler<'a>,
    /// The project's name and a slash, if the model has several.
    prefix: String,
    index: Option<Index>,
    connectors: BTreeSet<String>,
}

pub(crate) fn load(text: ModelText, environment: Environment) -> Parsed<Plan> {
    let document = xml::parse(text.text)?;
    let root = document.root_element();
    let projects: Vec<_> = match root.tag_name().name() {
        "project" => vec![root],
        "engine" => root
            .children()
            .filter(|child| child.has_tag_name("projects"))
            .flat_map(|list| list.children())
            .filter(|child| child.is_element())
            .collect(),
        other => {
            return Err(error_at(
                root.range().start,
                format_args!("a model starts with <project> or <engine>, and not <{other}>"),
            ));
        }
    };
    let mut plan = Plan::default();
    for &node in &projects {
        let mut filler = Filler::new(environment.tokens, text.folder(), environment.limits.model);
        for properties in node.children().filter(|child| child.has_tag_name("properties")) {
            for property in properties.children().filter(|child| child.is_element()) {
                let property = Element::new(property, &filler, 1)?;
                filler.defaults.insert(property.required("name")?.value.clone(), property.text.value);
            }
        }
        let element = Element::new(node, &filler, environment.limits.nesting)?;
        let prefix = if projects.len() > 1 { format!("{}/", element.required("name")?.value) } else { String::new() };
        let (folder, index, connectors) = (text.folder(), index_of(&element)?, BTreeSet::new());
        Project { plan: &mut plan, environment, folder, filler: &filler, prefix, index, connectors }.lower(&element)?;
    }
    if plan.inputs.is_empty() {
        return Err(error_at(root.range().start, "the model has no source window"));
    }
    Ok(plan)
}

/// A window that has been built.
struct Built {
    flow: Flow,
    /// With a last column for the slot, if it has a splitter.
    split: Option<Flow>,
}

impl Project<'_> {
    fn lower(&mut self, project: &Element) -> Parsed<()> {
        for query in project.items("contqueries", "contquery")? {
            query
                .child("windows")?
                .iter()
                .flat_map(|list| &list.children)
                .try_for_each(|window| windows::check_kind(window, self.environment))?;
        }
        project.allow_children(&["contqueries", "properties", "project-connectors"])?;
        project.items("contqueries", "contquery")?.iter().try_for_each(|query| self.query(query))?;
        let orchestration = project.child("project-connectors")?;
        orchestration
            .map_or(Ok(()), |element| connectors::orchestrate(self.plan, element, &self.prefix, &self.connectors))
    }

    fn query(&mut self, query: &Element) -> Parsed<()> {
        query.allow_children(&["windows", "edges"])?;
        let (prefix, index) =
            (format!("{}{}/", self.prefix, query.required("name")?.value), index_of(query)?.or(self.index));
        let windows = query.child("windows")?.map_or(&[][..], |list| &list.children);
        let (order, incoming) = graph::in_order(windows, query.items("edges", "edge")?, "window")?;
        let names: Vec<&str> =
            windows.iter().filter_map(|window| window.attribute("name")).map(|name| &*name.value).collect();
        let traced: BTreeSet<&str> = query.attribute("trace").iter().flat_map(|list| list.names()).collect();
        if let Some(other) = traced.difference(&names.iter().copied().collect()).next() {
            return Err(Error::unknown("window", other, &names)).at(query.required("trace")?.at);
        }
        let feeding: BTreeSet<usize> = incoming.iter().flatten().map(|(source, _)| *source).collect();

        let mut built: Vec<Option<Built>> = windows.iter().map(|_| None).collect();
        for window in order {
            let (element, name) = (&windows[window], format!("{prefix}{}", names[window]));
            if element.tag == score::READER {
                if let Some((_, edge)) = incoming[window].first() {
                    return Err(unsupported(edge.at, "requests to a model reader; name the model in its `reference`"));
                }
                continue;
            }
            self.plan.begin(&name);
            let (mut inlets, mut readers) = (Vec::new(), Vec::new());
            for &(source, edge) in &incoming[window] {
                match (&*windows[source].tag, &*element.tag) {
                    (score::READER, "window-score") => {
                        readers.push(&windows[source]);
                        continue;
                    }
                    (score::READER, _) => return Err(error_at(edge.at, "a model reader feeds only score windows")),
                    _ => {}
                }
                let flow = self.along(edge, built[source].as_ref().expect("windows are built in order"), element)?;
                inlets.push(Inlet { name: names[source].into(), flow, role: edge.attribute("role").cloned() });
            }
            let index = match (&*element.tag, index_of(element)?) {
                ("window-copy" | "window-aggregate", own) => own.or(index).filter(|index| *index != Index::Stateless),
                ("window-transpose" | "window-remove-state", own) => own.or(Some(Index::Stateless)),
                ("window-notification", _) => Some(Index::Stateless),
                (_, own) => own.or(index),
            }
            .unwrap_or(Index::Hashed);
            built[window] = Some(self.window(element, &name, inlets, readers, index)?);
            let named = self.plan.named.last_mut().expect("the window was just named");
            (named.is_result, named.is_traced) = (!feeding.contains(&window), traced.contains(names[window]));
        }
        Ok(())
    }

    /// What reaches `target` along `edge`.
    fn along(&mut self, edge: &Element, source: &Built, target: &Element) -> Parsed<Flow> {
        let mut flow = match (edge.attribute("slot"), &source.split) {
            (None, _) => source.flow.clone(),
            (Some(slot), None) => {
                return Err(error_at(slot.at, "an edge has a slot only if its source has a <splitter-expr>"));
            }
            (Some(slot), Some(split)) => {
                let (number, width) = (slot.parse(&Type::Long)?, self.plan.schema(source.flow.stream).len());
                let is_chosen = Expr::column_of_type(Type::Long, width).compare(Comparison::Equal, number.into());
                is_chosen
                    .and_then(|test| split.filtered(self.plan, test, Vec::new())?.narrowed(self.plan, width))
                    .at(slot.at)?
            }
        };
        if target.is_true("insert-only")? && flow.changes(self.plan) != Changes::InsertOnly {
            flow = Flow::new(only_inserts(self.plan, flow.stream).at(target.at)?, flow.key, false);
        }
        Ok(flow)
    }

    fn window(
        &mut self,
        element: &Element,
        name: &str,
        inlets: Vec<Inlet>,
        readers: Vec<&Element>,
        index: Index,
    ) -> Parsed<Built> {
        let (environment, is_stateful) = (self.environment, index != Index::Stateless);
        let mut flow = WindowBuilder {
            plan: self.plan,
            environment,
            folder: self.folder,
            filler: self.filler,
            element,
            name,
            inlets,
            readers,
            is_stateful,
        }
        .build()?;
        let contents = if is_stateful {
            Contents::Keyed { key: flow.key.clone(), is_sorted: index == Index::Sorted }
        } else {
            Contents::Empty
        };
        let held = flow.stream;
        if element.is_true("output-insert-only")? && flow.changes(self.plan) != Changes::InsertOnly {
            flow = Flow::new(self.plan.add(Keep::inserts(), &[flow.stream]).at(element.at)?, flow.key, false);
        }
        let named = self.plan.name(name, flow.stream);
        (named.contents, named.held) = (contents, held);
        self.connect(element, name, flow.stream)?;

        let Some(splitter) = element.child("splitter-expr")? else { return Ok(Built { flow, split: None }) };
        splitter.allow_children(&["expression", "expr-initialize"])?;
        let mut eel = eel::Eel::new(splitter, self.plan.schema(flow.stream), environment)?;
        let mut slot = eel.lower(&splitter.required_child("expression")?.text, &Type::Long)?;
        let split = eel.finish(&mut [&mut slot]).and_then(|globals| flow.with_column(self.plan, "slot", slot, globals));
        Ok(Built { flow, split: Some(split.at(splitter.at)?) })
    }

    fn connect(&mut self, window: &Element, window_name: &str, stream: Stream) -> Parsed<()> {
        for (position, element) in window.items("connectors", "connector")?.iter().enumerate() {
            let name = format!(
                "{window_name}/{}",
                element.attribute("name").map_or(format!("#{position}"), |name| name.value.clone())
            );
            if !self.connectors.insert(name.clone()) {
                return Err(error_at(element.at, format_args!("another connector is named `{name}`")));
            }
            match connectors::connection(element, name, self.environment.registry, self.folder, self.filler)? {
                Some((_, true)) if window.tag != "window-source" => {
                    return Err(error_at(element.at, "only a source window can have a publisher"));
                }
                Some((connection, true)) => {
                    self.plan.inputs.last_mut().expect("a source is an input").connections.push(connection)
                }
                Some((connection, false)) => {
                    let connection = Connection { name: window.required("name")?.value.clone(), ..connection };
                    self.plan.add_output(stream, connection, self.environment.registry).at(element.at)?;
                }
                None => {}
            }
        }
        Ok(())
    }
}
