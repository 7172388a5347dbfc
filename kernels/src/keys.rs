//! Turns keys into dense slot numbers.
//!
//! The parts of a key are encoded one after another, each with its length in front. An encoding of up to 16 bytes is
//! its own table entry, so the usual key is hashed and compared as two words. A longer one is entered by its hash.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Bits, NONE};

/// First bytes of a part, or of a table entry, that are not a short length.
const LONG_PART: u8 = 252;
const NULL_PART: u8 = 253;
const HASHED_KEY: u8 = 254;
const FREE_SLOT: Packed = [255, 0];

/// A table this small stays in the cache, so its dead keys cost less to keep than to add again.
const FIRST_SWEEP: usize = 16 * 1024;

type Packed = [u64; 2];

#[derive(Clone, Copy)]
pub enum KeyValues<'a> {
    Words(&'a [i64]),
    Strings { offsets: &'a [i64], data: &'a [u8] },
    Nulls,
}

/// One column of a key. Null is a value like any other.
#[derive(Clone, Copy)]
pub struct KeyPart<'a> {
    pub values: KeyValues<'a>,
    pub valid: Option<&'a Bits>,
}

#[inline(always)]
fn split(bits: u128) -> Packed {
    [bits as u64, (bits >> 64) as u64]
}

fn bytes_of(packed: Packed) -> [u8; 16] {
    (u128::from(packed[0]) | u128::from(packed[1]) << 64).to_le_bytes()
}

/// The encoding of an integer, and its length.
#[inline(always)]
fn short_word(value: i64) -> (u128, usize) {
    let zigzag = ((value << 1) ^ (value >> 63)) as u64;
    let len = (71 - zigzag.leading_zeros()) / 8;
    (u128::from(zigzag) << 8 | u128::from(len), len as usize + 1)
}

