//! Values as JSON.

use crate::data::array;
use crate::{Type, Value};

pub fn write_string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a string can be written to memory");
}

/// A time, a blob and a double that is not finite are strings.
pub fn write(item: &Value, ty: &Type, out: &mut Vec<u8>) {
    match ty {
        _ if item.is_null() => out.extend_from_slice(b"null"),
        Type::Text => write_string(item.text(), out),
        Type::Array(element) => {
            out.push(b'[');
            for (index, item) in array::items(element, item.bytes()).enumerate() {
                out.extend((index > 0).then_some(b','));
                write(&item, element, out);
            }
            out.push(b']');
        }
        _ => {
            let quote = (ty.is_time() || *ty == Type::Blob || *ty == Type::Double && !item.double().is_finite())
                .then_some(b'"');
            out.extend(quote);
            super::write(item, ty, out);
            out.extend(quote);
        }
    }
}
