//! Each kernel against a scalar twin, on seeded random input of every length around the block sizes.

use std::collections::HashMap;

use fastrand::Rng;
use millrace_kernels::compare::{self, Comparison};
use millrace_kernels::keys::{self, KeyPart, KeyTable, KeyValues};
use millrace_kernels::{
    Bits, ExactSum, NONE, Operand, biquad, compact, digits, edges, fourier, map, reduce, scan, search, signal,
};

fn for_each_length(check: impl Fn(&mut Rng, usize)) {
    for len in (0..200).chain([1023, 4096]) {
        check(&mut Rng::with_seed(len as u64), len);
    }
}

fn integers(rng: &mut Rng, len: usize) -> Vec<i64> {
    (0..len).map(|_| [i64::MIN, -1, 0, 1, 300, i64::MAX][rng.usize(..6)]).collect()
}

fn strings(rng: &mut Rng, len: usize) -> (Vec<Vec<u8>>, Vec<i64>, Vec<u8>) {
    let string = |_| vec![[0, b'a', 253][rng.usize(..3)]; [0, 1, 7, 14, 15, 16, 17, 300][rng.usize(..8)]];
    let strings: Vec<Vec<u8>> = (0..len).map(string).collect();
    let offsets = (0..=len).map(|row| strings[..row].iter().map(|text| text.len() as i64).sum()).collect();
    let data = strings.concat();
    (strings, offsets, data)
}

fn listed(bits: &Bits) -> Vec<bool> {
    (0..bits.len()).map(|row| bits.get(row)).collect()
}

#[test]
fn comparisons() {
    type Twin = fn(&f64, &f64) -> bool;
    let twins: [(Comparison, Twin); 6] = [
        (Comparison::Equal, f64::eq),
        (Comparison::NotEqual, f64::ne),
        (Comparison::Less, f64::lt),
        (Comparison::LessOrEqual, f64::le),
        (Comparison::Greater, f64::gt),
        (Comparison::GreaterOrEqual, f64::ge),
    ];
    for_each_length(|rng, len| {
        let mut floats = || (0..len).map(|_| [f64::NAN, -0.0, 0.0, 1.0, -2.0][rng.usize(..5)]).collect::<Vec<_>>();
        let (a, b) = (floats(), floats());
        let (i, j) = (integers(rng, len), integers(rng, len));
        for (comparison, twin) in twins {
            let each = compare::floats(comparison, Operand::Each(&a), Operand::Each(&b), len);
            assert_eq!(listed(&each), a.iter().zip(&b).map(|(a, b)| twin(a, b)).collect::<Vec<_>>());
            let scalar = compare::floats(comparison, Operand::All(0.0), Operand::Each(&b), len);
            assert_eq!(listed(&scalar), b.iter().map(|b| twin(&0.0, b)).collect::<Vec<_>>());
            let whole = compare::integers(comparison, Operand::Each(&i), Operand::Each(&j), len);
            let expected = i.iter().zip(&j).map(|(&i, &j)| twin(&(i as f64), &(j as f64)));
            assert_eq!(listed(&whole), expected.collect::<Vec<_>>());
        }
    });
}

#[test]
fn compaction_and_gathering() {
    for_each_length(|rng, len| {
        let density = rng.f64() * 1.2;
        let flags: Vec<bool> = (0..len).map(|_| rng.f64() < density).collect();
        let mask = Bits::from_fn(len, |row| flags[row]);
        let mut rows = compact::indices(&mask);
        assert_eq!(rows, (0..len as u32).filter(|&row| flags[row as usize]).collect::<Vec<_>>());
        assert_eq!(mask.inverted().count(), len - rows.len());

        rows.push(NONE);
        rng.shuffle(&mut rows);
        let values = integers(rng, len);
        let expected = rows.iter().map(|&row| if row == NONE { 0 } else { values[row as usize] });
        assert_eq!(compact::gather(&values, &rows), expected.collect::<Vec<_>>());

        let (strings, offsets, data) = strings(rng, len);
        let (offsets, data) = compact::gather_strings(&offsets, &data, &rows);
        for (bounds, &row) in offsets.windows(2).zip(&rows) {
            let expected = strings.get(row as usize).cloned().unwrap_or_default();
            assert_eq!(data[bounds[0] as usize..bounds[1] as usize], expected);
        }
    });
}

