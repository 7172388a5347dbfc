//! The typed graph that every model becomes, and the builder for it.

mod analysis;
mod builder;
mod ends;
mod explain;
mod spec;

use std::collections::HashMap;
use std::sync::Arc;

pub use ends::{Connection, Contents, Input, Named, Timing};
pub use spec::{Changes, Demand, Removal, Shape, Span, Spec, Traits};

use crate::ops::Union;
use crate::{Error, Result, Schema, bail};

/// The output of one operator of a [`Plan`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stream(pub(crate) usize);

#[derive(Clone)]
pub(crate) struct Node {
    /// The window or statement that it is part of.
    pub owner: Arc<str>,
    /// Unique, and the same whenever the same model is loaded.
    pub name: String,
    pub spec: Arc<dyn Spec>,
    pub inputs: Vec<Stream>,
    pub shape: Shape,
}

#[derive(Clone, Default)]
pub struct Plan {
    pub(crate) nodes: Vec<Node>,
    pub inputs: Vec<Input>,
    pub named: Vec<Named>,
    /// Where the model itself sends its results.
    pub outputs: Vec<(Stream, Connection)>,
    /// Whether files must be given a time field before an operator may use the clock on them.
    pub needs_event_time: bool,
    owner: Arc<str>,
    name_counts: HashMap<String, usize>,
    /// Of the streams whose operator sets it.
    sample_rates: HashMap<Stream, f64>,
}

impl Plan {
    /// Names the window or statement that the next operators belong to.
    pub fn begin(&mut self, owner: &str) {
        self.owner = owner.into();
    }

    pub fn add(&mut self, spec: impl Spec + 'static, inputs: &[Stream]) -> Result<Stream> {
        let shape = spec.shape(&self.shapes(inputs))?;
        Ok(self.push(Arc::new(spec), inputs, shape))
    }

    fn push(&mut self, spec: Arc<dyn Spec>, inputs: &[Stream], shape: Shape) -> Stream {
        let stem = format!("{}/{}", self.owner, spec.kind());
        let count = self.name_counts.entry(stem.clone()).or_default();
        *count += 1;
        let name = if *count == 1 { stem } else { format!("{stem}#{count}") };
        self.nodes.push(Node { owner: self.owner.clone(), name, spec, inputs: inputs.to_vec(), shape });
        Stream(self.nodes.len() - 1)
    }

    /// Whether the statement or window that makes `stream` has a sink.
    pub fn has_sink(&self, stream: Stream) -> bool {
        self.outputs.iter().any(|(sunk, _)| self.nodes[sunk.0].owner == self.nodes[stream.0].owner)
    }

    /// A stream of inserts that can be read before all that [feeds](Self::feed) it is known.
    pub fn junction(&mut self, schema: Schema) -> Stream {
        self.push(Arc::new(Union), &[], Shape { schema, changes: Changes::InsertOnly })
    }

    pub fn feed(&mut self, junction: Stream, rows: Stream) -> Result<()> {
        if self.nodes[junction.0].spec.kind() != Union.kind()
            || Union.shape(&self.shapes(&[junction, rows]))? != *self.shape(junction)
        {
            bail!("only a junction can be fed, and only with inserts");
        }
        self.nodes[junction.0].inputs.push(rows);
        Ok(())
    }

    /// Takes out the junctions that ended up with one input. Every [`Stream`] that was given out before is void.
    pub fn remove_idle_junctions(&mut self) {
        let is_idle = |node: &Node| {
            node.spec.kind() == Union.kind() && matches!(node.inputs[..], [only] if *self.shape(only) == node.shape)
        };
        let idle: Vec<bool> = self.nodes.iter().map(is_idle).collect();
        let places: Vec<usize> = idle
            .iter()
            .scan(0, |kept, &is_idle| Some(std::mem::replace(kept, *kept + usize::from(!is_idle))))
            .collect();
        let origin = |node: usize| {
            std::iter::successors(Some(node), |&node| idle[node].then(|| self.nodes[node].inputs[0].0)).last()
        };
        let moved: Vec<Stream> = (0..idle.len()).map(|node| Stream(places[origin(node).unwrap_or(node)])).collect();
        let mut is_idle = idle.iter();
        self.nodes.retain(|_| is_idle.next() == Some(&false));
        let ends = self
            .inputs
            .iter_mut()
            .map(|input| &mut input.stream)
            .chain(self.outputs.iter_mut().map(|(stream, _)| stream));
        let named = self.named.iter_mut().flat_map(|named| [&mut named.stream, &mut named.held]);
        self.nodes
            .iter_mut()
            .flat_map(|node| &mut node.inputs)
            .chain(ends)
            .chain(named)
            .for_each(|stream| *stream = moved[stream.0]);
    }

    pub fn shape(&self, stream: Stream) -> &Shape {
        &self.nodes[stream.0].shape
    }

    pub fn schema(&self, stream: Stream) -> &Schema {
        &self.shape(stream).schema
    }

    pub(crate) fn shapes(&self, streams: &[Stream]) -> Vec<&Shape> {
        streams.iter().map(|&stream| self.shape(stream)).collect()
    }

    /// The window, stream or statement with this name, or with this name after its `query/`. A result comes first.
    pub fn find(&self, name: &str) -> Result<&Named> {
        if let Some(result) = self.named.iter().find(|named| named.is_result && named.name == name) {
            return Ok(result);
        }
        find_by_name(&self.named, |named| &named.name, "stream", name).map(|index| &self.named[index])
    }

    /// The position of an input, as [`find`](Self::find) finds a stream.
    pub fn find_input(&self, name: &str) -> Result<usize> {
        find_by_name(&self.inputs, |input| &input.name, "input stream", name)
    }

    /// The shortest name that [`find`](Self::find) takes for each of [`named`](Self::named).
    pub fn short_names(&self) -> Vec<&str> {
        let mut counts = HashMap::<&str, usize>::new();
        self.named.iter().for_each(|named| *counts.entry(last_part(&named.name)).or_default() += 1);
        let names = self.named.iter().map(|named| &*named.name);
        names.map(|name| if counts[last_part(name)] == 1 { last_part(name) } else { name }).collect()
    }
}

fn last_part(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn find_by_name<T>(items: &[T], name_of: impl Fn(&T) -> &String, what: &str, name: &str) -> Result<usize> {
    if let Some(exact) = items.iter().position(|item| name_of(item) == name) {
        return Ok(exact);
    }
    let suffix = format!("/{name}");
    match (0..items.len()).filter(|&index| name_of(&items[index]).ends_with(&suffix)).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => Err(Error::unknown(what, name, items.iter().map(|item| last_part(name_of(item))))),
        [first, second, ..] => bail!("`{name}` could be `{}` or `{}`", name_of(&items[first]), name_of(&items[second])),
    }
}
