//! A raster in front of the R-tree. Most points fall in a cell that says outright which fences have them.

use std::ops::RangeInclusive;

use crate::shape::{Figure, Place, Shape};
use crate::space::{Bounds, Point, Space};

/// A fence's slot, shifted left, with the lowest bit set if the cell has its border, and so a point must be tested.
pub type Entry = u32;
pub const VACANT: Entry = u32::MAX;
/// Entries come first. A cell that ever had more stays [`CROWDED`], and leaves its points to the tree.
pub type Cell = [Entry; 4];
pub const CROWDED: Cell = [VACANT - 1; 4];

const MOST_CELLS: f64 = (1 << 21) as f64;
const CELLS_FOR_A_BLOCK: f64 = 16.0;
/// Painting a fence takes a step for each cell of its box, so many large fences get a coarse grid.
const MOST_LAYERS: f64 = 8.0;

#[derive(Default)]
pub struct Grid {
    origin: Point,
    /// Cells to a unit of x and of y.
    density: [f64; 2],
    counts: [usize; 2],
    cells: Vec<Cell>,
}

impl Grid {
    /// Roughly the steps that a grid for these shapes takes to make.
    pub fn cost(blocks: usize) -> f64 {
        (4096.0 + CELLS_FOR_A_BLOCK * blocks as f64).min(MOST_CELLS)
    }

