//! Distances on a plane, and on the WGS84 ellipsoid.

use geo::{Bearing, Distance, Geodesic};
use millrace_core::Fault;
use serde::{Deserialize, Serialize};

/// x and y, or longitude and latitude in degrees.
pub type Point = [f64; 2];

const RADIUS: f64 = 6_378_137.0;
const SQUARED_ECCENTRICITY: f64 = 0.006_694_379_990_141_317;
/// The fewest and the most metres in a degree of latitude, rounded outwards.
const DEGREE: [f64; 2] = [110_500.0, 111_700.0];
/// Products of larger coordinates could overflow.
pub const LARGEST: f64 = 1e100;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    pub low: Point,
    pub high: Point,
}

impl Bounds {
    pub fn of(points: impl IntoIterator<Item = Point>) -> Self {
        let empty = Self { low: [f64::INFINITY; 2], high: [f64::NEG_INFINITY; 2] };
        points.into_iter().fold(empty, |Self { low, high }, [x, y]| Self {
            low: [low[0].min(x), low[1].min(y)],
            high: [high[0].max(x), high[1].max(y)],
        })
    }

    pub fn size(&self) -> [f64; 2] {
        [self.high[0] - self.low[0], self.high[1] - self.low[1]]
    }

    pub fn envelope(&self) -> rstar::AABB<Point> {
        rstar::AABB::from_corners(self.low, self.high)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Space {
    Plane,
    /// Distances are in metres.
    Globe,
}

/// From the centre of the Earth.
fn in_space([longitude, latitude]: Point) -> [f64; 3] {
    let ((sine, cosine), (east, front)) = (latitude.to_radians().sin_cos(), longitude.to_radians().sin_cos());
    let normal = RADIUS / (1.0 - SQUARED_ECCENTRICITY * sine * sine).sqrt();
    [normal * cosine * front, normal * cosine * east, normal * (1.0 - SQUARED_ECCENTRICITY) * sine]
}

impl Space {
    #[inline(always)]
    pub fn holds(self, [x, y]: Point) -> bool {
        // Published borders overshoot 180 by a rounding error.
        let [width, height] = if self == Self::Globe { [180.0 + 1e-9, 90.0] } else { [LARGEST; 2] };
        (x.abs() <= width) & (y.abs() <= height)
    }

    pub fn misfit(self, [x, y]: Point) -> Fault {
        let problem = match self {
            _ if x.is_nan() || y.is_nan() => return Fault::new("bad position", "a coordinate is empty or NaN"),
            Self::Globe => "is off the globe; longitude comes first, from -180 to 180, then latitude, from -90 to 90",
            Self::Plane => "is too far out",
        };
        Fault::new("bad position", format_args!("({x}, {y}) {problem}"))
    }

    pub fn distance(self, from: Point, to: Point) -> f64 {
        match self {
            Self::Plane => (from[0] - to[0]).hypot(from[1] - to[1]),
            Self::Globe => Geodesic.distance(geo::Point::from(from), geo::Point::from(to)),
        }
    }

    /// Whether the distance is at most `limit`. The chord nearly always tells, in a twentieth of the time.
    pub fn is_within(self, from: Point, to: Point, limit: f64) -> bool {
        if self == Self::Globe && limit < RADIUS / 2.0 {
            let chord = in_space(from).iter().zip(in_space(to)).map(|(a, b)| (a - b) * (a - b)).sum::<f64>().sqrt();
            // An arc is longer than its chord by a 24th of the square of its angle, and a little more.
            let doubt = 1e-6 + chord * (chord / RADIUS).powi(2) / 16.0;
            if chord - 1e-6 > limit || chord + doubt < limit {
                return chord < limit;
            }
        }
        self.distance(from, to) <= limit
    }

    /// Degrees clockwise from north, or from the y axis, on setting out.
    pub fn bearing(self, from: Point, to: Point) -> f64 {
        let degrees = match self {
            Self::Plane => (to[0] - from[0]).atan2(to[1] - from[1]).to_degrees(),
            Self::Globe => Geodesic.bearing(geo::Point::from(from), geo::Point::from(to)),
        };
        (degrees + 360.0) % 360.0
    }

    /// The length of a unit of x and of y at a point.
    pub fn scale(self, [_, latitude]: Point) -> [f64; 2] {
        let (sine, cosine) = latitude.to_radians().sin_cos();
        let squeeze = 1.0 - SQUARED_ECCENTRICITY * sine * sine;
        let degree = RADIUS.to_radians() / squeeze.sqrt();
        if self == Self::Plane { [1.0; 2] } else { [degree * cosine, degree * (1.0 - SQUARED_ECCENTRICITY) / squeeze] }
    }

    /// No point of a box is further than this from its middle.
    pub fn half_diagonal(self, bounds: &Bounds) -> f64 {
        let ([width, height], nearest) = (bounds.size(), 0_f64.clamp(bounds.low[1], bounds.high[1]));
        if self == Self::Plane {
            width.hypot(height) / 2.0
        } else {
            DEGREE[1] * (width * nearest.to_radians().cos()).hypot(height) / 2.0
        }
    }

    /// A box that has every point within `distance` of `bounds`. Across the date line or a pole, it goes right round.
    pub fn grown(self, Bounds { low, high }: Bounds, distance: f64) -> Bounds {
        if self == Self::Plane {
            let room = distance * (1.0 + 1e-12);
            return Bounds { low: low.map(|edge| edge - room), high: high.map(|edge| edge + room) };
        }
        let (south, north) = ((low[1] - distance / DEGREE[0]).max(-90.0), (high[1] + distance / DEGREE[0]).min(90.0));
        let reach = distance / DEGREE[0] / south.abs().max(north.abs()).to_radians().cos();
        let wraps = distance > 0.0 && (low[0] - reach < -180.0 || high[0] + reach > 180.0);
        let (west, east) = if wraps { (-180.1, 180.1) } else { (low[0] - reach, high[0] + reach) };
        Bounds { low: [west.max(-180.1), south], high: [east.min(180.1), north] }
    }

    /// What to add to x for each place where a point could meet a shape.
    pub fn turns(self) -> &'static [f64] {
        if self == Self::Plane { &[0.0] } else { &[0.0, -360.0, 360.0] }
    }
}
