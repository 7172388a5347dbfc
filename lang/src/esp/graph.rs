//! `<edges>`, between windows or between connector groups.

use std::collections::{BTreeMap, BTreeSet};

use millrace_core::Error;

use super::xml::Element;
use crate::text::{At, Parsed, error_at};

/// For each node, the edges into it, in the order written, each with the node that it comes from.
pub type Incoming<'a> = Vec<Vec<(usize, &'a Element)>>;

/// The nodes, each after those with an edge into it and otherwise as written.
pub fn in_order<'a>(nodes: &[Element], edges: &'a [Element], what: &str) -> Parsed<(Vec<usize>, Incoming<'a>)> {
    let mut indices = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        let name = node.required("name")?;
        if indices.insert(&*name.value, index).is_some() {
            return Err(error_at(name.at, format_args!("another {what} is named `{}`", name.value)));
        }
    }
    let (mut incoming, mut outgoing): (Incoming, Vec<Vec<usize>>) =
        (vec![Vec::new(); nodes.len()], vec![Vec::new(); nodes.len()]);
    for edge in edges {
        edge.check_attributes(&["source", "target", "role", "slot"])?;
        let ends = |end: &str| {
            let names = edge.required(end)?;
            let index = |name: &str| {
                indices.get(name).copied().ok_or_else(|| Error::unknown(what, name, indices.keys())).at(names.at)
            };
            names.names().map(index).collect::<Parsed<Vec<usize>>>()
        };
        let (sources, targets) = (ends("source")?, ends("target")?);
        for (&source, &target) in sources.iter().flat_map(|source| targets.iter().map(move |target| (source, target))) {
            incoming[target].push((source, edge));
            outgoing[source].push(target);
        }
    }

    let mut awaited: Vec<usize> = incoming.iter().map(Vec::len).collect();
    let (mut ready, mut order) =
        ((0..nodes.len()).filter(|&node| awaited[node] == 0).collect::<BTreeSet<_>>(), Vec::new());
    while let Some(node) = ready.pop_first() {
        order.push(node);
        for &target in &outgoing[node] {
            awaited[target] -= 1;
            ready.extend((awaited[target] == 0).then_some(target));
        }
    }
    // Going back along edges from any node that is left ends up on a cycle.
    let back = |node: usize| incoming[node].iter().find(|(source, _)| awaited[*source] > 0);
    match std::iter::successors((0..nodes.len()).find_map(back), |(source, _)| back(*source)).nth(nodes.len()) {
        Some((_, edge)) => Err(error_at(edge.at, "this edge is part of a cycle")),
        None => Ok((order, incoming)),
    }
}
