//! The lines that stand out in a spectrum of amplitudes.

#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// In bins.
    pub place: f64,
    pub amplitude: f64,
}

/// The top of the parabola through the logarithms of a bin and its neighbours, if the bin is the highest of them.
pub fn refined(amplitudes: &[f64], bin: usize) -> Line {
    let plain = Line { place: bin as f64, amplitude: amplitudes[bin] };
    match amplitudes.get(bin.wrapping_sub(1)..bin + 2) {
        // A neighbour that is all but zero shows a line that is right on the bin, and would make the parabola soar.
        Some(&[before, top, after]) if before < top && after <= top && before.min(after) > top / 20.0 => {
            let [before, top, after] = [before, top, after].map(f64::ln);
            let offset = 0.5 * (before - after) / (before - 2.0 * top + after);
            let line = Line { place: plain.place + offset, amplitude: (top - 0.25 * (before - after) * offset).exp() };
            if offset.is_finite() { line } else { plain }
        }
        _ => plain,
    }
}

/// The `count` highest local maxima, highest first.
pub fn strongest(amplitudes: &[f64], count: usize) -> Vec<Line> {
    let is_peak = |&bin: &usize| amplitudes[bin] > amplitudes[bin - 1] && amplitudes[bin] >= amplitudes[bin + 1];
    let mut bins: Vec<usize> = (1..amplitudes.len().saturating_sub(1)).filter(is_peak).collect();
    let by_height = |&a: &usize, &b: &usize| amplitudes[b].total_cmp(&amplitudes[a]).then(a.cmp(&b));
    if count < bins.len() {
        bins.select_nth_unstable_by(count, by_height);
        bins.truncate(count);
    }
    bins.sort_unstable_by(by_height);
    bins.into_iter().map(|bin| refined(amplitudes, bin)).collect()
}
