//! The functions of ESP's expression language, and its `ESP_a*` aggregates.

use millrace_core::expr::{Arithmetic, Comparison};
use millrace_core::ops::aggregate::Coverage;
use millrace_core::{Error, Expr, Result, Type, Value, bail, text};

use super::eel::{Eel, converted, number};
use crate::pending::PendingCall;
use crate::text::{At, Parsed};

/// Functions of text: ESP's name, and the registry's.
const OF_TEXT: [(&str, &str); 8] = [
    ("upper", "toUpperCase"),
    ("lower", "toLowerCase"),
    ("len", "length"),
    ("trim", "strip"),
    ("left", "left"),
    ("right", "right"),
    ("mid", "mid"),
    ("replace", "replace"),
];

const OF_NUMBERS: [(&str, &str); 11] = [
    ("abs", "abs"),
    ("round", "round"),
    ("ceil", "ceil"),
    ("floor", "floor"),
    ("sqrt", "sqrt"),
    ("pow", "pow"),
    ("exp", "exp"),
    ("log", "log"),
    ("log10", "log10"),
    ("min", "least"),
    ("max", "greatest"),
];

const OTHERS: [&str; 8] = ["isnull", "isblank", "instr", "match_string", "today", "guid", "formatdate", "parameter"];

const AGGREGATES: [&str; 26] = [
    "ESP_aSum",
    "ESP_aMax",
    "ESP_aMin",
    "ESP_aAve",
    "ESP_aCount",
    "ESP_aStd",
    "ESP_aWAve",
    "ESP_aCat",
    "ESP_aLast",
    "ESP_aFirst",
    "ESP_aLag",
    "ESP_aAveTimed",
    "ESP_aSumTimed",
    "ESP_aMinTimed",
    "ESP_aMaxTimed",
    "ESP_aCountTimed",
    "ESP_aCountNonNull",
    "ESP_aCountNull",
    "ESP_aCountDistinct",
    "ESP_aMode",
    "ESP_aFirstNonNull",
    "ESP_aLastNonNull",
    "ESP_aLastNonDelete",
    "ESP_aLastOpcode",
    "ESP_aCountOpcodes",
    "ESP_aGUID",
];

/// As numbers they count from 1.
const OPCODES: [&str; 3] = ["I", "U", "D"];

