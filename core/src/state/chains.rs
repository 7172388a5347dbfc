use millrace_kernels::NONE;
use serde::{Deserialize, Serialize};

use super::grow;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Link {
    older: u32,
    newer: u32,
    chain: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Ends {
    oldest: u32,
    newest: u32,
    len: u32,
}

const UNLINKED: Link = Link { older: NONE, newer: NONE, chain: NONE };
const EMPTY: Ends = Ends { oldest: NONE, newest: NONE, len: 0 };

/// A queue of rows for each slot, from which any row can leave at once. A row is in one queue at most.
///
/// Wherever there is no such row the answer is [`NONE`], which may be passed back in.
#[derive(Default, Serialize, Deserialize)]
pub struct Chains {
    links: Vec<Link>,
    ends: Vec<Ends>,
}

impl Chains {
    #[inline(always)]
    pub fn push(&mut self, chain: u32, row: u32) {
        grow(&mut self.links, row as usize + 1, UNLINKED);
        grow(&mut self.ends, chain as usize + 1, EMPTY);
        let ends = &mut self.ends[chain as usize];
        self.links[row as usize] = Link { older: ends.newest, newer: NONE, chain };
        *self.links.get_mut(ends.newest as usize).map_or(&mut ends.oldest, |link| &mut link.newer) = row;
        ends.newest = row;
        ends.len += 1;
    }

    /// Whether the row was in a queue.
    #[inline(always)]
    pub fn remove(&mut self, row: u32) -> bool {
        let Link { older, newer, chain } = self.link(row);
        let Some(ends) = self.ends.get_mut(chain as usize) else { return false };
        *self.links.get_mut(older as usize).map_or(&mut ends.oldest, |link| &mut link.newer) = newer;
        *self.links.get_mut(newer as usize).map_or(&mut ends.newest, |link| &mut link.older) = older;
        ends.len -= 1;
        self.links[row as usize] = UNLINKED;
        true
    }

    #[inline(always)]
    pub fn pop(&mut self, chain: u32) -> Option<u32> {
        let oldest = self.oldest(chain);
        self.remove(oldest).then_some(oldest)
    }

    #[inline(always)]
    fn link(&self, row: u32) -> Link {
        *self.links.get(row as usize).unwrap_or(&UNLINKED)
    }

    #[inline(always)]
    fn ends(&self, chain: u32) -> Ends {
        *self.ends.get(chain as usize).unwrap_or(&EMPTY)
    }

    #[inline]
    pub fn len(&self, chain: u32) -> usize {
        self.ends(chain).len as usize
    }

    #[inline]
    pub fn oldest(&self, chain: u32) -> u32 {
        self.ends(chain).oldest
    }

    /// The oldest row of each of `chains`, and the length of the longest.
    pub fn oldest_of_each(&self, chains: &[u32]) -> (Vec<u32>, usize) {
        let (mut rows, mut longest) = (chains.to_vec(), 0);
        for row in &mut rows {
            let ends = self.ends(*row);
            (*row, longest) = (ends.oldest, longest.max(ends.len));
        }
        (rows, longest as usize)
    }

    /// Draws the ends of `chains` into the cache.
    pub fn fetch(&self, chains: &[u32]) {
        millrace_kernels::compact::fetch(&self.ends, chains, |ends| ends.oldest.into());
    }

    #[inline]
    pub fn newest(&self, chain: u32) -> u32 {
        self.ends(chain).newest
    }

    #[inline]
    pub fn older(&self, row: u32) -> u32 {
        self.link(row).older
    }

    #[inline]
    pub fn newer(&self, row: u32) -> u32 {
        self.link(row).newer
    }

    #[inline]
    pub fn chain_of(&self, row: u32) -> u32 {
        self.link(row).chain
    }

    /// Oldest first.
    #[inline]
    pub fn rows(&self, chain: u32) -> impl Iterator<Item = u32> {
        let some = |row: u32| (row != NONE).then_some(row);
        std::iter::successors(some(self.oldest(chain)), move |&row| some(self.newer(row)))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.links) + size_of_val(&*self.ends)
    }
}
