//! GeoJSON: a collection of features, one feature, or one geometry.

use std::fmt::Write;

use millrace_core::io::{Opened, Place, Reading};
use millrace_core::text::excerpt;
use millrace_core::{Error, Result, bail};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Feature, read_whole, rows_of, text_of};
use crate::names::plain;

#[derive(serde::Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    features: Option<Vec<&'a RawValue>>,
    r#type: Option<String>,
    crs: Option<Value>,
}

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    read_whole(place, reading, "feature", |bytes| {
        let text = text_of(&bytes)?;
        let document: Document =
            serde_json::from_str(&text).map_err(|error| Error::new(format_args!("this is not GeoJSON: {error}")))?;
        let system = document.crs.as_ref().and_then(|crs| crs["properties"]["name"].as_str());
        if let Some(system) =
            system.filter(|system| !["CRS84", "4326", "4269", "4258"].iter().any(|usual| system.ends_with(usual)))
        {
            bail!(
                "its coordinates are in {}; save it in WGS84, or for a plane remove its `crs`",
                excerpt(system.as_bytes())
            );
        }
        let texts = match (document.features, document.r#type.as_deref()) {
            (Some(features), _) => features.iter().map(|feature| feature.get()).collect(),
            (None, None | Some("Topology" | "FeatureCollection")) => bail!("this is not GeoJSON: it has no features"),
            (None, Some(_)) => vec![&*text],
        };
        Ok(rows_of(texts.into_iter().map(feature), reading))
    })
}

fn spelled(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), String::from))
}

fn feature(text: &str) -> Feature {
    let parsed = serde_json::from_str::<Value>(text).map_err(|error| error.to_string());
    let feature = parsed.as_ref().unwrap_or(&Value::Null);
    let properties = feature["properties"].as_object().into_iter().flatten();
    Feature {
        properties: properties.filter_map(|(name, value)| Some((plain(name), spelled(value)?))).collect(),
        id: spelled(&feature["id"]),
        shape: parsed
            .as_ref()
            .map_err(String::clone)
            .and_then(|feature| wkt(feature.get("geometry").unwrap_or(feature))),
    }
}

fn wkt(geometry: &Value) -> Result<String, String> {
    const DEPTHS: [(&str, usize); 6] = [
        ("POINT", 0),
        ("MULTIPOINT", 1),
        ("LINESTRING", 1),
        ("MULTILINESTRING", 2),
        ("POLYGON", 2),
        ("MULTIPOLYGON", 3),
    ];
    let mut text = geometry["type"].as_str().unwrap_or_default().to_uppercase();
    if let Some(parts) = geometry["geometries"].as_array() {
        return Ok(format!("GEOMETRYCOLLECTION({})", parts.iter().map(wkt).collect::<Result<Vec<_>, _>>()?.join(",")));
    }
    let (_, depth) = DEPTHS.iter().find(|(kind, _)| *kind == text).ok_or("it has no geometry")?;
    let written = match (&geometry["coordinates"], *depth) {
        (point, 0) => write_nested(&vec![point.clone()].into(), 1, &mut text),
        (list, depth) => write_nested(list, depth, &mut text),
    };
    written
        .map(|()| text)
        .ok_or_else(|| "its coordinates are empty, or not lists of numbers as its type has them".into())
}

fn write_nested(list: &Value, depth: usize, text: &mut String) -> Option<()> {
    if depth == 0 {
        return write!(text, "{} {}", list[0].as_number()?, list[1].as_number()?).ok();
    }
    for (index, item) in list.as_array().filter(|items| !items.is_empty())?.iter().enumerate() {
        text.push(if index == 0 { '(' } else { ',' });
        write_nested(item, depth - 1, text)?;
    }
    text.push(')');
    Some(())
}
