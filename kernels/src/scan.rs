//! Scanning text for its structure.

use crate::{Operand, compact, compare};

/// The position of every `separator` and line feed in `text`.
pub fn field_ends(text: &[u8], separator: u8) -> Vec<u32> {
    let ends = compare::pack(text, Operand::All(separator), |byte, separator| (byte == separator) | (byte == b'\n'));
    compact::indices(&ends)
}