/// The parts of a format of `formatdate`, longest first, and `strftime`'s for each.
const DATE_PARTS: [(&str, &str); 10] = [
    ("YYYY", "%Y"),
    ("YY", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("DD", "%d"),
    ("hh", "%H"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("%", "%%"),
];

fn strftime_format(mut format: &str) -> String {
    let mut translated = String::new();
    while let Some(first) = format.chars().next() {
        let plain = &format[..first.len_utf8()];
        let (part, translation) =
            DATE_PARTS.into_iter().find(|(part, _)| format.starts_with(part)).unwrap_or((plain, plain));
        translated += translation;
        format = &format[part.len()..];
    }
    translated
}

fn constant(expr: Option<Expr>, ty: &Type, what: &str) -> Result<Value<'static>> {
    let value = expr.filter(|expr| expr.ty.widens_to(ty)).map(|expr| expr.to(ty)).transpose()?;
    match value.as_ref().and_then(Expr::as_literal) {
        Some(value) if !value.is_null() && value.word() >= 0 => Ok(value.clone()),
        _ => bail!("the last argument must be a constant {what}"),
    }
}

/// An opcode's letter as its number, for a field of numbers.
pub fn opcode_number(code: &Expr) -> Result<Expr> {
    let branch = |(letter, number): (&&str, i32)| {
        Ok((code.clone().compare(Comparison::Equal, (*letter).into())?, number.into()))
    };
    Expr::case(OPCODES.iter().zip(1..).map(branch).collect::<Result<_>>()?, Expr::null())
}

impl Eel<'_> {
    pub(super) fn built_in(&mut self, spelled: &str, args: Vec<Expr>, at: usize) -> Parsed<Expr> {
        let name = spelled.to_lowercase();
        if name.starts_with("esp_a") { self.aggregate(spelled, args, at) } else { self.function(spelled, args, at) }
            .map_err(|error| if error.to_string().starts_with("unknown") { error } else { error.within(spelled) })
            .at(at)
    }

    fn function(&self, spelled: &str, mut args: Vec<Expr>, at: usize) -> Result<Expr> {
        let (name, registry) = (spelled.to_lowercase(), self.environment.registry);
        let alias_in = |aliases: &[(&str, &'static str)]| {
            aliases.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
        };
        if let Some(function) = alias_in(&OF_NUMBERS) {
            return registry.call(function, args.into_iter().map(number).collect::<Result<_>>()?);
        }
        let takes_text = alias_in(&OF_TEXT).is_some() || matches!(&*name, "isblank" | "instr" | "match_string");
        if let Some(subject) = args.first_mut().filter(|_| takes_text) {
            *subject = converted(subject.clone(), &Type::Text)?;
        }
        match (&*name, &args[..]) {
            _ if let Some(function) = alias_in(&OF_TEXT) => registry.call(function, args),
            ("isnull", [value]) => value.clone().is_null(),
            ("isblank", [_]) => Expr::coalesce(vec![registry.call("isBlank", args)?, true.into()]),
            ("instr", [_, _]) => {
                Expr::coalesce(vec![registry.call("indexOf", args)?.arithmetic(Arithmetic::Add, 1.into())?, 0.into()])
            }
            ("match_string", [_, _]) => registry.call("match_string", args)?.is_true(),
            ("today", []) => Ok(Expr::now()),
            ("guid", []) => self.guid(at),
            ("formatdate", [time, format]) => {
                let format = constant(Some(format.clone()), &Type::Text, "format, such as \"YYYY-MM-DD hh:mm:ss\"")?;
                registry.call("strftime", vec![time.clone(), strftime_format(format.text()).as_str().into()])
            }
            _ if OTHERS.contains(&&*name) => bail!("this is the wrong number of arguments"),
            _ => {
                let built_in = OF_TEXT.iter().chain(&OF_NUMBERS).map(|(name, _)| *name).chain(OTHERS);
                Err(Error::unknown(
                    "function",
                    spelled,
                    built_in.map(|name| name as &str).chain(self.user_function_names()),
                ))
            }
        }
    }

    /// Rows of one step differ in some field, so all the fields go into it.
    fn guid(&self, at: usize) -> Result<Expr> {
        Expr::guid(at as u64, (0..self.schema.len()).map(|column| Expr::column(&self.schema, column)).collect())
    }

    fn aggregate(&mut self, spelled: &str, mut args: Vec<Expr>, at: usize) -> Result<Expr> {
        let (registry, width) = (self.environment.registry, self.schema.len());
        if self.aggregates.is_none() || args.iter().flat_map(Expr::columns).any(|column| column >= width) {
            bail!("an aggregate function belongs in the output of an aggregate window, and not in another");
        }
        let lowercase = spelled["ESP_a".len()..].to_lowercase();
        let (name, is_timed) = lowercase.strip_suffix("timed").map_or((&*lowercase, false), |name| (name, true));
        if !AGGREGATES.iter().any(|known| known.eq_ignore_ascii_case(spelled)) {
            return Err(Error::unknown("aggregate function", spelled, AGGREGATES));
        }
        let period = is_timed.then(|| constant(args.pop(), &Type::Double, "number of seconds")).transpose()?;
        let fixed = match name {
            "lag" => constant(args.pop(), &Type::Long, "whole number")?,
            "cat" => constant(args.pop(), &Type::Text, "separator")?,
            "countopcodes" => {
                let code = args
                    .pop()
                    .and_then(|code| Some(text::to_string(code.as_literal()?, &code.ty).to_uppercase()))
                    .unwrap_or_default();
                let letter = OPCODES
                    .iter()
                    .zip(["1", "2", "3"])
                    .find(|(letter, number)| code == *number || code.starts_with(**letter));
                (*letter
                    .ok_or_else(|| Error::new("the argument must be 1, 2 or 3, for inserts, updates or deletes"))?
                    .0)
                    .into()
            }
            _ => Value::Null,
        };
        let null_test = args.pop_if(|_| name == "countnull").map(Expr::is_null).transpose()?;
        args.extend((name == "guid").then(|| self.guid(at)).transpose()?);
        let function = match name {
            "ave" => "avg",
            "std" => "stddev_or_zero",
            "wave" => "weighted_avg",
            "cat" => "concat",
            "lag" | "lastnonnull" | "lastnondelete" => "last",
            "firstnonnull" | "guid" => "first",
            "countnonnull" | "countnull" | "countdistinct" => "count",
            "lastopcode" => "last_opcode",
            "countopcodes" => "count_opcode",
            same => same,
        };
        let mut pending = PendingCall { filter: null_test, ..PendingCall::new(registry, function, args)? };
        pending.call.constant = fixed;
        pending.call.is_distinct = name == "countdistinct";
        pending.call.coverage = match period {
            Some(seconds) => Coverage::Timed((seconds.double() * text::SECOND as f64) as i64),
            None if matches!(name, "lastnondelete" | "guid") => Coverage::Ever,
            None => Coverage::Present,
        };
        let pending = if matches!(name, "firstnonnull" | "lastnonnull") { pending.skipping_nulls()? } else { pending };
        let (ty, calls) = (pending.result_type()?, self.aggregates.get_or_insert_default());
        calls.push(pending);
        Ok(Expr::column_of_type(ty, width + calls.len() - 1))
    }
}
