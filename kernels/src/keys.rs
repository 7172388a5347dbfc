//! Turns keys into dense slot numbers.
//!
//! The parts of a key are encoded one after another, each with its length in front. An encoding of up to 16 bytes is
//! its own table entry, so the usual key is hashed and compared as two words. A longer one is entered by its hash.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;

use foldhash::fast::RandomState;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::scan::wide_at;
use crate::{Bits, NONE, compact};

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
            masks[len] = ((1 << (8 * len)) - 1) << 8;
            len += 1;
        }
        masks
    };
    let len = end - start;
    let mask = MASKS.get(len)?;
    // The byte before the string makes room for its length, and spares a shift.
    let wide = match start.checked_sub(1) {
        Some(before) => wide_at(data, before),
        None => wide_at(data, 0) << 8,
    };
    Some((wide & mask | len as u128, len + 1))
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
fn short_key(parts: &[KeyPart], row: usize) -> Option<u128> {
    let (mut key, mut used) = (0, 0);
    for part in parts {
        let (bits, len) = part.short(row).filter(|(_, len)| used + len <= 16)?;
        key |= bits << (8 * used);
        used += len;
    }
    Some(key)
}

/// Appends the encoding of one row's key.
#[inline]
pub fn encode(parts: &[KeyPart], row: usize, out: &mut Vec<u8>) {
    for part in parts {
        if let Some((bits, len)) = part.short(row) {
            let end = out.len() + len;
            out.extend_from_slice(&bits.to_le_bytes());
            out.truncate(end);
        } else if let KeyValues::Strings { offsets, data } = part.values {
            let text = &data[offsets[row] as usize..offsets[row + 1] as usize];
            out.push(LONG_PART);
            out.extend_from_slice(&(text.len() as u64).to_le_bytes());
            out.extend_from_slice(text);
        }
    }
}

/// Gives whether any is long. Apart, since it then keeps all in registers.
#[inline(never)]
fn pack_strings(offsets: &[i64], data: &[u8], keys: &mut [Packed]) -> bool {
    let mut has_long = false;
    for (key, &[start, end]) in keys.iter_mut().zip(offsets.array_windows()) {
        match short_string(data, start as usize, end as usize) {
            Some((bits, _)) => *key = split(bits),
            None => (key[0], has_long) = (HASHED_KEY.into(), true),
        }
    }
    has_long
}

/// The keys of a batch.
struct Entries {
    keys: Vec<Packed>,
    /// The encodings of the long keys, end to end, and where each row's starts. Both are empty if there are none.
    long: Vec<u8>,
    starts: Vec<usize>,
}

impl Entries {
    /// A long key is entered by what `hash_long` makes of its encoding.
    fn new(parts: &[KeyPart], rows: usize, hash_long: impl Fn(&[u8]) -> Packed) -> Self {
        let mut has_long = false;
        let mut keys = vec![[0; 2]; rows];
        match *parts {
            [KeyPart { values: KeyValues::Words(values), valid: None }] => {
                keys.iter_mut().zip(values).for_each(|(key, &value)| *key = split(short_word(value).0))
            }
            [KeyPart { values: KeyValues::Strings { offsets, data }, valid: None }] => {
                has_long = pack_strings(offsets, data, &mut keys);
            }
            _ => {
                for (row, key) in keys.iter_mut().enumerate() {
                    let short = short_key(parts, row);
                    (*key, has_long) = (split(short.unwrap_or(HASHED_KEY.into())), has_long | short.is_none());
                }
            }
        }
        let (mut long, mut starts) = (Vec::new(), Vec::new());
        if has_long {
            for (row, key) in keys.iter_mut().enumerate() {
                let start = *starts.push_mut(long.len());
                if is_long(*key) {
                    encode(parts, row, &mut long);
                    *key = hash_long(&long[start..]);
                }
            }
            starts.push(long.len());
        }
        Self { keys, long, starts }
    }

    /// Empty for a short key.
    #[inline]
    fn long(&self, row: usize) -> &[u8] {
        self.starts.get(row..row + 2).map_or(&[], |ends| &self.long[ends[0]..ends[1]])
    }
}

fn is_long(key: Packed) -> bool {
    key[0] == u64::from(HASHED_KEY)
}