#[test]
fn maps_reductions_and_scans() {
    for_each_length(|rng, len| {
        let (mut a, b) = (integers(rng, len), integers(rng, len));
        let differences = map::binary(Operand::Each(&a), Operand::Each(&b), len, i64::wrapping_sub);
        assert_eq!(differences, a.iter().zip(&b).map(|(a, b)| a.wrapping_sub(*b)).collect::<Vec<_>>());
        let (low, high) = (a.iter().min().unwrap_or(&i64::MAX), a.iter().max().unwrap_or(&i64::MIN));
        assert_eq!(reduce::bounds(&a), (*low, *high));
        assert_eq!(reduce::bitwise_or(&a) & 1 == 1, a.iter().any(|value| value % 2 != 0));
        assert_eq!(reduce::is_ascending(&a), a.is_sorted());
        a.sort_unstable();
        assert!(reduce::is_ascending(&a));

        let text: Vec<u8> = (0..len).map(|_| b"a\";,\n\xE9"[rng.usize(..5 + len % 2)]).collect();
        let expected = (0..len as u32).filter(|&at| matches!(text[at as usize], b';' | b'\n'));
        let fields = scan::fields(&text, b';');
        let count = |wanted: u8| text.iter().filter(|&&byte| byte == wanted).count();
        assert_eq!(fields.ends, expected.collect::<Vec<_>>());
        assert_eq!((fields.lines, fields.quotes, fields.is_ascii), (count(b'\n'), count(b'"'), text.is_ascii()));

        let (strings, offsets, data) = strings(rng, len);
        let wanted = rng.choice(&strings).cloned().unwrap_or_default();
        let expected: Vec<bool> = strings.iter().map(|string| *string == wanted).collect();
        let equal = scan::equal_strings(&offsets, &data, &wanted);
        assert_eq!(listed(&equal), expected);
        assert_eq!(listed(&equal.slice(len / 3, len / 2)), expected[len / 3..][..len / 2]);
        assert_eq!(equal.all(), !expected.contains(&false));

        let narrow = |_| rng.i64(-3..9);
        let b: Vec<i64> = b.into_iter().chain((0..len).map(narrow)).collect();
        a.retain(|cut| len % 2 == 0 || (-1..=1).contains(cut));
        a.dedup();
        let expected = b.iter().map(|value| a.partition_point(|cut| cut <= value) as u32);
        assert_eq!(search::ranks(&a, &b), expected.collect::<Vec<_>>());
    });
}

#[test]
fn digits_are_read_and_written_as_the_standard_library_does() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..30_000 {
        let character = |_| if rng.u8(..8) > 0 { rng.digit(10) } else { b"..--/:e+ "[rng.usize(..9)].into() };
        let text: String = (0..20).map(character).collect();
        let start = rng.usize(..=text.len());
        let end = rng.usize(start..=text.len());
        let (part, unsigned) = (&text[start..end], text[start..end].trim_start_matches('-'));
        let is_plain = !part.contains(['+', 'e']);
        let whole = part.parse::<i64>().ok().filter(|_| is_plain && unsigned.len() <= 16);
        let (padded, copies) = ([&[b'7'; 16], text.as_bytes()].concat(), rng.usize(1..20));
        let spans = vec![[16 + start as u32, 16 + end as u32]; copies];
        let read = |numbers: digits::Numbers| (numbers.unread.len() != copies).then_some(numbers.words[0]);
        assert_eq!(read(digits::integers(&padded, &spans)), whole, "{part}");
        let at_start = digits::integers(text.as_bytes(), &vec![[start as u32, end as u32]; copies]);
        assert!([None, whole].contains(&read(at_start)), "{part}");
        let double = part.parse::<f64>().ok().filter(|_| is_plain && unsigned.len() <= 8);
        assert_eq!(read(digits::decimals(&padded, &spans)), double.map(|double| double.to_bits() as i64), "{part}");
        let is_number =
            part.is_empty() || is_plain && part.len() <= 9 && !part.ends_with('.') && part.parse::<f64>().is_ok();
        assert_eq!(digits::are_numbers(&padded, &spans, 9, true), is_number, "{part}");
        assert_eq!(digits::are_numbers(&padded, &spans, 9, false), is_number && !part.contains('.'), "{part}");
        let run = text[start..].bytes().take_while(u8::is_ascii_digit).count();
        assert_eq!(digits::end_of_digits(text.as_bytes(), start), start + run);

        let (number, mut written) =
            ([rng.i64(..) >> rng.u8(..64), i64::MIN, 10_i64.pow(rng.u32(..19))][rng.usize(..3)], Vec::new());
        digits::write_integer(number, &mut written);
        assert_eq!(written, number.to_string().as_bytes());
    }
}

