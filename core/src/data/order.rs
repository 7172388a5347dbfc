//! The order of values: null lowest, and among doubles NaN highest, as in Java.

use super::{Column, Schema, Type, Value};

/// A word whose order as an integer is that of the double whose bits are given.
#[inline]
pub fn rank_of_double(bits: i64) -> i64 {
    double_of_rank(if f64::from_bits(bits as u64).is_nan() { f64::NAN.abs().to_bits() as i64 } else { bits })
}

/// The bits of the double that has this [`rank_of_double`].
#[inline]
pub fn double_of_rank(rank: i64) -> i64 {
    rank ^ ((rank >> 63) as u64 >> 1) as i64
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortKey {
    pub column: usize,
    pub descending: bool,
}

/// For each row, bytes that sort as the row does.
pub fn sortable(keys: &[SortKey], schema: &Schema, columns: &[Column], rows: usize) -> Column {
    let (mut offsets, mut data) = (vec![0], Vec::new());
    for row in 0..rows {
        for key in keys {
            let start = data.len();
            match columns[key.column].value(row) {
                Value::Null => data.push(0),
                Value::Word(word) => {
                    let rank = if schema[key.column].ty == Type::Double { rank_of_double(word) } else { word };
                    data.push(1);
                    data.extend((rank ^ i64::MIN).to_be_bytes());
                }
                Value::Bytes(bytes) => {
                    data.push(1);
                    // The terminator must sort below every content, so zeros in the content are escaped.
                    for &byte in &*bytes {
                        data.push(byte);
                        data.extend((byte == 0).then_some(1));
                    }
                    data.extend([0, 0]);
                }
            }
            if key.descending {
                data[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        offsets.push(data.len() as i64);
    }
    Column::from_strings(offsets, data)
}
