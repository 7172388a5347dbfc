//! Matches the columns of an input with the fields of a stream.

use std::collections::HashMap;

use millrace_core::io::Reading;
use millrace_core::text::excerpt;
use millrace_core::{Change, Fault, Op, Result, bail, nearest};

pub const OP: &str = "_op";

/// A name without its letter case, and without what stands between its words.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

/// Where each field is among the columns of an input.
#[derive(Clone, Debug, Default)]
pub struct Matching {
    /// `None` for a generated field.
    pub columns: Vec<Option<usize>>,
    pub op: Option<usize>,
}

/// How many of the fields are among `names`.
pub fn count_found(reading: &Reading, names: &[String]) -> usize {
    let names: std::collections::HashSet<String> = names.iter().map(|name| plain(name)).collect();
    reading.schema.names().filter(|name| names.contains(&plain(name))).count()
}

pub fn missing_column(field: &str, names: &[String]) -> millrace_core::Error {
    let hint = match nearest(field, names) {
        Some(near) => format!("did you mean {}?", excerpt(near.as_bytes())),
        None => format!(
            "found {}.",
            names.iter().take(12).map(|name| excerpt(name.as_bytes())).collect::<Vec<_>>().join(", ")
        ),
    };
    millrace_core::Error::new(format!(
        "there is no column `{field}`; {hint} Use --map STREAM.{field}=COLUMN, or --columns if there is no header"
    ))
}

/// A column of just the field's name is taken before one that differs from it in case or spacing.
pub fn match_columns(reading: &Reading, names: &[String]) -> Result<Matching> {
    let mut alike = HashMap::<String, Vec<usize>>::new();
    names
        .iter()
        .enumerate()
        .filter(|(_, name)| *name != OP)
        .for_each(|(column, name)| alike.entry(plain(name)).or_default().push(column));
    let column = |(index, field): (usize, &str)| {
        let mut found = alike.get(&plain(field)).cloned().unwrap_or_default();
        let is_exact = found.iter().any(|&column| names[column] == field);
        found
            .retain(|&column| names[column] == field || !is_exact && reading.schema.position(&names[column]).is_none());
        match found[..] {
            _ if reading.generated == Some(index) => Ok(None),
            [column] => Ok(Some(column)),
            [] => Err(missing_column(field, names)),
            [a, b, ..] => bail!("columns {} and {} could both be `{field}`; rename one", a + 1, b + 1),
        }
    };
    let columns = reading.schema.names().enumerate().map(column).collect::<Result<_>>()?;
    Ok(Matching { columns, op: names.iter().position(|name| name == OP) })
}

/// An `_op`, or one of ESP's opcodes. An empty one is an insert.
pub fn parse_op(text: &[u8]) -> Result<Change, Fault> {
    const OPS: [(&str, &str, Op); 6] = [
        ("i", "insert", Op::Insert),
        ("u", "update", Op::Update),
        ("p", "upsert", Op::Upsert),
        ("d", "delete", Op::Delete),
        ("sd", "safedelete", Op::SafeDelete),
        ("ub", "updateblock", Op::Update),
    ];
    if matches!(text, b"" | b"i" | b"I" | b"insert") {
        return Ok(Change::default());
    }
    let is = |name: &str| text.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
    let op = OPS.iter().find(|(code, name, _)| is(code) || is(name) || is("")).map(|(.., op)| Change::from(*op));
    op.ok_or_else(|| {
        Fault::new(
            "wrong opcode",
            format_args!("{} is not insert, update, upsert or delete, or ESP's i, u, p, d or sd", excerpt(text)),
        )
    })
}
