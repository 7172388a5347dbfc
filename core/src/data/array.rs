//! An array is one string of bytes, so that it is stored, hashed and gathered as text is.
//!
//! An array of words is the words, little-endian and contiguous, then a byte for each that is 0 where it is null.
//! Any other array has, for each element, a 32-bit length (all ones for null) and then its bytes.

use super::{Type, Value};

const WORD_AND_FLAG: usize = 9;
const NULL_LENGTH: u32 = u32::MAX;

pub fn encode<'a>(element: &Type, items: impl IntoIterator<Item = Value<'a>>) -> Value<'static> {
    let (mut bytes, mut flags) = (Vec::new(), Vec::new());
    for item in items {
        if element.is_word() {
            bytes.extend(item.word().to_le_bytes());
            flags.push(u8::from(!item.is_null()));
        } else {
            bytes.extend(if item.is_null() { NULL_LENGTH } else { item.bytes().len() as u32 }.to_le_bytes());
            bytes.extend(item.bytes());
        }
    }
    bytes.append(&mut flags);
    bytes.into()
}

pub fn items<'a>(element: &Type, bytes: &'a [u8]) -> Items<'a> {
    if element.is_word() {
        let (words, flags) = bytes.split_at(bytes.len() / WORD_AND_FLAG * 8);
        Items::Words(words.as_chunks().0.iter().zip(flags))
    } else {
        Items::Strings(bytes)
    }
}

pub enum Items<'a> {
    Words(std::iter::Zip<std::slice::Iter<'a, [u8; 8]>, std::slice::Iter<'a, u8>>),
    Strings(&'a [u8]),
}

impl<'a> Iterator for Items<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        match self {
            Self::Words(_) => self.nth(0),
            Self::Strings(bytes) => {
                let (length, rest) = bytes.split_first_chunk()?;
                let length = Some(u32::from_le_bytes(*length)).filter(|&length| length != NULL_LENGTH);
                let (item, rest) = rest.split_at_checked(length.unwrap_or(0) as usize)?;
                *bytes = rest;
                Some(length.map(|_| item).into())
            }
        }
    }

    fn nth(&mut self, index: usize) -> Option<Value<'a>> {
        match self {
            Self::Words(words) => {
                words.nth(index).map(|(word, &flag)| (flag != 0).then(|| i64::from_le_bytes(*word)).into())
            }
            Self::Strings(_) => {
                (0..index).try_for_each(|_| self.next().map(drop))?;
                self.next()
            }
        }
    }
}
