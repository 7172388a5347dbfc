//! The frequencies at which the parts of a rolling bearing pass a flaw, in orders of the shaft.

use millrace_core::registry::Function;
use millrace_core::text::excerpt;
use millrace_core::{Fault, Type, Value};

/// The number of balls, their diameter, the pitch diameter in the same unit, and the contact angle in degrees.
type Geometry = [f64; 4];

/// SKF's, as the Bearing Data Center of Case Western Reserve University gives them. Makers differ.
const KNOWN: [(&str, Geometry); 2] = [("6205", [9.0, 0.3126, 1.537, 0.0]), ("6203", [8.0, 0.2656, 1.122, 0.0])];

fn geometry(args: &[Value]) -> Result<Geometry, Fault> {
    if let [name] = args {
        let known = KNOWN.iter().find(|(known, _)| *known == name.text().trim()).map(|(_, geometry)| *geometry);
        let unknown =
            format!("the bearing {} is not 6203 or 6205; give its geometry or its orders", excerpt(name.bytes()));
        return known.ok_or_else(|| Fault::new("bad setting", unknown));
    }
    let geometry @ [balls, ball, pitch, angle] = std::array::from_fn(|index| args[index].double());
    let is_possible =
        balls >= 3.0 && balls.fract() == 0.0 && 0.0 < ball && ball < pitch && (0.0..=90.0).contains(&angle);
    let impossible =
        "a bearing has 3 or more balls, smaller than its pitch diameter, and a contact angle of 0 to 90 degrees";
    is_possible.then_some(geometry).ok_or_else(|| Fault::new("bad setting", impossible))
}

/// Of the cage, the outer race, the inner race and a ball's spin, where the inner race turns with the shaft.
fn order<const PART: usize>(args: &[Value]) -> Result<Value<'static>, Fault> {
    let [balls, ball, pitch, angle] = geometry(args)?;
    let ratio = ball / pitch * angle.to_radians().cos();
    let cage = (1.0 - ratio) / 2.0;
    Ok([cage, balls * cage, balls * (1.0 - cage), pitch / (2.0 * ball) * (1.0 - ratio * ratio)][PART].into())
}

pub fn functions() -> Vec<Function> {
    let overloads = |parameters: &[Type]| {
        [
            Function::new("ftf", parameters, Type::Double, order::<0>),
            Function::new("bpfo", parameters, Type::Double, order::<1>),
            Function::new("bpfi", parameters, Type::Double, order::<2>),
            Function::new("bsf", parameters, Type::Double, order::<3>),
        ]
    };
    [overloads(&[Type::Text]), overloads(&[const { Type::Double }; 4])].concat()
}
