//! `<schema>` and `<schema-string>`.

use millrace_core::{Field, Schema, Type};

use super::xml::{Element, Text};
use crate::text::{At, Parsed, error_at};

pub fn type_of(name: &Text) -> Parsed<Type> {
    let array = Type::array_of;
    let types = [
        ("string", Type::Text),
        ("rstring", Type::Text),
        ("double", Type::Double),
        ("int32", Type::Int),
        ("int64", Type::Long),
        ("stamp", Type::Timestamp),
        ("date", Type::Date),
        ("money", Type::Money),
        ("blob", Type::Blob),
        ("array(dbl)", array(Type::Double)),
        ("array(i32)", array(Type::Int)),
        ("array(i64)", array(Type::Long)),
    ];
    name.choice("type", &types)
}

/// Each field with whether it is a key, and where they are written.
pub fn fields_of(window: &Element) -> Parsed<(Vec<(Field, bool)>, usize)> {
    let mut fields = Vec::new();
    let at = if let Some(element) = window.child("schema-string")? {
        let mut at = element.text.at;
        for part in element.text.value.split(',') {
            let Some((name, ty)) = part.split_once(':') else {
                return Err(error_at(at, "expected fields such as id*:int64,v:double"));
            };
            let ty = type_of(&Text { value: ty.trim().into(), at: at + name.len() + 1, unfilled: None })?;
            fields.push((Field::new(name.trim().trim_end_matches('*').trim_end(), ty), name.trim().ends_with('*')));
            at += part.len() + 1;
        }
        element.at
    } else {
        let element = window.required_child("schema")?;
        element.allow_children(&["fields"])?;
        for field in element.items("fields", "field")? {
            field.check_attributes(&["name", "type", "key"])?;
            fields.push((
                Field::new(&field.required("name")?.value, type_of(field.required("type")?)?),
                field.is_true("key")?,
            ));
        }
        element.at
    };
    Ok((fields, at))
}

/// The window's own fields, and which of them are keys.
pub fn schema_of(window: &Element) -> Parsed<(Schema, Vec<usize>)> {
    let (fields, at) = fields_of(window)?;
    let key: Vec<usize> = (0..fields.len()).filter(|&column| fields[column].1).collect();
    if key.is_empty() {
        return Err(error_at(at, "a schema needs at least one key field"));
    }
    let schema: Schema = fields.into_iter().map(|(field, _)| field).collect();
    schema.check_names_differ().at(at)?;
    Ok((schema, key))
}
