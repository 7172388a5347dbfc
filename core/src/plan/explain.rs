//! The plan, for people.

use std::fmt::Write;

use super::{Changes, Node, Plan};

impl Plan {
    fn summary(&self, node: &Node) -> String {
        format!("{} {}", node.spec.kind(), node.spec.describe(&self.shapes(&node.inputs))).trim_end().into()
    }

    /// Each operator with its inputs, under the window or statement it belongs to, then each named stream.
    pub fn explain(&self) -> String {
        self.explain_with(str::to_owned)
    }

    /// What comes from the model passes through `shown`.
    pub fn explain_with(&self, shown: impl Fn(&str) -> String) -> String {
        let (mut text, mut owner) = (String::new(), None);
        for (index, node) in self.nodes.iter().enumerate() {
            if owner.replace(&node.owner) != Some(&node.owner) {
                _ = writeln!(text, "{}", shown(&node.owner));
            }
            let inputs: Vec<String> = node.inputs.iter().map(|input| format!("[{}]", input.0)).collect();
            let arrow = if inputs.is_empty() { "" } else { " <- " };
            _ = writeln!(text, "  [{index}] {}{arrow}{}", shown(&self.summary(node)), inputs.join(" "));
        }
        text.push_str("\nStreams\n");
        for named in &self.named {
            let shape = self.shape(named.stream);
            let changes = match shape.changes {
                Changes::InsertOnly => "inserts",
                Changes::Exact => "exact changes",
                Changes::Unmatched => "inserts and deletes",
                Changes::Unresolved => "unresolved changes",
            };
            _ = writeln!(
                text,
                "  {} = [{}] {} {changes}",
                shown(&named.name),
                named.stream.0,
                shown(&shape.schema.to_string())
            );
        }
        text
    }

    /// The graph in Graphviz's language.
    pub fn explain_as_graph(&self, shown: impl Fn(&str) -> String) -> String {
        let mut text = String::from("digraph model {\n  node [shape=box];\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let label = shown(&format!("{}\n{}", node.owner, self.summary(node)));
            _ = writeln!(
                text,
                "  n{index} [label=\"{}\"];",
                label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
            );
            node.inputs.iter().for_each(|input| _ = writeln!(text, "  n{} -> n{index};", input.0));
        }
        text + "}\n"
    }
}
