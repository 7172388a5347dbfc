//! Finds the fences that have a point, while fences come and go.

use std::hint::black_box;

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{Envelope, RTree};
use serde::{Deserialize, Serialize};

use super::grid::{CROWDED, Entry, Grid, VACANT};
use crate::shape::{Figure, Rules, Shape};
use crate::space::{Bounds, Point};

/// A search of the tree takes about as long as making so many cells of a grid.
const CELLS_FOR_A_SEARCH: f64 = 16.0;
const MOST_REPAINTED: usize = 20_000;
const MOST_UNPAINTED: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Fence {
    pub shape: Shape,
    /// The order in which fences first came, which is the order of results.
    pub serial: u64,
}

impl Fence {
    fn blocks(&self) -> usize {
        self.shape.edges().map_or(1, |edges| edges.block_count())
    }
}

type Leaf = GeomWithData<Rectangle<Point>, u32>;

fn leaf(slot: u32, fence: &Fence) -> Leaf {
    Leaf::new(Rectangle::from_corners(fence.shape.bounds.low, fence.shape.bounds.high), slot)
}

/// What is made from the fences, and so is not saved.
#[derive(Default)]
struct Finder {
    tree: RTree<Leaf>,
    grid: Grid,
    /// Changed fences that are too large to paint each time. Every point is tested against them.
    unpainted: Vec<u32>,
    blocks: usize,
    lines: usize,
    /// Changes since the last lookup, and since the grid was made; and the searches that a new grid might have spared.
    fresh_changes: usize,
    is_stale: bool,
    searches: usize,
}

/// A point's place among those asked about, and the slot of a fence that has it.
pub type Hit = (u32, u32);

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    fences: Vec<Option<Fence>>,
    /// Where each one's fields are stored. It is apart so that a hit need not fetch the fence itself.
    pub rows: Vec<u32>,
    /// `None` until the next lookup, while fences come faster than they could be added one by one.
    #[serde(skip)]
    finder: Option<Finder>,
}

impl Index {
    #[inline(always)]
    pub fn get(&self, slot: u32) -> Option<&Fence> {
        self.fences.get(slot as usize)?.as_ref()
    }

    #[inline(always)]
    pub fn at(&self, slot: u32) -> &Fence {
        self.get(slot).expect("the tree and the grid hold only fences that are present")
    }

    /// Changes one leaf of the tree, and the cells under the fence.
    pub fn replace(&mut self, slot: u32, new: Option<Fence>, rules: &Rules) {
        self.fences.resize_with(self.fences.len().max(slot as usize + 1), || None);
        let old = std::mem::replace(&mut self.fences[slot as usize], new);
        self.finder.take_if(|finder| finder.fresh_changes > finder.tree.size() / 2 + 16);
        let Some(finder) = &mut self.finder else { return };
        if let Some(old) = &old {
            finder.tree.remove(&leaf(slot, old));
            match finder.unpainted.iter().position(|&other| other == slot) {
                Some(place) => _ = finder.unpainted.swap_remove(place),
                None => finder.grid.erase(slot, &old.shape),
            }
            finder.blocks -= old.blocks();
            finder.lines -= usize::from(matches!(old.shape.figure, Figure::Line(_)));
        }
        if let Some(new) = &self.fences[slot as usize] {
            finder.tree.insert(leaf(slot, new));
            if finder.grid.cells_under(&new.shape) > MOST_REPAINTED && finder.unpainted.len() < MOST_UNPAINTED {
                finder.unpainted.push(slot);
            } else {
                finder.grid.paint(slot, &new.shape, rules.space);
            }
            finder.blocks += new.blocks();
            finder.lines += usize::from(matches!(new.shape.figure, Figure::Line(_)));
        }
        (finder.fresh_changes, finder.is_stale) = (finder.fresh_changes + 1, true);
    }

    /// A new grid is made only once the searches that the old one left to the tree have cost as much.
    fn prepare(&mut self, rules: &Rules) {
        let present = (0..).zip(&self.fences).filter_map(|(slot, fence)| Some((slot, fence.as_ref()?)));
        let finder = self.finder.get_or_insert_with(|| Finder {
            tree: RTree::bulk_load(present.clone().map(|(slot, fence)| leaf(slot, fence)).collect()),
            blocks: present.clone().map(|(_, fence)| fence.blocks()).sum(),
            lines: present.clone().filter(|(_, fence)| matches!(fence.shape.figure, Figure::Line(_))).count(),
            is_stale: true,
            ..Finder::default()
        });
        if finder.is_stale
            && finder.blocks > 0
            && finder.searches as f64 * CELLS_FOR_A_SEARCH > Grid::cost(finder.blocks)
        {
            finder.grid = Grid::new(present.map(|(slot, fence)| (slot, &fence.shape)), finder.blocks, rules.space);
            (finder.is_stale, finder.searches, finder.unpainted) = (false, 0, Vec::new());
        }
        finder.fresh_changes = 0;
    }

