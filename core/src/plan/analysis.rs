//! Facts about the whole graph.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Demand, Plan, Stream, Traits};

impl Plan {
    pub(crate) fn traits(&self, node: usize) -> Traits {
        self.nodes[node].spec.traits(&self.shapes(&self.nodes[node].inputs))
    }

    /// For each node, whether its rows reach any of `streams`.
    pub(super) fn upstream_of(&self, streams: &[Stream]) -> Vec<bool> {
        let (mut reached, mut pending) = (vec![false; self.nodes.len()], streams.to_vec());
        while let Some(Stream(node)) = pending.pop() {
            if !std::mem::replace(&mut reached[node], true) {
                pending.extend(&self.nodes[node].inputs);
            }
        }
        reached
    }

    /// For each of [`inputs`](Self::inputs), whether its events reach an operator that uses the clock.
    pub fn inputs_on_the_clock(&self) -> Vec<bool> {
        let users: Vec<Stream> =
            (0..self.nodes.len()).filter(|&node| self.traits(node).uses_clock).map(Stream).collect();
        let reached = self.upstream_of(&users);
        self.inputs.iter().map(|input| reached[input.stream.0]).collect()
    }

    /// Whether there are timers, and the time of arrival suits all of them.
    pub fn follows_any_clock(&self) -> bool {
        let timed = (0..self.nodes.len())
            .map(|node| self.traits(node))
            .filter(|traits| traits.uses_clock || traits.follows_any_clock);
        timed.map(|traits| traits.follows_any_clock).reduce(|all, next| all && next) == Some(true)
    }

    pub fn reads_now(&self) -> bool {
        (0..self.nodes.len()).any(|node| self.traits(node).reads_now)
    }

    /// One line for each window or statement whose state has no bound.
    pub fn warnings(&self) -> Vec<String> {
        let warning = |node: usize| {
            Some(format!(
                "{} keeps {}, so its memory has no bound",
                self.nodes[node].owner,
                self.traits(node).unbounded?
            ))
        };
        let mut warnings: Vec<String> = (0..self.nodes.len()).filter_map(warning).collect();
        warnings.dedup();
        warnings
    }

    /// Each node after those it reads, except those that are `cut` off from their readers. `None` if there is a cycle.
    pub(crate) fn order(&self, is_cut: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
        let (mut readers, mut awaited) = (vec![Vec::new(); self.nodes.len()], vec![0; self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate() {
            for input in node.inputs.iter().filter(|input| !is_cut(input.0)) {
                readers[input.0].push(index);
                awaited[index] += 1;
            }
        }
        let mut ready: BinaryHeap<_> = (0..self.nodes.len()).filter(|&node| awaited[node] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for &reader in &readers[node] {
                awaited[reader] -= 1;
                ready.extend((awaited[reader] == 0).then_some(Reverse(reader)));
            }
        }
        (order.len() == self.nodes.len()).then_some(order)
    }

    /// What is used of each node's output, given that all is used of the `observed` streams.
    pub(crate) fn demands(&self, observed: impl IntoIterator<Item = Stream>) -> Vec<Demand> {
        let mut demands: Vec<Demand> = self.nodes.iter().map(|node| Demand::nothing(node.shape.schema.len())).collect();
        for Stream(node) in observed {
            demands[node] = Demand::everything(self.nodes[node].shape.schema.len());
        }
        let (mut pending, mut is_pending) = ((0..self.nodes.len()).collect::<Vec<_>>(), vec![true; self.nodes.len()]);
        while let Some(index) = pending.pop() {
            is_pending[index] = false;
            let node = &self.nodes[index];
            for (input, demand) in node.inputs.iter().zip(node.spec.demand(&self.shapes(&node.inputs), &demands[index]))
            {
                if demands[input.0].absorb(&demand) && !std::mem::replace(&mut is_pending[input.0], true) {
                    pending.push(input.0);
                }
            }
        }
        demands
    }
}
