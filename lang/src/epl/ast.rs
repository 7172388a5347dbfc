//! EPL as it is written.

use millrace_core::expr::{Arithmetic, Comparison};
use millrace_core::{Expr, Type};

use super::parse_pattern::{Part, Recognize};
pub use crate::lexer::Lexeme as Name;

#[derive(Clone, Debug)]
pub struct Node {
    pub form: Form,
    pub args: Vec<Node>,
    pub at: usize,
    pub depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Literal(Expr),
    Name(String),
    /// `argument.name`
    Member(String),
    Index,
    Star,
    Call {
        name: String,
        is_distinct: bool,
    },
    /// The first argument is what it is called on.
    Method(String),
    /// `name: argument`, in a call.
    Labelled(String),
    /// `argument desc`, in a call.
    Descending,
    Negate,
    Not,
    And,
    Or,
    Arithmetic(Arithmetic),
    Concatenate,
    Compare(Comparison),
    /// Equality in which null is a value.
    Is,
    /// The first argument against each of the others.
    Quantified {
        comparison: Comparison,
        is_all: bool,
    },
    In,
    /// A value and two bounds.
    Range {
        includes: [bool; 2],
        is_negated: bool,
    },
    Like,
    Regexp,
    /// A subject if it has one, pairs of test and result, and the result otherwise.
    Case {
        has_subject: bool,
    },
    Cast(Type),
    Array,
    /// A count for each of these units, in microseconds.
    Period(Vec<i64>),
}

#[derive(Clone, Debug)]
pub struct Annotation {
    pub name: Name,
    pub values: Vec<(Option<Name>, Name)>,
}

#[derive(Clone, Debug)]
pub struct ColumnDeclaration {
    pub name: Name,
    pub ty: Type,
    pub is_key: bool,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: Name,
    pub parameters: Vec<Name>,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    #[default]
    Inserts,
    Deletes,
    Both,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub selector: Selector,
    pub target: Name,
    pub columns: Vec<Name>,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub node: Node,
    pub name: String,
    pub is_aliased: bool,
}

#[derive(Clone, Debug)]
pub struct View {
    pub name: Name,
    pub args: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct FromItem {
    /// For a pattern, a name that is made up.
    pub stream: Name,
    pub pattern: Option<Part>,
    pub recognize: Option<Recognize>,
    pub filters: Vec<Node>,
    pub views: Vec<View>,
    pub alias: Option<Name>,
    pub is_unidirectional: bool,
    pub is_union: bool,
    /// Whether its join keeps unmatched rows of the streams before it, and of itself.
    pub keeps: [bool; 2],
    pub on: Option<Node>,
}

#[derive(Clone, Debug, Default)]
pub struct Select {
    pub at: usize,
    pub insert: Option<Insert>,
    pub selector: Selector,
    pub is_distinct: bool,
    pub items: Vec<Item>,
    pub from: Vec<FromItem>,
    pub condition: Option<Node>,
    pub group: Vec<Node>,
    pub having: Option<Node>,
    /// Each with whether it is descending.
    pub order: Vec<(Node, bool)>,
    pub limit: Option<Node>,
    pub offset: Option<Node>,
}

#[derive(Clone, Debug)]
pub enum Body {
    Schema {
        name: Name,
        columns: Vec<ColumnDeclaration>,
        parents: Vec<Name>,
        copied: Vec<Name>,
    },
    Table {
        name: Name,
        columns: Vec<ColumnDeclaration>,
    },
    Expression(Declaration),
    Select(Box<Select>),
    /// Each branch has the same `from`.
    Split {
        branches: Vec<Select>,
        takes_all: bool,
    },
    /// `module`, `uses` and `import`.
    Preamble,
}

#[derive(Clone, Debug)]
pub struct Statement {
    pub annotations: Vec<Annotation>,
    /// Expressions that are declared for this statement alone.
    pub declarations: Vec<Declaration>,
    pub body: Body,
}
