//! The nodes that have started and not ended, in a tree. Those that wait for events are also chained by key.

use millrace_kernels::{Bits, NONE, compact};
use serde::{Deserialize, Serialize};

use crate::state::grow;

/// The words of an instance, before its frame. One array holds them all, so that an instance is one cache miss.
pub const PARENT: usize = 0;
pub const NODE: usize = 1;
/// Counts the instances that have started. Zero if this one is free.
pub const SERIAL: usize = 2;
const OLDER_SIBLING: usize = 3;
const NEWER_SIBLING: usize = 4;
/// Of one that has children: the newest, and a count or some bits of its own.
pub const CHILD: usize = 5;
pub const TALLY: usize = 6;
/// Of one that waits, in their place: its neighbours in a chain. The newest has [`HEAD`] and the chain's slot.
const NEWER: usize = 5;
pub const OLDER: usize = 6;
const HEADER: usize = 7;
const HEAD: u32 = 1 << 31;

#[derive(Serialize, Deserialize)]
pub struct Instances {
    words: Vec<u32>,
    stride: usize,
    /// Chained by `PARENT`.
    free: u32,
    pub last_serial: u32,
    /// For each leaf and slot, the newest instance that waits there.
    heads: Vec<Vec<u32>>,
}

impl Instances {
    pub fn new(frame_width: usize, leaves: usize) -> Self {
        Self {
            words: Vec::new(),
            stride: HEADER + frame_width,
            free: NONE,
            last_serial: 0,
            heads: vec![Vec::new(); leaves],
        }
    }

    #[inline(always)]
    pub fn get(&self, id: u32, word: usize) -> u32 {
        self.words[id as usize * self.stride + word]
    }

    #[inline(always)]
    pub fn word(&mut self, id: u32, word: usize) -> &mut u32 {
        &mut self.words[id as usize * self.stride + word]
    }

    #[inline(always)]
    pub fn frame(&self, id: u32) -> &[u32] {
        &self.words[id as usize * self.stride + HEADER..(id as usize + 1) * self.stride]
    }

    pub fn binding(&mut self, id: u32, tag: usize) -> &mut u32 {
        self.word(id, HEADER + tag)
    }

    /// It has no children, and is in no chain.
    #[inline]
    pub fn add(&mut self, node: usize, parent: u32, frame: &[u32]) -> u32 {
        if self.free == NONE {
            self.free = (self.words.len() / self.stride) as u32;
            grow(&mut self.words, (self.free as usize + 1) * self.stride, NONE);
        }
        let id = self.free;
        self.free = self.get(id, PARENT);
        self.last_serial = self.last_serial.wrapping_add(1).max(1);
        let older = if parent == NONE { NONE } else { std::mem::replace(self.word(parent, CHILD), id) };
        if older != NONE {
            *self.word(older, NEWER_SIBLING) = id;
        }
        let (header, own) = self.words[id as usize * self.stride..][..self.stride].split_at_mut(HEADER);
        header.copy_from_slice(&[parent, node as u32, self.last_serial, older, NONE, NONE, 0]);
        own.iter_mut().zip(frame).for_each(|(own, binding)| *own = *binding);
        id
    }

    /// It must have no children, and be in no chain.
    #[inline]
    pub fn remove(&mut self, id: u32) {
        let (parent, older, newer) = (self.get(id, PARENT), self.get(id, OLDER_SIBLING), self.get(id, NEWER_SIBLING));
        if older != NONE {
            *self.word(older, NEWER_SIBLING) = newer;
        }
        if newer != NONE {
            *self.word(newer, OLDER_SIBLING) = older;
        } else if parent != NONE {
            *self.word(parent, CHILD) = older;
        }
        (*self.word(id, PARENT), self.free) = (self.free, id);
        *self.word(id, SERIAL) = 0;
    }

    /// Newest first.
    pub fn children(&self, id: u32) -> impl Iterator<Item = u32> {
        let some = |id: u32| (id != NONE).then_some(id);
        std::iter::successors(some(self.get(id, CHILD)), move |&child| some(self.get(child, OLDER_SIBLING)))
    }

    #[inline]
    pub fn head(&self, leaf: usize, slot: u32) -> u32 {
        *self.heads[leaf].get(slot as usize).unwrap_or(&NONE)
    }

    #[inline]
    pub fn chain(&mut self, id: u32, leaf: usize, slot: u32) {
        grow(&mut self.heads[leaf], slot as usize + 1, NONE);
        let older = std::mem::replace(&mut self.heads[leaf][slot as usize], id);
        *self.word(id, NEWER) = HEAD | slot;
        *self.word(id, OLDER) = older;
        if older != NONE {
            *self.word(older, NEWER) = id;
        }
    }

    /// Of one that waits, whether or not it is in a chain.
    #[inline]
    pub fn unchain(&mut self, id: u32, leaf: usize) {
        let (newer, older) = (self.get(id, NEWER), self.get(id, OLDER));
        match newer {
            NONE => return,
            HEAD.. => self.heads[leaf][(newer - HEAD) as usize] = older,
            _ => *self.word(newer, OLDER) = older,
        }
        if older != NONE {
            *self.word(older, NEWER) = newer;
        }
    }

    pub fn live(&self) -> Vec<u32> {
        compact::indices(&Bits::from_fn(self.words.len() / self.stride, |id| self.get(id as u32, SERIAL) != 0))
    }

    /// Leaves out the heads, which grow only with the keys.
    #[inline]
    pub fn own_bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    pub fn bytes(&self) -> usize {
        self.own_bytes() + self.heads.iter().map(|heads| size_of_val(&**heads)).sum::<usize>()
    }
}
