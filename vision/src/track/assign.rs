//! The matching of greatest total gain, by shortest augmenting paths over only the pairs that are allowed.

const NONE: usize = usize::MAX;

/// Keeps its buffers from frame to frame.
#[derive(Default)]
pub struct Assigner {
    /// Each row's columns and costs. A row's last column is its own, and stands for staying unmatched.
    edges: Vec<(usize, f64)>,
    starts: Vec<usize>,
    row_prices: Vec<f64>,
    columns: Vec<ColumnState>,
    column_of_row: Vec<usize>,
    frontier: Vec<usize>,
    settled: Vec<usize>,
}

#[derive(Clone, Copy)]
struct ColumnState {
    price: f64,
    row: usize,
    /// Within one search: the cost of the best path to it, and the row before it on that path.
    distance: f64,
    reached_from: usize,
    is_settled: bool,
}

impl Assigner {
    /// Gives the matched pairs of row and column. `gain` is above zero for a pair that is allowed.
    pub fn assign(&mut self, rows: usize, columns: usize, gain: impl Fn(usize, usize) -> f64) -> Vec<(usize, usize)> {
        if rows == 0 || columns == 0 {
            return Vec::new();
        }
        self.edges.clear();
        self.starts.clear();
        for row in 0..rows {
            self.starts.push(self.edges.len());
            self.edges.extend((0..columns).map(|column| (column, -gain(row, column))).filter(|(_, cost)| *cost < 0.0));
            self.edges.push((columns + row, 0.0));
        }
        self.starts.push(self.edges.len());
        let fresh =
            ColumnState { price: 0.0, row: NONE, distance: f64::INFINITY, reached_from: NONE, is_settled: false };
        self.columns.clear();
        self.columns.resize(columns + rows, fresh);
        self.row_prices.clear();
        self.row_prices.resize(rows, 0.0);
        self.column_of_row.clear();
        self.column_of_row.resize(rows, NONE);
        (0..rows).for_each(|row| self.augment(row));
        self.column_of_row.iter().copied().enumerate().filter(|&(_, column)| column < columns).collect()
    }

    /// Dijkstra's search from `start` to a free column, which there always is.
    fn search(&mut self, start: usize) -> (usize, f64) {
        let (mut row, mut so_far) = (start, 0.0);
        loop {
            for &(column, cost) in &self.edges[self.starts[row]..self.starts[row + 1]] {
                let state = &mut self.columns[column];
                let distance = so_far + cost - self.row_prices[row] - state.price;
                if !state.is_settled && distance < state.distance {
                    self.frontier.extend((state.distance == f64::INFINITY).then_some(column));
                    (state.distance, state.reached_from) = (distance, row);
                }
            }
            // Of equally near columns a free one goes first, or boxes that are all alike would take cubic time.
            let rank =
                |at: &usize| (self.columns[self.frontier[*at]].distance, self.columns[self.frontier[*at]].row != NONE);
            let nearest =
                (0..self.frontier.len()).min_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("gains are finite"));
            let column = self.frontier.swap_remove(nearest.expect("a row's own column is free"));
            self.settled.push(column);
            let state = &mut self.columns[column];
            (state.is_settled, so_far, row) = (true, state.distance, state.row);
            if row == NONE {
                return (column, so_far);
            }
        }
    }

    fn augment(&mut self, start: usize) {
        let (mut column, total) = self.search(start);
        self.row_prices[start] += total;
        for &settled in &self.settled {
            let state = &mut self.columns[settled];
            state.price -= total - state.distance;
            if state.row != NONE {
                self.row_prices[state.row] += total - state.distance;
            }
        }
        while column != NONE {
            let row = self.columns[column].reached_from;
            self.columns[column].row = row;
            column = std::mem::replace(&mut self.column_of_row[row], column);
        }
        for column in self.frontier.drain(..).chain(self.settled.drain(..)) {
            (self.columns[column].distance, self.columns[column].is_settled) = (f64::INFINITY, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Assigner;

    fn best(gains: &[Vec<f64>], taken: u32) -> f64 {
        let Some((row, rest)) = gains.split_first() else { return 0.0 };
        let free = (0..row.len()).filter(|column| taken >> column & 1 == 0);
        free.map(|column| row[column] + best(rest, taken | 1 << column)).fold(best(rest, taken), f64::max)
    }

    #[test]
    fn no_matching_gains_more() {
        let (mut rng, mut assigner) = (fastrand::Rng::with_seed(1), Assigner::default());
        for _ in 0..2000 {
            let (rows, columns) = (rng.usize(..6), rng.usize(..6));
            let gains: Vec<Vec<f64>> =
                (0..rows).map(|_| (0..columns).map(|_| f64::from(rng.i32(-4..9).max(0))).collect()).collect();
            let pairs = assigner.assign(rows, columns, |row, column| gains[row][column]);
            assert_eq!(
                pairs.iter().map(|&(row, column)| gains[row][column]).sum::<f64>(),
                best(&gains, 0),
                "{gains:?}"
            );
            assert_eq!(
                pairs.iter().map(|(_, column)| column).collect::<std::collections::BTreeSet<_>>().len(),
                pairs.len()
            );
        }
    }
}