    /// The slots of the fences whose boxes meet `bounds`. Call it after [`locate`](Self::locate).
    pub fn around(&self, bounds: &Bounds) -> impl Iterator<Item = u32> + use<'_> {
        let envelope = bounds.envelope();
        self.finder
            .iter()
            .flat_map(move |finder| finder.tree.locate_in_envelope_intersecting(envelope))
            .map(|leaf| leaf.data)
    }

    pub fn has_lines(&self) -> bool {
        self.finder.as_ref().is_some_and(|finder| finder.lines > 0)
    }

    /// In the order of the points, and then of the fences' arrival. `lookups` has how much further each point sees, if
    /// any does. It stops after a point once it has `most` hits, and gives how many points it has done.
    pub fn locate(
        &mut self,
        points: &[Point],
        lookups: &[f64],
        rules: &Rules,
        most: usize,
        hits: &mut Vec<Hit>,
    ) -> usize {
        self.prepare(rules);
        let finder = self.finder.as_ref().expect("it was just prepared");
        let (extent, mut searches, mut done) = (finder.tree.root().envelope(), 0, points.len());

        // Each stage is a loop of its own, in which the cache misses of many points overlap.
        let cells: Vec<_> = points.iter().map(|&point| finder.grid.cell(point)).collect();
        let (mut found, mut count) = (vec![(0, 0); points.len() + 4], 0);
        for (at, cell) in (0..).zip(&cells) {
            let lookup = lookups.get(at as usize).copied().unwrap_or(0.0);
            if cell[0] != CROWDED[0] && lookup == 0.0 {
                found.resize(found.len().max(count + 4), (0, 0));
                found[count..count + 4].copy_from_slice(&cell.map(|entry| (at, entry)));
                count += cell.iter().filter(|&&entry| entry != VACANT).count();
                for slot in &finder.unpainted {
                    found.truncate(count);
                    found.push((at, slot << 1 | 1));
                    count += 1;
                }
            } else if lookup > 0.0 || extent.contains_point(&points[at as usize]) {
                let (point, around) =
                    (points[at as usize], rules.space.grown(Bounds::of([points[at as usize]]), lookup));
                let has = |&slot: &u32| match &self.at(slot).shape {
                    shape @ Shape { figure: Figure::Area(_), .. } if !rules.has_proximity => {
                        shape.has(point, 0.0, rules)
                    }
                    shape => shape.has(point, lookup, rules),
                };
                for slot in self.around(&around).filter(has) {
                    found.resize(found.len().max(count + 1), (0, 0));
                    found[count] = (at, slot << 1);
                    count += 1;
                }
                searches += usize::from(lookup == 0.0);
                if count > most {
                    done = at as usize + 1;
                    break;
                }
            }
        }
        found.truncate(count);
        self.test(points, &mut found, rules);

        hits.clear();
        hits.extend(found.iter().filter(|(_, entry)| entry & 1 == 0).map(|&(at, entry)| (at, entry >> 1)));
        for several in hits.chunk_by_mut(|a, b| a.0 == b.0).filter(|hits| hits.len() > 1) {
            several.sort_unstable_by_key(|&(_, slot)| self.at(slot).serial);
        }
        self.finder.iter_mut().for_each(|finder| finder.searches += searches);
        done
    }

    /// Clears the lowest bit of each entry whose fence has its point.
    fn test(&self, points: &[Point], found: &mut [(u32, Entry)], rules: &Rules) {
        const GROUP: usize = 32;
        let (mut doubtful, mut count) = (vec![0; found.len() + 1], 0);
        for (index, (_, entry)) in found.iter().enumerate() {
            doubtful[count] = index;
            count += (entry & 1) as usize;
        }
        for group in doubtful[..count].chunks(GROUP) {
            let mut blocks = [&[][..]; GROUP];
            for (blocks, &index) in blocks.iter_mut().zip(group) {
                let (at, entry) = found[index];
                *blocks = self.at(entry >> 1).shape.edges().map_or(&[], |edges| edges.near(points[at as usize][1]));
            }
            // Touching each cache line now lets the misses of the whole group overlap.
            let lines = blocks.iter().flat_map(|blocks| blocks.iter().take(2).flatten());
            black_box(lines.fold(0, |all, line| all ^ line[0].to_bits() ^ line[7].to_bits()));
            for &index in group {
                let (at, entry) = &mut found[index];
                *entry ^= u32::from(self.at(*entry >> 1).shape.has(points[*at as usize], 0.0, rules));
            }
        }
    }

    pub fn bytes(&self) -> usize {
        let edges: usize =
            self.fences.iter().flatten().filter_map(|fence| fence.shape.edges()).map(|edges| edges.bytes()).sum();
        let finder =
            self.finder.as_ref().map_or(0, |finder| finder.grid.bytes() + finder.tree.size() * 2 * size_of::<Leaf>());
        size_of_val(&*self.fences) + edges + finder
    }
}