/// The encoding of a string and its length, if that is at most 16.
#[inline(always)]
fn short_string(data: &[u8], start: usize, end: usize) -> Option<(u128, usize)> {
    const MASKS: [u128; 16] = {
        let (mut masks, mut len) = ([0; 16], 0);
        while len < 16 {
            masks[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        masks
    };
    let len = end - start;
    let mask = MASKS.get(len)?;
    let wide = data[start..].first_chunk::<16>().copied().unwrap_or_else(|| padded(&data[start..end]));
    Some(((u128::from_le_bytes(wide) & mask) << 8 | len as u128, len + 1))
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut wide = [0; 16];
    wide[..bytes.len()].copy_from_slice(bytes);
    wide
}

impl KeyPart<'_> {
    #[inline(always)]
    fn short(&self, row: usize) -> Option<(u128, usize)> {
        match self.values {
            _ if self.valid.is_some_and(|valid| !valid.get(row)) => Some((NULL_PART.into(), 1)),
            KeyValues::Nulls => Some((NULL_PART.into(), 1)),
            KeyValues::Words(values) => Some(short_word(values[row])),
            KeyValues::Strings { offsets, data } => {
                short_string(data, offsets[row] as usize, offsets[row + 1] as usize)
            }
        }
    }
}

#[inline(always)]
fn short_key(parts: &[KeyPart], row: usize) -> Option<Packed> {
    let (mut key, mut used) = (0, 0);
    for part in parts {
        let (bits, len) = part.short(row).filter(|(_, len)| used + len <= 16)?;
        key |= bits << (8 * used);
        used += len;
    }
    Some(split(key))
}

/// Replaces the contents of `out` with the encoding of one row's key.
pub fn encode(parts: &[KeyPart], row: usize, out: &mut Vec<u8>) {
    out.clear();
    for part in parts {
        if let Some((bits, len)) = part.short(row) {
            out.extend_from_slice(&bits.to_le_bytes()[..len]);
        } else if let KeyValues::Strings { offsets, data } = part.values {
            let text = &data[offsets[row] as usize..offsets[row + 1] as usize];
            out.push(LONG_PART);
            out.extend_from_slice(&(text.len() as u64).to_le_bytes());
            out.extend_from_slice(text);
        }
    }
}

/// Maps keys to slots. The slot that a key gets depends on batching, so it must never decide the order of output.
#[derive(Default)]
pub struct KeyTable {
    entries: HashTable<(Packed, u32)>,
    hasher: RandomState,
    key_of_slot: Vec<Packed>,
    long_key_of_slot: Vec<Box<[u8]>>,
    free: Vec<u32>,
    kept_by_last_sweep: usize,
}

impl KeyTable {
    /// One more than the highest slot so far.
    pub fn slot_count(&self) -> usize {
        self.key_of_slot.len()
    }

    /// The slot of each row's key. A new key gets a free slot.
    pub fn slots(&mut self, parts: &[KeyPart], rows: usize) -> Vec<u32> {
        let mut slots = self.find(parts, rows);
        let mut long = Vec::new();
        for (row, slot) in slots.iter_mut().enumerate().filter(|(_, slot)| **slot == NONE) {
            let key = self.entry_key(parts, row, &mut long);
            *slot = self.insert(key, &long, None);
        }
        slots
    }

    /// The slot of each row's key, or [`NONE`].
    pub fn find(&self, parts: &[KeyPart], rows: usize) -> Vec<u32> {
        match *parts {
            [] => vec![self.find_short([0, 0]); rows],
            [KeyPart { values: KeyValues::Words(values), valid: None }] => {
                values.iter().map(|&value| self.find_short(split(short_word(value).0))).collect()
            }
            [KeyPart { values: KeyValues::Strings { offsets, data }, valid: None }] => {
                let short = |row: usize| short_string(data, offsets[row] as usize, offsets[row + 1] as usize);
                self.find_each(parts, rows, |row| short(row).map(|(bits, _)| split(bits)))
            }
            _ => self.find_each(parts, rows, |row| short_key(parts, row)),
        }
    }

    #[inline(always)]
    fn find_each(&self, parts: &[KeyPart], rows: usize, short: impl Fn(usize) -> Option<Packed>) -> Vec<u32> {
        let mut long = Vec::new();
        let mut slots = vec![NONE; rows];
        for (row, slot) in slots.iter_mut().enumerate() {
            *slot = match short(row) {
                Some(key) => self.find_short(key),
                None => self.find_long(parts, row, &mut long),
            };
        }
        slots
    }

    #[inline(always)]
    fn find_short(&self, key: Packed) -> u32 {
        self.entries.find(hash(&self.hasher, key), |entry| entry.0 == key).map_or(NONE, |entry| entry.1)
    }

    #[inline(never)]
    fn find_long(&self, parts: &[KeyPart], row: usize, long: &mut Vec<u8>) -> u32 {
        let key = self.entry_key(parts, row, long);
        let is_same = |entry: &(Packed, u32)| entry.0 == key && *self.long_key_of_slot[entry.1 as usize] == **long;
        self.entries.find(hash(&self.hasher, key), is_same).map_or(NONE, |entry| entry.1)
    }

    /// Leaves the encoding in `long` if the key is long, and nothing if it is short.
    fn entry_key(&self, parts: &[KeyPart], row: usize, long: &mut Vec<u8>) -> Packed {
        long.clear();
        short_key(parts, row).unwrap_or_else(|| {
            encode(parts, row, long);
            self.hashed(long)
        })
    }

    fn hashed(&self, long: &[u8]) -> Packed {
        [HASHED_KEY.into(), self.hasher.hash_one(long)]
    }

    fn insert(&mut self, key: Packed, long: &[u8], wanted_slot: Option<u32>) -> u32 {
        let Self { entries, hasher, key_of_slot, long_key_of_slot, free, .. } = self;
        let is_same =
            |entry: &(Packed, u32)| entry.0 == key && (long.is_empty() || *long_key_of_slot[entry.1 as usize] == *long);
        let vacancy = match entries.entry(hash(hasher, key), is_same, |entry| hash(hasher, entry.0)) {
            Entry::Occupied(entry) => return entry.get().1,
            Entry::Vacant(vacancy) => vacancy,
        };
        let slot = wanted_slot.or_else(|| free.pop()).unwrap_or_else(|| {
            key_of_slot.push(FREE_SLOT);
            key_of_slot.len() as u32 - 1
        });
        vacancy.insert((key, slot));
        key_of_slot[slot as usize] = key;
        if !long.is_empty() {
            long_key_of_slot.resize_with(key_of_slot.len(), Box::default);
            long_key_of_slot[slot as usize] = long.into();
        }
        slot
    }

    /// Frees the slots of dead keys if the table has doubled since it last did, so the cost for each key is constant.
    /// Call it between batches. A dead slot's state must be as good as new, because the next key inherits it.
    pub fn sweep(&mut self, mut is_dead: impl FnMut(u32) -> bool) {
        if self.entries.len() < FIRST_SWEEP.max(2 * self.kept_by_last_sweep).max(self.slot_count() / 2) {
            return;
        }
        self.entries.retain(|&mut (_, slot)| {
            let dead = is_dead(slot);
            if dead {
                self.key_of_slot[slot as usize] = FREE_SLOT;
                self.long_key_of_slot.get_mut(slot as usize).map(std::mem::take);
                self.free.push(slot);
            }
            !dead
        });
        self.free.sort_unstable_by(|a, b| b.cmp(a));
        self.kept_by_last_sweep = self.entries.len();
    }

    /// The slots of the keys whose first parts [`encode`] to `prefix`.
    pub fn slots_with_prefix(&self, prefix: &[u8]) -> Vec<u32> {
        let has_prefix = |&slot: &u32| self.encoded(slot as usize).is_some_and(|key| key.starts_with(prefix));
        (0..self.slot_count() as u32).filter(has_prefix).collect()
    }

    fn encoded(&self, slot: usize) -> Option<Vec<u8>> {
        match self.key_of_slot[slot] {
            FREE_SLOT => None,
            [first, _] if first == u64::from(HASHED_KEY) => Some(self.long_key_of_slot[slot].to_vec()),
            key => Some(bytes_of(key).to_vec()),
        }
    }

    pub fn bytes(&self) -> usize {
        let long: usize = self.long_key_of_slot.iter().map(|key| size_of_val(key) + key.len()).sum();
        self.entries.allocation_size() + size_of_val(&*self.key_of_slot) + long
    }
}

#[inline(always)]
fn hash(hasher: &RandomState, key: Packed) -> u64 {
    hasher.hash_one((key[0], key[1]))
}

/// Saved as the keys themselves, in slot order, so that nothing saved depends on the hash function.
impl Serialize for KeyTable {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((0..self.slot_count()).map(|slot| self.encoded(slot)))
    }
}

impl<'de> Deserialize<'de> for KeyTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = Vec::<Option<Vec<u8>>>::deserialize(deserializer)?;
        let mut table = Self { key_of_slot: vec![FREE_SLOT; keys.len()], ..Self::default() };
        for (slot, key) in (0..).zip(keys) {
            match key {
                None => table.free.push(slot),
                Some(key) if key.len() <= 16 => {
                    _ = table.insert(split(u128::from_le_bytes(padded(&key))), &[], Some(slot))
                }
                Some(key) => _ = table.insert(table.hashed(&key), &key, Some(slot)),
            }
        }
        Ok(table)
    }
}
