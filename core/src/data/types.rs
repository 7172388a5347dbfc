use std::{fmt, sync::Arc};

use crate::{Error, Result};

/// Money is held as a whole number of millionths.
pub const MONEY_SCALE: i64 = 1_000_000;

/// Every value is held as either one 64-bit word or a string of bytes; see [`Type::is_word`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// The type of the literal `null`, which converts to any other.
    Null,
    Bool,
    Int,
    Long,
    Double,
    Money,
    /// Microseconds since 1970 UTC, of a whole second.
    Date,
    /// Microseconds since 1970 UTC.
    Timestamp,
    Text,
    Blob,
    Array(Arc<Type>),
}

impl Type {
    pub fn array_of(element: Type) -> Self {
        Self::Array(Arc::new(element))
    }

    #[inline]
    pub fn is_word(&self) -> bool {
        !matches!(self, Self::Text | Self::Blob | Self::Array(_))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int | Self::Long)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Int | Self::Long | Self::Double | Self::Money)
    }

    pub fn is_time(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub fn element(&self) -> Option<&Type> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    /// The type that both widen to without being asked.
    pub fn common(&self, other: &Type) -> Option<Type> {
        match (self, other) {
            (a, b) if a == b => Some(a.clone()),
            (Self::Null, known) | (known, Self::Null) => Some(known.clone()),
            (a, b) if a.is_integer() && b.is_integer() => Some(Self::Long),
            (a, b) if a.is_number() && b.is_number() => Some(Self::Double),
            (a, b) if a.is_time() && b.is_time() => Some(Self::Timestamp),
            (Self::Array(a), Self::Array(b)) => a.common(b).map(Self::array_of),
            _ => None,
        }
    }

    pub fn widens_to(&self, wider: &Type) -> bool {
        self.common(wider).as_ref() == Some(wider)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Bool => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Double => "double",
            Self::Money => "money",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Text => "string",
            Self::Blob => "blob",
            Self::Array(element) => return write!(f, "{element}[]"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema(Arc<[Field]>);

impl Schema {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.iter().position(|field| field.name == name)
    }

    /// Like [`position`](Self::position), with an error that suggests the nearest name.
    pub fn index_of(&self, name: &str) -> Result<usize> {
        self.position(name).ok_or_else(|| Error::unknown("field", name, self.names()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|field| field.name.as_str())
    }

    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.iter().map(|field| &field.ty)
    }

    pub fn with(&self, more: impl IntoIterator<Item = Field>) -> Self {
        self.iter().cloned().chain(more).collect()
    }

    pub fn check_names_differ(&self) -> Result<()> {
        let mut seen = std::collections::HashSet::new();
        match self.names().find(|name| !seen.insert(*name)) {
            Some(name) => Err(Error::new(format!("there are two fields named `{name}`"))),
            None if seen.contains("_op") => {
                Err(Error::new("no field can be named `_op`, which in a file says what a row does"))
            }
            None => Ok(()),
        }
    }
}

impl std::ops::Deref for Schema {
    type Target = [Field];

    fn deref(&self) -> &[Field] {
        &self.0
    }
}

impl FromIterator<Field> for Schema {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

impl<const N: usize> From<[(&str, Type); N]> for Schema {
    fn from(fields: [(&str, Type); N]) -> Self {
        fields.into_iter().map(|(name, ty)| Field::new(name, ty)).collect()
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let fields: Vec<String> = self.iter().map(|field| format!("{} {}", field.name, field.ty)).collect();
        write!(f, "({})", fields.join(", "))
    }
}
