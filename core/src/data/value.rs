use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// One value, without its [`Type`](super::Type). A double is the word of its bits.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Value<'a> {
    #[default]
    Null,
    Word(i64),
    Bytes(Cow<'a, [u8]>),
}

impl Value<'_> {
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Zero if this is not a word.
    #[inline]
    pub fn word(&self) -> i64 {
        if let Self::Word(word) = self { *word } else { 0 }
    }

    #[inline]
    pub fn double(&self) -> f64 {
        f64::from_bits(self.word() as u64)
    }

    /// Empty if this is not a string of bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self { bytes } else { &[] }
    }

    /// Text is checked where it enters, so this is empty only for a value of another type.
    pub fn text(&self) -> &str {
        std::str::from_utf8(self.bytes()).unwrap_or_default()
    }

    #[inline]
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Word(word) => Value::Word(word),
            Self::Bytes(bytes) => Value::Bytes(Cow::Owned(bytes.into_owned())),
        }
    }

    #[inline]
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Word(word) => Value::Word(*word),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
        }
    }

    /// What it takes to keep this value.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes().len()
    }
}

macro_rules! values_from {
    ($($source:ty, $value:ident => $make:expr;)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from($value: $source) -> Self {
                $make
            }
        }
    )*};
}

values_from! {
    i64, word => Value::Word(word);
    bool, truth => Value::Word(truth.into());
    f64, double => Value::Word(double.to_bits() as i64);
    &'a [u8], bytes => Value::Bytes(Cow::Borrowed(bytes));
    &'a str, text => Value::Bytes(Cow::Borrowed(text.as_bytes()));
    Vec<u8>, bytes => Value::Bytes(Cow::Owned(bytes));
    String, text => Value::Bytes(Cow::Owned(text.into_bytes()));
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Null, Into::into)
    }
}