#[test]
fn equal_keys_and_no_others_share_a_slot() {
    for_each_length(|rng, len| {
        let (words, (strings, offsets, data)) = (integers(rng, len), strings(rng, len));
        let valid = Bits::from_fn(len, |_| rng.u8(..5) > 0);
        let word = KeyPart { values: KeyValues::Words(&words), valid: None };
        let text = KeyPart { values: KeyValues::Strings { offsets: &offsets, data: &data }, valid: None };
        let optional_text = KeyPart { valid: Some(&valid), ..text };
        let check = |parts: &[KeyPart], key: &dyn Fn(usize) -> String| {
            let (mut table, mut twin) = (KeyTable::default(), HashMap::new());
            assert!(table.find(parts, len).iter().all(|&slot| slot == NONE));
            let expected: Vec<u32> = (0..len)
                .map(|row| {
                    let next = twin.len() as u32;
                    *twin.entry(key(row)).or_insert(next)
                })
                .collect();
            assert_eq!(table.slots(parts, len), expected);
            assert_eq!(table.find(parts, len), expected);
            if len > 0 {
                let mut prefix = Vec::new();
                keys::encode(&parts[..1], 0, &mut prefix);
                assert!(table.slots_with_prefix(&prefix).contains(&expected[0]));
            }
        };
        check(&[word], &|row| words[row].to_string());
        check(&[text], &|row| format!("{:?}", strings[row]));
        check(&[optional_text, word], &|row| format!("{:?}", (valid.get(row).then(|| &strings[row]), words[row])));
    });
}

#[test]
fn slots_of_dead_keys_are_reused() {
    let mut table = KeyTable::default();
    let part = |values| [KeyPart { values: KeyValues::Words(values), valid: None }];
    let batches: Vec<Vec<i64>> = (0..200).map(|batch| (batch * 1000..batch * 1000 + 1000).collect()).collect();
    for keys in &batches {
        table.slots(&part(keys), keys.len());
        table.sweep(|slot| slot != 5);
    }
    assert!(table.slot_count() < 20_000);
    assert_eq!(table.find(&part(&[5, 6]), 2), [5, NONE]);
}

#[test]
fn removed_values_leave_no_trace_in_a_sum() {
    for_each_length(|rng, len| {
        let wild = [1e17, -1e34, 1e-28, 0.1, f64::MAX, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3e300];
        let mut passing: Vec<f64> = (0..len).map(|_| wild[rng.usize(..wild.len())]).collect();
        let (mut sum, mut twin) = (ExactSum::default(), 0);
        for &value in &passing {
            let staying = rng.i32(-1000..1000);
            twin += staying;
            sum.add(value);
            sum.add(f64::from(staying) / 16.0);
        }
        assert!(sum.value().is_nan() || !passing.iter().any(|value| value.is_nan()));
        rng.shuffle(&mut passing);
        passing.iter().for_each(|&value| sum.remove(value));
        assert_eq!(sum.value(), f64::from(twin) / 16.0);
    });
}

fn samples(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| rng.f64() - 0.3).collect()
}

#[test]
fn channels_filter_side_by_side_exactly_as_alone() {
    for_each_length(|rng, len| {
        let channel = |_| {
            let sections: Vec<biquad::Section> =
                (0..[1, 1, 1, 6, 7][rng.usize(..5)]).map(|_| std::array::from_fn(|_| rng.f64() / 2.0)).collect();
            let len = if rng.bool() { len } else { rng.usize(..=len) };
            (vec![[0.5, -0.25]; sections.len()], sections, samples(rng, len))
        };
        let mut actual: Vec<_> = (0..len % 23).map(channel).collect();
        let mut expected = actual.clone();
        for (memory, sections, samples) in &mut expected {
            for ([b0, b1, b2, a1, a2], memory) in sections.iter().zip(memory) {
                for x in samples.iter_mut() {
                    let y = b0 * *x + memory[0];
                    (*memory, *x) = ([b1 * *x + memory[1] - a1 * y, b2 * *x - a2 * y], y);
                }
            }
        }
        let mut channels: Vec<_> = actual
            .iter_mut()
            .map(|(memory, sections, samples)| biquad::Channel { sections, memory, samples })
            .collect();
        biquad::filter(&mut channels);
        assert_eq!(actual, expected);
    });
}

