//! Works out from a file's first lines how it is laid out.

use millrace_core::io::Reading;
use millrace_core::text::{self, Spelling, parse_double};
use millrace_core::{Change, Flag, Op, Result, Type, bail};

use super::split::{Bounds, Syntax, split};
use crate::names::{Matching, count_found, match_columns, parse_op};

/// A header is looked for among this many records, after titles and remarks.
const LEADING_RECORDS: usize = 50;

/// How the `fs` connector says that its file is laid out.
#[derive(Clone, Debug)]
pub struct Esp {
    pub separator: u8,
    pub skipped_lines: i64,
    pub has_opcode: bool,
    /// The flag of every row, if rows have none.
    pub flag: Option<Flag>,
    pub inserts_are_upserts: bool,
    pub has_generated_field: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub syntax: Syntax,
    pub width: usize,
    pub matching: Matching,
    pub flag_column: Option<usize>,
    /// What a row is where its cells do not say.
    pub change: Change,
    pub inserts_are_upserts: bool,
    pub skipped_lines: i64,
    /// How many records stand above the header.
    pub titles: u64,
    /// Whether blanks round text that is not quoted are padding.
    pub trims: bool,
    pub spelling: Spelling,
}

pub fn parse_flag(text: &[u8]) -> Option<Flag> {
    match text.trim_ascii() {
        b"n" | b"N" | b"r" | b"R" => Some(Flag::Normal),
        b"p" | b"P" => Some(Flag::Partial),
        _ => None,
    }
}

/// A record among the first, as one separator cuts it.
struct Candidate {
    separator: u8,
    names: Vec<String>,
    is_padded: bool,
    is_first: bool,
    end: usize,
}

fn candidates(text: &[u8], preferred: u8) -> Vec<Candidate> {
    let separators = [preferred].into_iter().chain(b",;\t|".iter().copied().filter(|&other| other != preferred));
    let with = |separator: u8| {
        let table = split(
            text,
            millrace_kernels::scan::fields(text, separator).ends,
            Syntax { separator, has_escapes: false, is_all_text: false },
            Bounds { first_line: 1, is_last: true, record_limit: usize::MAX - 1 },
            None,
        );
        let candidate = |(index, record): (usize, &super::split::Record)| {
            let cells = &table.cells[record.cells.clone()];
            let name = |&cell| {
                let name = String::from_utf8_lossy(table.bytes(cell)).trim().to_owned();
                name.strip_prefix('\'').filter(|rest| super::needs_guard(rest.as_bytes())).unwrap_or(&name).to_owned()
            };
            let is_padded = cells
                .iter()
                .any(|&cell| !cell.is_quoted && table.bytes(cell).trim_ascii().len() < table.bytes(cell).len());
            Candidate {
                separator,
                names: cells.iter().map(name).collect(),
                is_padded,
                is_first: index == 0,
                end: record.bytes.end,
            }
        };
        table.records.iter().take(LEADING_RECORDS).enumerate().map(candidate).collect::<Vec<_>>()
    };
    separators.flat_map(with).collect()
}

impl Layout {
    pub fn of_esp(esp: &Esp, reading: &Reading) -> Self {
        let mut cells = 0..;
        let (op, flag_column) =
            (esp.has_opcode.then(|| cells.next()).flatten(), esp.flag.is_none().then(|| cells.next()).flatten());
        let column = |field: usize| match reading.generated == Some(field) {
            true => esp.has_generated_field.then(|| cells.next()).and(None),
            false => cells.next(),
        };
        Self {
            syntax: Syntax { separator: esp.separator, has_escapes: true, is_all_text: false },
            matching: Matching { columns: (0..reading.schema.len()).map(column).collect(), op },
            width: cells.start,
            flag_column,
            change: Change { op: Op::Insert, flag: esp.flag.unwrap_or_default() },
            inserts_are_upserts: esp.inserts_are_upserts,
            skipped_lines: esp.skipped_lines,
            titles: 0,
            trims: true,
            spelling: Spelling { stamp_unit: 1, ..reading.spelling.clone() },
        }
    }

