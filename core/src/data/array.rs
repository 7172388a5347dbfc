//! An array is one string of bytes, so that it is stored, hashed and gathered as text is.
//!
//! An array of words is the words, little-endian and contiguous, then a byte for each that is 0 where it is null.
//! Any other array has, for each element, a 32-bit length (all ones for null) and then its bytes.

use super::{Column, Type, Value};

const WORD_AND_FLAG: usize = 9;
const NULL_LENGTH: u32 = u32::MAX;
const _: () = assert!(cfg!(target_endian = "little"));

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

/// Appends an array of words, of which none is null.
#[inline]
fn write_words(words: &[i64], out: &mut Vec<u8>) {
    out.extend_from_slice(bytemuck::cast_slice(words));
    out.resize(out.len() + words.len(), 1);
}

pub fn of_doubles(doubles: &[f64]) -> Value<'static> {
    let mut bytes = Vec::with_capacity(doubles.len() * WORD_AND_FLAG);
    write_words(bytemuck::cast_slice(doubles), &mut bytes);
    bytes.into()
}

pub fn column_of_words<'a>(arrays: impl Iterator<Item = &'a [i64]> + Clone) -> Column {
    let mut data = Vec::with_capacity(arrays.clone().map(|words| words.len() * WORD_AND_FLAG).sum());
    let end = |words| {
        write_words(words, &mut data);
        data.len() as i64
    };
    let offsets = [0].into_iter().chain(arrays.map(end)).collect();
    Column::from_strings(offsets, data)
}

/// The words of an array of words, and for each a byte that is 0 where it is null.
#[inline]
pub fn words_and_flags(bytes: &[u8]) -> (&[[u8; 8]], &[u8]) {
    let (words, flags) = bytes.split_at(bytes.len() / WORD_AND_FLAG * 8);
    (words.as_chunks().0, flags)
}

pub fn items<'a>(element: &Type, bytes: &'a [u8]) -> Items<'a> {
    if element.is_word() {
        let (words, flags) = words_and_flags(bytes);
        Items::Words(words.iter().zip(flags))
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