/// Maps keys to slots. The slot that a key gets depends on batching, so it must never decide the order of output.
///
/// It probes a whole batch at a time with no branch on what it finds, so the cache misses of many rows overlap.
/// A general hash map, which waits for each, takes about twice as long.
pub struct KeyTable {
    /// Slots, by linear probing. Its length is a power of two, and at most a third of it is used.
    buckets: Vec<u32>,
    hasher: RandomState,
    key_of_slot: Vec<Packed>,
    long_key_of_slot: Vec<Box<[u8]>>,
    free: Vec<u32>,
    kept_by_last_sweep: usize,
}

impl Default for KeyTable {
    fn default() -> Self {
        let (hasher, key_of_slot, long_key_of_slot, free) = Default::default();
        Self { buckets: vec![NONE; 4], hasher, key_of_slot, long_key_of_slot, free, kept_by_last_sweep: 0 }
    }
}

impl KeyTable {
    /// One more than the highest slot so far.
    pub fn slot_count(&self) -> usize {
        self.key_of_slot.len()
    }

    fn key_count(&self) -> usize {
        self.key_of_slot.len() - self.free.len()
    }

    /// The slot of each row's key. A new key gets a free slot.
    pub fn slots(&mut self, parts: &[KeyPart], rows: usize) -> Vec<u32> {
        if parts.is_empty() {
            return vec![if rows == 0 { NONE } else { self.insert([0, 0], &[]) }; rows];
        }
        let entries = Entries::new(parts, rows, |long| self.hashed(long));
        let mut slots = self.probe(&entries);
        if compact::has_none(&slots) {
            for row in compact::indices(&Bits::from_fn(rows, |row| slots[row] == NONE)) {
                slots[row as usize] = self.insert(entries.keys[row as usize], entries.long(row as usize));
            }
        }
        slots
    }

    /// The slot of each row's key, or [`NONE`].
    pub fn find(&self, parts: &[KeyPart], rows: usize) -> Vec<u32> {
        self.probe(&Entries::new(parts, rows, |long| self.hashed(long)))
    }

    #[inline(always)]
    fn home(&self, key: Packed) -> u32 {
        self.hasher.hash_one((key[0], key[1])) as u32
    }

    /// The slot that is `distance` buckets on from the home of each key, and which of those are another key's.
    #[inline(never)]
    fn look(&self, keys: &[Packed], distance: usize) -> (Vec<u32>, Vec<u32>) {
        let (buckets, known, mask) = (&self.buckets[..], &self.key_of_slot[..], self.buckets.len() - 1);
        let slots: Vec<u32> =
            keys.iter().map(|&key| buckets[(self.home(key) as usize).wrapping_add(distance) & mask]).collect();
        let Some(last) = known.len().checked_sub(1) else { return (slots, Vec::new()) };
        compact::fetch(known, &slots, |key| key[0]);
        let is_other = |(&slot, key): (&u32, &Packed)| {
            let found = select_unpredictable(slot == NONE, key, &known[last.min(slot as usize)]);
            (found[0] ^ key[0]) | (found[1] ^ key[1]) != 0
        };
        let flags: Vec<bool> = slots.iter().zip(keys).map(is_other).collect();
        (slots, compact::indices(&Bits::from_flags(&flags)))
    }

    fn probe(&self, entries: &Entries) -> Vec<u32> {
        let (keys, buckets) = (&entries.keys[..], &self.buckets[..]);
        let ((mut slots, mut unsettled), mut distance) = (self.look(keys, 0), 0);
        while !unsettled.is_empty() {
            distance += 1;
            let (next, others) = self.look(&compact::gather(keys, &unsettled), distance);
            unsettled.iter().zip(next).for_each(|(&row, slot)| slots[row as usize] = slot);
            unsettled = compact::gather(&unsettled, &others);
        }
        if !entries.long.is_empty() {
            for (row, slot) in slots.iter_mut().enumerate().filter(|(row, slot)| **slot != NONE && is_long(keys[*row]))
            {
                if *self.long_key_of_slot[*slot as usize] != *entries.long(row) {
                    *slot = buckets[self.bucket_of(keys[row], entries.long(row))];
                }
            }
        }
        slots
    }