#[test]
fn reductions_of_signals_match_plain_loops() {
    for_each_length(|rng, len| {
        let (values, taps) = (samples(rng, len + 1), samples(rng, len % 19 + 1));
        let is_close = |a: f64, b: f64| (a - b).abs() < 1e-12;
        let mean_of =
            |term: &dyn Fn(f64) -> f64| values.iter().map(|&value| term(value)).sum::<f64>() / values.len() as f64;
        assert!(is_close(signal::mean(&values), mean_of(&|value| value)));
        assert!(is_close(signal::mean_square(&values), mean_of(&|value| value * value)));
        assert!(
            (2..)
                .zip(signal::moments(&values, 0.1))
                .all(|(power, moment)| is_close(moment, mean_of(&|value| (value - 0.1).powi(power))))
        );
        assert_eq!(
            signal::extremes(&values),
            (values.iter().copied().fold(1.0, f64::min), values.iter().copied().fold(-1.0, f64::max))
        );
        let dots: Vec<f64> =
            values.windows(taps.len()).step_by(3).map(|run| run.iter().zip(&taps).map(|(a, b)| a * b).sum()).collect();
        let actual = signal::correlate(&values, &taps, 3);
        assert!(actual.len() == dots.len() && actual.iter().zip(dots).all(|(&a, b)| is_close(a, b)));
    });
}

#[test]
fn unpacking_gives_the_transform_of_the_real_samples() {
    let transform = |values: &[[f64; 2]], bin: usize| {
        values.iter().enumerate().fold([0.0; 2], |[real, imaginary], (at, [a, b])| {
            let (sine, cosine) = (-std::f64::consts::TAU * (bin * at) as f64 / values.len() as f64).sin_cos();
            [real + a * cosine - b * sine, imaginary + a * sine + b * cosine]
        })
    };
    for half in 1..60 {
        let values = samples(&mut Rng::with_seed(half as u64), 2 * half);
        let real: Vec<[f64; 2]> = values.iter().map(|&value| [value, 0.0]).collect();
        let impulse: Vec<[f64; 2]> = (0..2 * half).map(|at| [f64::from(at == 1), 0.0]).collect();
        let [packed, twiddles] = [values.as_chunks().0, &impulse]
            .map(|values| (0..=half).map(|bin| transform(values, bin)).collect::<Vec<_>>());
        let mut bins = vec![[0.0; 2]; half + 1 - half / 3];
        fourier::unpack(&packed, &twiddles, half / 3, &mut bins);
        for (bin, actual) in (half / 3..).zip(bins) {
            assert!(actual.iter().zip(transform(&real, bin)).all(|(a, b)| (a - b).abs() < 1e-10));
        }
    }
}

#[test]
fn edge_tests_agree_with_one_edge_at_a_time() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let corners: Vec<[f64; 2]> = (0..rng.usize(3..40)).map(|_| [rng.f64(), rng.f64()]).collect();
        let ring: Vec<[[f64; 2]; 2]> =
            (0..corners.len()).map(|at| [corners[at], corners[(at + 1) % corners.len()]]).collect();
        let block = |ring: &[[[f64; 2]; 2]]| {
            std::array::from_fn(|part| {
                std::array::from_fn(|lane| ring.get(lane).map_or(f64::NAN, |edge| edge[part / 2][part % 2]))
            })
        };
        let (blocks, [x, y]): (Vec<edges::EdgeBlock>, _) =
            (ring.chunks(edges::LANES).map(block).collect(), [rng.f64(), rng.f64()]);

        let angle = |[[ax, ay], [bx, by]]: &[[f64; 2]; 2]| {
            ((ax - x) * (by - y) - (ay - y) * (bx - x)).atan2((ax - x) * (bx - x) + (ay - y) * (by - y))
        };
        let turns = ring.iter().map(angle).sum::<f64>() / std::f64::consts::TAU;
        assert_eq!(edges::winding(&blocks, [x, y]), Some(turns.round() as i32));
        assert_eq!(edges::winding(&blocks, corners[0]), None);

        let gap = |[[ax, ay], [bx, by]]: &[[f64; 2]; 2]| {
            let along =
                (((x - ax) * (bx - ax) + (y - ay) * (by - ay)) / (bx - ax).hypot(by - ay).powi(2)).clamp(0.0, 1.0);
            (ax + along * (bx - ax) - x).hypot(ay + along * (by - ay) - y)
        };
        let (least, found) = (
            ring.iter().map(gap).fold(f64::MAX, f64::min),
            edges::nearest(&blocks, [x, y], [1.0; 2], f64::MAX).unwrap(),
        );
        assert!(
            (found.squared_distance.sqrt() - least).abs() < 1e-12 && (gap(&ring[found.edge]) - least).abs() < 1e-12
        );
    }
}