    /// `blocks` counts blocks of edges, and circles.
    pub fn new<'a>(shapes: impl Iterator<Item = (u32, &'a Shape)> + Clone, blocks: usize, space: Space) -> Self {
        let bounds = Bounds::of(shapes.clone().flat_map(|(_, shape)| [shape.bounds.low, shape.bounds.high]));
        // A cell must be far wider than the rounding of a coordinate.
        let least = bounds.low.iter().chain(&bounds.high).fold(1e-100, |least: f64, edge| least.max(edge.abs() * 1e-9));
        let size = bounds.size().map(|side| side + 4.0 * least);
        let layers: f64 =
            shapes.clone().map(|(_, shape)| shape.bounds.size()[0] / size[0] * shape.bounds.size()[1] / size[1]).sum();
        let cells = Self::cost(blocks) / (layers / MOST_LAYERS).max(1.0);
        let counts = [size[0] / size[1], size[1] / size[0]].map(|ratio| (cells * ratio).sqrt().min(cells));
        let counts: [usize; 2] = std::array::from_fn(|axis| (counts[axis].min(size[axis] / least) as usize).max(1));
        let mut grid = Self {
            origin: bounds.low.map(|edge| edge - 2.0 * least),
            density: std::array::from_fn(|axis| counts[axis] as f64 / size[axis]),
            counts,
            cells: vec![[VACANT; 4]; counts[0] * counts[1]],
        };
        shapes.for_each(|(slot, shape)| grid.paint(slot, shape, space));
        grid
    }

    #[inline(always)]
    fn in_cells(&self, [x, y]: Point) -> Point {
        [(x - self.origin[0]) * self.density[0], (y - self.origin[1]) * self.density[1]]
    }

    /// A point off the grid gets [`CROWDED`].
    #[inline(always)]
    pub fn cell(&self, point: Point) -> Cell {
        let [x, y] = self.in_cells(point);
        let (column, row) = (x as i32 as usize, y as i32 as usize);
        let is_on = (x >= 0.0) & (y >= 0.0) & (column < self.counts[0]) & (row < self.counts[1]);
        *self.cells.get(if is_on { row * self.counts[0] + column } else { usize::MAX }).unwrap_or(&CROWDED)
    }

    /// The columns or rows from one place to another, given in cells, with room for rounding.
    fn span(&self, axis: usize, [a, b]: [f64; 2], room: f64) -> RangeInclusive<usize> {
        let (low, high) = (a.min(b) - room, a.max(b) + room);
        let is_off = high < 0.0 || self.cells.is_empty();
        if is_off { RangeInclusive::new(1, 0) } else { low as usize..=(high as usize).min(self.counts[axis] - 1) }
    }

    fn spans(&self, bounds: &Bounds) -> [RangeInclusive<usize>; 2] {
        let (low, high) = (self.in_cells(bounds.low), self.in_cells(bounds.high));
        std::array::from_fn(|axis| self.span(axis, [low[axis], high[axis]], 1e-6))
    }

    fn bounds_of(&self, column: usize, row: usize) -> Bounds {
        let corner = |more: f64| {
            std::array::from_fn(|axis| self.origin[axis] + ([column, row][axis] as f64 + more) / self.density[axis])
        };
        Bounds { low: corner(0.0), high: corner(1.0) }
    }

    /// For each cell of a box, row by row, whether an edge of the shape passes through it.
    fn border(&self, shape: &Shape, [columns, rows]: &[RangeInclusive<usize>; 2]) -> Vec<bool> {
        let width = columns.clone().count();
        let mut is_border = vec![false; width * rows.clone().count()];
        for edge in shape.edges().into_iter().flat_map(|edges| edges.between(f64::MIN, f64::MAX)) {
            let [[x1, y1], [x2, y2]] = edge.map(|end| self.in_cells(end));
            let room = 1e-4 + 1e-12 * (x1.abs() + y1.abs() + x2.abs() + y2.abs());
            for row in self.span(1, [y1, y2], room).filter(|row| rows.contains(row)) {
                let x_at = |y: f64| x1 + (x2 - x1) * ((y - y1) / (y2 - y1)).clamp(0.0, 1.0);
                let ends = if y1 == y2 { [x1, x2] } else { [x_at(row as f64 - room), x_at(row as f64 + 1.0 + room)] };
                for column in self.span(0, ends, room).filter(|column| columns.contains(column)) {
                    is_border[(row - rows.start()) * width + column - columns.start()] = true;
                }
            }
        }
        is_border
    }

    pub fn paint(&mut self, slot: u32, shape: &Shape, space: Space) {
        let spans = self.spans(&shape.bounds);
        if spans.iter().any(RangeInclusive::is_empty) || matches!(shape.figure, Figure::Line(_)) && shape.reach == 0.0 {
            return;
        }
        let mut is_border = self.border(shape, &spans).into_iter();
        for row in spans[1].clone() {
            let mut before = Place::Border;
            for (column, is_border) in spans[0].clone().zip(&mut is_border) {
                let bounds = self.bounds_of(column, row);
                let middle = std::array::from_fn(|axis| bounds.low[axis].midpoint(bounds.high[axis]));
                before = match &shape.figure {
                    Figure::Circle if space.holds(middle) => match space.half_diagonal(&bounds) * 1.001 {
                        corner if !space.is_within(shape.centre, middle, shape.reach + corner) => Place::Outside,
                        corner if space.is_within(shape.centre, middle, shape.reach - corner) => Place::Inside,
                        _ => Place::Border,
                    },
                    Figure::Area(edges) if !is_border && before == Place::Border => edges.place(middle),
                    Figure::Area(_) if !is_border => before,
                    _ => Place::Border,
                };
                // Only a circle's reach has been allowed for.
                if before != Place::Outside || shape.reach > 0.0 && shape.edges().is_some() {
                    let cell = &mut self.cells[row * self.counts[0] + column];
                    match cell.iter_mut().find(|entry| **entry == VACANT) {
                        Some(entry) => *entry = slot << 1 | u32::from(before != Place::Inside),
                        None => *cell = CROWDED,
                    }
                }
            }
        }
    }

    pub fn cells_under(&self, shape: &Shape) -> usize {
        self.spans(&shape.bounds).map(Iterator::count).iter().product()
    }

    pub fn erase(&mut self, slot: u32, shape: &Shape) {
        let [columns, rows] = self.spans(&shape.bounds);
        for (row, column) in rows.flat_map(|row| columns.clone().map(move |column| (row, column))) {
            let cell = &mut self.cells[row * self.counts[0] + column];
            if let Some(place) = cell.iter().position(|entry| entry >> 1 == slot) {
                cell[place] = VACANT;
                cell[place..].rotate_left(1);
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.cells)
    }
}