    /// Also gives how many bytes the header, and what precedes it, take.
    pub fn find(text: &[u8], reading: &Reading, preferred: u8) -> Result<(Self, usize)> {
        let candidates = candidates(text, preferred);
        let firsts = || candidates.iter().filter(|candidate| candidate.is_first);
        if let Some(names) = &reading.columns {
            let fitting = candidates.iter().find(|candidate| candidate.names.len() == names.len());
            let separator = fitting.map_or(preferred, |candidate| candidate.separator);
            let mut layout = Self::named(names, separator, false, reading)?;
            layout.learn_from(candidates.iter().filter(|record| record.separator == separator), reading)?;
            return Ok((layout, 0));
        }
        let has_opcode = |Candidate { names, .. }: &&Candidate| {
            names.len() > 2
                && !names[0].is_empty()
                && parse_op(names[0].as_bytes()).is_ok()
                && parse_flag(names[1].as_bytes()).is_some()
        };
        let best = candidates.iter().rev().max_by_key(|candidate| count_found(reading, &candidate.names));
        let best = best
            .filter(|best| count_found(reading, &best.names) > 0)
            .or_else(|| firsts().rev().max_by_key(|first| first.names.len()));
        let Some(header) = best else { bail!("there is no header line") };
        match (Self::named(&header.names, header.separator, header.is_padded, reading), firsts().find(has_opcode)) {
            (Err(_), Some(first)) if reading.takes_opcodes => {
                let has_generated_field = first.names.len() > reading.schema.len() + 1;
                let esp = Esp {
                    separator: first.separator,
                    skipped_lines: 0,
                    has_opcode: true,
                    flag: None,
                    inserts_are_upserts: false,
                    has_generated_field,
                };
                Ok((Self::of_esp(&esp, reading), 0))
            }
            (layout, _) => {
                let (mut layout, alike) =
                    (layout?, candidates.iter().filter(|other| other.separator == header.separator));
                layout.titles = alike.clone().filter(|other| other.end < header.end).count() as u64;
                layout.learn_from(alike.filter(|other| other.end > header.end), reading)?;
                Ok((layout, header.end))
            }
        }
    }

    /// Settles from the first `records` what one value alone leaves open.
    fn learn_from<'a>(
        &mut self,
        records: impl Iterator<Item = &'a Candidate> + Clone,
        reading: &Reading,
    ) -> Result<()> {
        let doubtful = Spelling { points_may_group: true, ..Spelling::default() };
        let has_decimal_point = |cell: &String| {
            cell.contains('.')
                && parse_double(cell.as_bytes()).is_some()
                && text::parse(cell.as_bytes(), &Type::Double, &doubtful).is_ok()
        };
        self.spelling.points_may_group =
            self.spelling.decimal_comma && !records.clone().flat_map(|record| &record.names).any(has_decimal_point);
        records.take(1).try_for_each(|first| self.check_times(&first.names, reading))
    }

    /// A spreadsheet's count of days would pass for milliseconds, within a minute of 1970. Only the first record tells.
    fn check_times(&self, cells: &[String], reading: &Reading) -> Result<()> {
        const DAYS_FROM_1980_TO_2060: std::ops::Range<f64> = 29_221.0..58_441.0;
        for (field, column) in reading.schema.iter().zip(&self.matching.columns).filter(|(field, _)| field.ty.is_time())
        {
            let Some(cell) = column.and_then(|column| cells.get(column)) else { continue };
            if parse_double(cell.replace(',', ".").as_bytes())
                .is_some_and(|days| DAYS_FROM_1980_TO_2060.contains(&days) && days.fract() != 0.0)
            {
                bail!(
                    "`{0}` starts at {cell}, which could be a spreadsheet's days or milliseconds; save it as a date, or convert it with --map 'STREAM.{0}=({0}*1.0-25569)*86400000'",
                    field.name
                );
            }
        }
        Ok(())
    }

    fn named(names: &[String], separator: u8, trims: bool, reading: &Reading) -> Result<Self> {
        Ok(Self {
            syntax: Syntax { separator, has_escapes: false, is_all_text: !reading.schema.types().any(Type::is_word) },
            width: names.len(),
            matching: match_columns(reading, names)?,
            flag_column: None,
            change: Change::default(),
            inserts_are_upserts: false,
            skipped_lines: 0,
            titles: 0,
            trims,
            spelling: Spelling { decimal_comma: separator == b';', ..reading.spelling.clone() },
        })
    }
}
