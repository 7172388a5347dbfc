//! KML, and KMZ, which is KML in a zip file.

use std::io::Cursor;

use millrace_core::io::{Opened, Place, Reading};
use millrace_core::text::{excerpt, parse_double};
use millrace_core::{Error, Limits, Result, bail};
use roxmltree::Node;

use super::{Feature, child_text, parse_xml, read_limited, read_whole, rows_of, text_of};
use crate::names::plain;

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    read_whole(place, reading, "placemark", |bytes| {
        let is_zipped = bytes.starts_with(b"PK");
        let mut features = Vec::new();
        for bytes in if is_zipped { unzipped(bytes, &reading.limits)? } else { vec![bytes] } {
            let text = text_of(&bytes)?;
            let document = parse_xml(&text)?;
            let marks: Vec<Node> = named(document.root(), "Placemark").collect();
            if marks.windows(2).any(|pair| pair[1].range().start < pair[0].range().end) {
                bail!("one <Placemark> lies within another");
            }
            features.extend(marks.into_iter().map(feature));
            let links = named(document.root(), "NetworkLink")
                .filter_map(|link| named(link.last_element_child()?, "href").next()?.text());
            let shape = Err("it only links to another file; export that file's own data".to_owned());
            let linked = |link: &str| Feature { properties: Vec::new(), id: Some(link.into()), shape: shape.clone() };
            features.extend(links.filter(|link| !is_zipped || link.contains("://")).map(linked));
        }
        if features.is_empty() { bail!("it has no <Placemark>") } else { Ok(rows_of(features.into_iter(), reading)) }
    })
}

/// Every KML file in it, since the first may link to the others.
fn unzipped(bytes: Vec<u8>, limits: &Limits) -> Result<Vec<Vec<u8>>> {
    let damaged = |error| Error::new(format_args!("this is not a KMZ file: {error}"));
    let (mut archive, mut left) = (zip::ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?, *limits);
    let is_document = |name: &[u8]| name.to_ascii_lowercase().ends_with(b".kml") && !name.starts_with(b"__MACOSX");
    let indexes: Vec<usize> =
        (0..).zip(archive.file_names_raw()).filter(|(_, name)| is_document(name)).map(|(index, _)| index).collect();
    let read = |index: usize| {
        read_limited(archive.by_index(index).map_err(damaged)?, &left).inspect(|bytes| left.block -= bytes.len())
    };
    indexes.into_iter().map(read).collect()
}

fn named<'a, 'b>(node: Node<'a, 'b>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.descendants().filter(move |node| node.has_tag_name(tag))
}

fn feature(mark: Node) -> Feature {
    let data = mark.descendants().filter_map(|node| match node.tag_name().name() {
        "Data" => Some((plain(node.attribute("name")?), child_text(node, "value")?)),
        "SimpleData" => Some((plain(node.attribute("name")?), node.text()?.trim().to_owned())),
        _ => None,
    });
    let own = ["name", "description"].into_iter().filter_map(|tag| Some((tag.to_owned(), child_text(mark, tag)?)));
    // Google Earth makes ids up, and so the name comes first.
    let id =
        mark.attribute("id").filter(|_| child_text(mark, "name").is_none_or(|name| name.is_empty())).map(String::from);
    Feature { properties: own.chain(data).collect(), id, shape: wkt(mark) }
}

/// `lon,lat[,height]`, with blanks between them.
fn path(node: Node) -> Result<String, String> {
    let text =
        child_text(node, "coordinates").unwrap_or_default().split(',').map(str::trim).collect::<Vec<_>>().join(",");
    let point = |tuple: &str| match tuple.split(',').map(|number| parse_double(number.as_bytes())).collect::<Vec<_>>()[..]
    {
        [Some(lon), Some(lat)] | [Some(lon), Some(lat), _] => Ok(format!("{lon} {lat}")),
        _ => Err(format!("{} is not a longitude and a latitude", excerpt(tuple.as_bytes()))),
    };
    let points = text.split_whitespace().map(point).collect::<Result<Vec<_>, _>>()?;
    if points.is_empty() { Err("it has no coordinates".into()) } else { Ok(format!("({})", points.join(","))) }
}

fn wkt(mark: Node) -> Result<String, String> {
    let (mut parts, mut pending) = (Vec::new(), vec![mark]);
    while let Some(node) = pending.pop() {
        match node.tag_name().name() {
            "Placemark" | "MultiGeometry" => pending.extend(node.children().rev()),
            "Point" => parts.push(format!("POINT{}", path(node)?)),
            "LineString" => parts.push(format!("LINESTRING{}", path(node)?)),
            "LinearRing" => parts.push(format!("POLYGON({})", path(node)?)),
            "Polygon" => {
                let rings = |side: &'static str| {
                    node.children()
                        .filter(move |child| child.has_tag_name(side))
                        .flat_map(|child| named(child, "LinearRing"))
                };
                let paths = rings("outerBoundaryIs")
                    .chain(rings("innerBoundaryIs"))
                    .map(path)
                    .collect::<Result<Vec<_>, _>>()?;
                parts.push(format!("POLYGON({})", paths.join(",")));
            }
            _ => {}
        }
    }
    match parts.len() {
        0 => Err("it has no point, line or polygon".into()),
        1 => Ok(parts.remove(0)),
        _ => Ok(format!("GEOMETRYCOLLECTION({})", parts.join(","))),
    }
}
