//! A shape as it is written: in WKT, or as ESP's list of coordinates.

use geo::Geometry;
use millrace_core::text::{excerpt, parse_double};
use wkt::TryFromWkt;

use crate::space::Point;

pub type Path = Vec<Point>;

pub enum Outline {
    Point(Point),
    Lines(Vec<Path>),
    /// Each polygon's first ring is its shell, and the others are holes.
    Polygons(Vec<Vec<Path>>),
}

impl Outline {
    pub fn parse(text: &str, separator: &str) -> Result<Self, String> {
        // As PostGIS writes it.
        let text = text.trim().trim_start_matches("SRID=4326;");
        if text.starts_with(char::is_alphabetic) { Self::of_wkt(text) } else { Self::of_list(text, separator) }
    }

    /// Of a collection only the parts of the highest dimension count, since others are labels.
    fn of_wkt(text: &str) -> Result<Self, String> {
        const DEEPEST: i32 = 16;
        let depths = text.bytes().scan(0, |depth, byte| {
            *depth += i32::from(byte == b'(') - i32::from(byte == b')');
            Some(*depth)
        });
        if depths.max() > Some(DEEPEST) {
            return Err(format!("its brackets are nested over {DEEPEST} deep"));
        }
        let geometry = Geometry::<f64>::try_from_wkt_str(text)
            .map_err(|error| format!("{} is not WKT: {error}", excerpt(text.as_bytes())))?;
        let path = |line: &geo::LineString| line.coords().map(|coord| [coord.x, coord.y]).collect::<Path>();
        let (mut pending, mut points, mut lines, mut polygons) = (vec![geometry], Vec::new(), Vec::new(), Vec::new());
        while let Some(geometry) = pending.pop() {
            match geometry {
                Geometry::Point(point) => points.push([point.x(), point.y()]),
                Geometry::LineString(line) => lines.push(path(&line)),
                Geometry::Polygon(polygon) => {
                    polygons.push([polygon.exterior()].into_iter().chain(polygon.interiors()).map(path).collect())
                }
                Geometry::MultiPoint(parts) => pending.extend(parts.into_iter().map(Geometry::from)),
                Geometry::MultiLineString(parts) => pending.extend(parts.into_iter().map(Geometry::from)),
                Geometry::MultiPolygon(parts) => pending.extend(parts.into_iter().map(Geometry::from)),
                Geometry::GeometryCollection(parts) => pending.extend(parts),
                _ => unreachable!("WKT has no other kind"),
            }
        }
        match points[..] {
            _ if !polygons.is_empty() => Ok(Self::Polygons(polygons)),
            _ if !lines.is_empty() => Ok(Self::Lines(lines)),
            [point] => Ok(Self::Point(point)),
            [] => Err("it is empty".into()),
            _ => Err("it has several points; give each circle a fence of its own".into()),
        }
    }

    /// `x y x y ...`, in which a ring ends on its first point, and further rings are holes.
    fn of_list(text: &str, separator: &str) -> Result<Self, String> {
        let items = text.split(|c: char| c.is_whitespace() || separator.contains(c)).filter(|item| !item.is_empty());
        let number = |item: &str| {
            parse_double(item.as_bytes()).ok_or_else(|| format!("{} is not a number", excerpt(item.as_bytes())))
        };
        let numbers = items.map(number).collect::<Result<Vec<f64>, _>>()?;
        let (mut rest @ [_, ..], []) = numbers.as_chunks() else { return Err("it needs pairs of coordinates".into()) };
        let mut rings = Vec::new();
        while let Some(end) = rest.iter().skip(3).position(|point| *point == rest[0]) {
            let (ring, after) = rest.split_at(end + 4);
            rings.push(ring.to_vec());
            rest = after;
        }
        match (rest, rings.is_empty()) {
            ([], _) => Ok(Self::Polygons(vec![rings])),
            ([point], true) => Ok(Self::Point(*point)),
            (line, true) => Ok(Self::Lines(vec![line.to_vec()])),
            (_, false) => Err("its last ring does not end on its first point".into()),
        }
    }
}
