use base64::prelude::{BASE64_STANDARD, Engine};
use millrace_kernels::digits;

use crate::data::{MONEY_SCALE, array};
use crate::{Type, Value};

/// Appends the spelling that [`parse`](super::parse) reads back to the same value. Null is nothing.
pub fn write(value: &Value, ty: &Type, out: &mut Vec<u8>) {
    let word = value.word();
    let mut push = |text: &str| out.extend_from_slice(text.as_bytes());
    match ty {
        _ if value.is_null() => {}
        Type::Null => {}
        Type::Bool => push(if word != 0 { "true" } else { "false" }),
        Type::Int | Type::Long => digits::write_integer(word, out),
        Type::Double => match value.double() {
            f64::INFINITY => push("Infinity"),
            f64::NEG_INFINITY => push("-Infinity"),
            double if double.is_nan() => push("NaN"),
            double => write_finite(double, out),
        },
        Type::Money => {
            let (sign, size) = (if word < 0 { "-" } else { "" }, word.unsigned_abs());
            let fraction = format!("{:06}", size % MONEY_SCALE as u64);
            push(&format!("{sign}{}.{:0<2}", size / MONEY_SCALE as u64, fraction.trim_end_matches('0')));
        }
        Type::Date | Type::Timestamp => super::time::write(word, *ty == Type::Timestamp, out),
        Type::Text => out.extend_from_slice(value.bytes()),
        Type::Blob => push(&BASE64_STANDARD.encode(value.bytes())),
        Type::Array(element) => write_array(value, element, out),
    }
}

/// The shortest spelling that reads back the same.
#[inline]
pub fn write_finite(double: f64, out: &mut Vec<u8>) {
    out.extend_from_slice(zmij::Buffer::new().format_finite(double).as_bytes());
}

fn write_array(value: &Value, element: &Type, out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, item) in array::items(element, value.bytes()).enumerate() {
        out.extend((index > 0).then_some(b';'));
        let is_plain = |text: &str| !text.is_empty() && text.trim() == text && !text.contains([';', '"', '[', ']']);
        if *element == Type::Text && !item.is_null() && !is_plain(item.text()) {
            out.extend(format!("\"{}\"", item.text().replace('"', "\"\"")).bytes());
        } else {
            write(&item, element, out);
        }
    }
    out.push(b']');
}

pub fn to_string(value: &Value, ty: &Type) -> String {
    let mut out = Vec::new();
    write(value, ty, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

/// What Java's `Double.toString` gives.
pub fn java_double(value: f64) -> String {
    if value == 0.0 || !value.is_finite() || (1e-3..1e7).contains(&value.abs()) {
        return to_string(&value.into(), &Type::Double);
    }
    let scientific = format!("{value:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}
