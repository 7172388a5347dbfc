//! The points of a GPX file's tracks, or if it has none, of its routes, or else its waypoints.

use millrace_core::io::{Opened, Place, Reading};
use millrace_core::{Result, bail};

use super::{Properties, RowBuilder, child_text, parse_xml, read_whole, stem, text_of};

pub fn read(place: &Place, reading: &Reading) -> Result<Opened> {
    read_whole(place, reading, "point", |bytes| {
        let (mut rows, text) = (RowBuilder::of_track(reading)?, text_of(&bytes)?);
        let document = parse_xml(&text)?;
        let root = document.root_element();
        let Some(tag) =
            ["trkpt", "rtept", "wpt"].into_iter().find(|tag| root.descendants().any(|node| node.has_tag_name(*tag)))
        else {
            bail!("it has no track, route or waypoint");
        };
        let mut position = 0;
        for (number, owner) in
            (1..).zip(root.children().filter(|owner| owner.descendants().any(|node| node.has_tag_name(tag))))
        {
            let unnamed = if number == 1 || tag == "wpt" { stem(place) } else { format!("{} {number}", stem(place)) };
            let name = child_text(owner, "name").unwrap_or(unnamed);
            for point in owner.descendants().filter(|node| node.has_tag_name(tag)) {
                let mut properties: Properties = vec![("name".into(), name.clone())];
                properties
                    .extend(point.attributes().map(|attribute| (attribute.name().into(), attribute.value().into())));
                // Garmin keeps the speed among a point's extensions.
                let within = point.descendants().skip(1).take(64).filter(|node| node.is_element());
                properties.extend(within.filter_map(|node| Some((node.tag_name().name().into(), node.text()?.into()))));
                position += 1;
                rows.push(position, &properties).unwrap_or_else(|fault| rows.reject(position, fault));
            }
        }
        Ok(rows.take())
    })
}