    /// Where the key is, or else where it would go. `long` is the encoding of a long key, and empty for a short one.
    #[inline]
    fn bucket_of(&self, key: Packed, long: &[u8]) -> usize {
        let is_same =
            |slot: usize| self.key_of_slot[slot] == key && (long.is_empty() || *self.long_key_of_slot[slot] == *long);
        let mut bucket = self.home(key) as usize & (self.buckets.len() - 1);
        while self.buckets[bucket] != NONE && !is_same(self.buckets[bucket] as usize) {
            bucket = (bucket + 1) & (self.buckets.len() - 1);
        }
        bucket
    }

    fn hashed(&self, long: &[u8]) -> Packed {
        [HASHED_KEY.into(), self.hasher.hash_one(long)]
    }

    fn insert(&mut self, key: Packed, long: &[u8]) -> u32 {
        let bucket = self.bucket_of(key, long);
        if self.buckets[bucket] != NONE {
            return self.buckets[bucket];
        }
        let slot = self.free.pop().unwrap_or(self.key_of_slot.len() as u32);
        self.buckets[bucket] = slot;
        self.store(slot as usize, key, long);
        if self.key_count() * 3 > self.buckets.len() {
            self.rebuild();
        }
        slot
    }

    fn store(&mut self, slot: usize, key: Packed, long: &[u8]) {
        crate::grow(&mut self.key_of_slot, slot + 1, FREE_SLOT);
        self.key_of_slot[slot] = key;
        if !long.is_empty() {
            self.long_key_of_slot.resize_with(self.key_of_slot.len(), Box::default);
            self.long_key_of_slot[slot] = long.into();
        }
    }

    fn rebuild(&mut self) {
        self.buckets = vec![NONE; (self.slot_count() * 3 + 1).next_power_of_two()];
        for (slot, &key) in (0..).zip(&self.key_of_slot).filter(|(_, key)| **key != FREE_SLOT) {
            let mut bucket = self.home(key) as usize & (self.buckets.len() - 1);
            while self.buckets[bucket] != NONE {
                bucket = (bucket + 1) & (self.buckets.len() - 1);
            }
            self.buckets[bucket] = slot;
        }
    }

    /// Frees the slots of dead keys if the table has doubled since it last did, so the cost for each key is constant.
    /// Call it between batches. A dead slot's state must be as good as new, because the next key inherits it.
    pub fn sweep(&mut self, mut is_dead: impl FnMut(u32) -> bool) {
        if self.key_count() < FIRST_SWEEP.max(2 * self.kept_by_last_sweep).max(self.slot_count() / 2) {
            return;
        }
        self.free.clear();
        for (slot, key) in self.key_of_slot.iter_mut().enumerate().rev() {
            if *key == FREE_SLOT || is_dead(slot as u32) {
                *key = FREE_SLOT;
                self.long_key_of_slot.get_mut(slot).map(std::mem::take);
                self.free.push(slot as u32);
            }
        }
        self.kept_by_last_sweep = self.key_count();
        self.rebuild();
    }

    /// The slots of the keys whose first parts [`encode`] to `prefix`.
    pub fn slots_with_prefix(&self, prefix: &[u8]) -> Vec<u32> {
        let has_prefix = |&slot: &u32| self.encoded(slot as usize).is_some_and(|key| key.starts_with(prefix));
        (0..self.slot_count() as u32).filter(has_prefix).collect()
    }

    fn encoded(&self, slot: usize) -> Option<Vec<u8>> {
        match self.key_of_slot[slot] {
            FREE_SLOT => None,
            key if is_long(key) => Some(self.long_key_of_slot[slot].to_vec()),
            key => Some(bytes_of(key).to_vec()),
        }
    }

    pub fn bytes(&self) -> usize {
        let long: usize = self.long_key_of_slot.iter().map(|key| size_of_val(key) + key.len()).sum();
        size_of_val(&*self.buckets) + size_of_val(&*self.key_of_slot) + long
    }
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
        for (slot, key) in keys.into_iter().enumerate() {
            match key {
                None => table.free.push(slot as u32),
                Some(key) if key.len() <= 16 => table.store(slot, split(wide_at(&key, 0)), &[]),
                Some(key) => table.store(slot, table.hashed(&key), &key),
            }
        }
        table.rebuild();
        Ok(table)
    }
}
