//! Calls: of declared expressions, built-in functions, Java's methods, aggregates, `prev` and `prior`.

use std::collections::HashMap;

use millrace_core::expr::{Conversion, Summary};
use millrace_core::ops::aggregate::Coverage;
use millrace_core::{Error, Expr, Result, Type, bail};

use super::ast::{Declaration, Form, Node};
use super::expr::comparable;
use super::scope::{Binding, Look, Scope, Term};
use crate::pending::PendingCall;
use crate::text::{At, Parsed, error_at, unsupported};

const LOOKS: [(&str, Look); 5] = [
    ("prev", Look::Previous),
    ("prevtail", Look::Tail),
    ("prevcount", Look::Count),
    ("prevwindow", Look::All),
    ("prior", Look::Prior),
];

/// EPL's name, the registry's where that differs, and what it covers.
const AGGREGATE_ALIASES: [(&str, &str, Coverage); 12] = [
    ("fmin", "min", Coverage::Present),
    ("fmax", "max", Coverage::Present),
    ("nth", "last", Coverage::Present),
    ("minever", "min", Coverage::Ever),
    ("maxever", "max", Coverage::Ever),
    ("fminever", "min", Coverage::Ever),
    ("fmaxever", "max", Coverage::Ever),
    ("countever", "count", Coverage::Ever),
    ("firstever", "first", Coverage::Ever),
    ("lastever", "last", Coverage::Ever),
    ("minbyever", "minby", Coverage::Ever),
    ("maxbyever", "maxby", Coverage::Ever),
];

const COMMON_FUNCTIONS: [&str; 15] = [
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "median",
    "stddev",
    "avedev",
    "first",
    "last",
    "window",
    "maxby",
    "minby",
    "coalesce",
    "current_timestamp",
];

const UNSUPPORTED_FUNCTIONS: [&str; 10] = [
    "rate",
    "leaving",
    "sorted",
    "typeof",
    "instanceof",
    "istream",
    "grouping",
    "grouping_id",
    "transpose",
    "current_evaluation_context",
];

/// The class that `node` names, such as `Math` in `java.lang.Math.abs(x)`.
pub fn class_of(node: &Node) -> Option<String> {
    let is_java_lang =
        |node: &Node| node.form == Form::Member("lang".into()) && node.args[0].form == Form::Name("java".into());
    let name = match &node.form {
        Form::Name(name) => name,
        Form::Member(name) if is_java_lang(&node.args[0]) => name,
        _ => return None,
    };
    ["Math", "StrictMath", "Double", "Integer", "Long", "String", "Boolean"]
        .contains(&&**name)
        .then(|| name.replace("Strict", ""))
}

pub fn class_constant(class: &str, name: &str) -> Option<Expr> {
    Some(match (class, name) {
        ("Math", "PI") => std::f64::consts::PI.into(),
        ("Math", "E") => std::f64::consts::E.into(),
        ("Integer", "MAX_VALUE") => i32::MAX.into(),
        ("Integer", "MIN_VALUE") => i32::MIN.into(),
        ("Long", "MAX_VALUE") => i64::MAX.into(),
        ("Long", "MIN_VALUE") => i64::MIN.into(),
        ("Double", "MAX_VALUE") => f64::MAX.into(),
        ("Double", "NaN") => f64::NAN.into(),
        ("Double", "POSITIVE_INFINITY") => f64::INFINITY.into(),
        ("Double", "NEGATIVE_INFINITY") => f64::NEG_INFINITY.into(),
        _ => return None,
    })
}

impl Scope<'_> {
    pub(super) fn call(&mut self, spelled: &str, is_distinct: bool, node: &Node) -> Parsed<Expr> {
        let (name, at) = (spelled.to_lowercase(), node.at);
        let is_labelled = |arg: &Node| matches!(arg.form, Form::Labelled(_));
        let is_scalar_extreme =
            matches!(&*name, "min" | "max") && node.args.len() > 1 && !node.args.iter().any(is_labelled);
        let is_aggregate = self.registry.aggregate(&name).is_ok() && name != "concat"
            || AGGREGATE_ALIASES.iter().any(|(alias, ..)| *alias == name);
        if let Some(declaration) = self.declarations.get(spelled) {
            return self.expand(declaration, node);
        } else if is_aggregate && !is_scalar_extreme {
            return self.aggregate(&name, is_distinct, node, None);
        } else if is_distinct {
            return Err(error_at(at, "only an aggregate takes `distinct`"));
        } else if let Some((_, look)) = LOOKS.iter().find(|(known, _)| *known == name) {
            return self.lookback(*look, node, None);
        } else if UNSUPPORTED_FUNCTIONS.contains(&&*name) {
            return Err(unsupported(at, format_args!("the function `{spelled}`")));
        }
        let args = self.lower_all(&node.args)?;
        match &*name {
            "current_timestamp" if args.is_empty() => Expr::now().convert(&Type::Long, Conversion::Java),
            "coalesce" if !args.is_empty() => Expr::coalesce(args),
            "min" | "max" => self.extreme(&name, args),
            _ if self.registry.function_names().any(|known| known == spelled) => self.registry.call(spelled, args),
            _ => {
                let built_in = COMMON_FUNCTIONS
                    .into_iter()
                    .chain(LOOKS.map(|(name, _)| name))
                    .chain(AGGREGATE_ALIASES.map(|(name, ..)| name));
                let declared = self.declarations.keys().map(String::as_str);
                Err(Error::unknown(
                    "function",
                    spelled,
                    built_in.chain(self.registry.function_names()).map(|name| name as &str).chain(declared),
                ))
            }
        }
        .at(at)
    }

    fn extreme(&self, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        if args.len() < 2 {
            return args.pop().ok_or_else(|| Error::new(format!("`{name}` needs arguments")));
        }
        let second_half = args.split_off(args.len() / 2);
        let (a, b) = comparable(self.extreme(name, args)?, self.extreme(name, second_half)?)?;
        self.registry.call(if name == "min" { "least" } else { "greatest" }, vec![a, b])
    }

    fn expand(&mut self, declaration: &Declaration, node: &Node) -> Parsed<Expr> {
        let Declaration { name, parameters, body } = declaration;
        if parameters.len() != node.args.len() {
            return Err(error_at(node.at, format_args!("`{}` takes {} arguments", name.text, parameters.len())));
        }
        let mut bindings = HashMap::new();
        for (parameter, arg) in parameters.iter().zip(&node.args) {
            let binding = self
                .event_named(arg)
                .map_or_else(|| self.lower(arg).map(Binding::Value), |side| Ok(Binding::Side(side)))?;
            if matches!(&binding, Binding::Value(value) if value.depth() > 2 * self.depth_left) {
                return Err(error_at(arg.at, "this is too deep once its declared expressions are written out"));
            }
            bindings.insert(parameter.text.clone(), binding);
        }
        let outer = std::mem::replace(&mut self.bindings, bindings);
        let expr = self.lower(body);
        self.bindings = outer;
        expr
    }

    /// The side that `node` stands for, if it is `*`, an alias or `alias.*`.
    pub fn event_named(&self, node: &Node) -> Option<usize> {
        match (&node.form, &node.args[..]) {
            (Form::Star, []) => self.only_side.or((self.sides.len() == 1).then_some(0)),
            (Form::Star, [Node { form: Form::Name(alias), .. }]) => self.side_named(alias),
            (Form::Name(alias), _) if !self.has_field(alias) || self.bindings.contains_key(alias) => {
                self.side_named(alias)
            }
            _ => None,
        }
    }

    pub(super) fn method(&mut self, name: &str, node: &Node) -> Parsed<Expr> {
        let is_shadowed = matches!(&node.args[0].form, Form::Name(owner) if self.has_field(owner));
        let class = class_of(&node.args[0]).filter(|_| !is_shadowed);
        let args = self.lower_all(&node.args[usize::from(class.is_some())..])?;
        self.java_method(class.as_deref(), name, args).at(node.at)
    }

    fn java_method(&self, class: Option<&str>, name: &str, mut args: Vec<Expr>) -> Result<Expr> {
        let converted = match (class, name) {
            (Some("String"), "valueOf") | (_, "toString") => Some(Type::Text),
            (Some("Integer"), "parseInt" | "valueOf") | (None, "intValue") => Some(Type::Int),
            (Some("Long"), "parseLong" | "valueOf") | (None, "longValue") => Some(Type::Long),
            (Some("Double"), "parseDouble" | "valueOf") | (None, "doubleValue") => Some(Type::Double),
            (Some("Boolean"), "parseBoolean" | "valueOf") => Some(Type::Bool),
            _ => None,
        };
        match (name, &args[..]) {
            (_, [_]) if let Some(ty) = converted => args.remove(0).convert(&ty, Conversion::Java),
            ("equals", [subject, other]) => {
                let is_equal =
                    subject.clone().compare(millrace_core::expr::Comparison::Equal, other.clone())?.is_true()?;
                Expr::case(vec![(subject.clone().is_null()?, Expr::null())], is_equal)
            }
            ("get", [array, position]) if class.is_none() => array.clone().index(position.clone()),
            ("min" | "max", [_, _]) if class.is_some() => self.extreme(name, args),
            ("firstOf", [array]) => array.clone().index(0.into()),
            (_, [array]) if let Some(summary) = Summary::ALL.into_iter().find(|summary| summary.name() == name) => {
                array.clone().summarised(summary)
            }
            ("random", []) => bail!("millrace does not support `Math.random`"),
            _ if self.registry.function_names().any(|known| known == name) => self.registry.call(name, args),
            _ => Err(Error::unknown("method", name, self.registry.function_names())),
        }
    }

    /// `maxby(price).id`, `first(*).id` or `prev(1, event).id`.
    pub(super) fn field_of_chosen_event(&mut self, chooser: &Node, field: &str, at: usize) -> Parsed<Expr> {
        let Form::Call { name, is_distinct } = &chooser.form else { return Err(unsupported(at, "nested properties")) };
        let name = name.to_lowercase();
        match LOOKS.iter().find(|(known, _)| *known == name) {
            Some((_, look)) => self.lookback(*look, chooser, Some((field, at))),
            None => self.aggregate(&name, *is_distinct, chooser, Some((field, at))),
        }
    }

    /// The value that a function looks at: `field` of the event that `node` names, or else `node` itself.
    fn subject(&mut self, node: &Node, field: Option<(&str, usize)>, clause: &'static str) -> Parsed<Expr> {
        match (self.event_named(node), field) {
            (Some(side), Some((name, at))) => Ok(self.field_of(side, self.sides[side].schema.index_of(name).at(at)?)),
            (None, Some((_, at))) => Err(unsupported(at, "nested properties")),
            (Some(_), None) => Err(unsupported(node.at, "a whole event as a value; name one of its fields")),
            (None, None) => self.lower_in(clause, node),
        }
    }

    fn lookback(&mut self, look: Look, node: &Node, field: Option<(&str, usize)>) -> Parsed<Expr> {
        const CLAUSE: &str = "`prev` or `prior`";
        let (distance, subject) = match (&node.args[..], look) {
            ([subject], Look::Previous) => (1.into(), subject),
            ([subject], Look::Tail | Look::Count | Look::All) => (0.into(), subject),
            ([subject, distance @ Node { form: Form::Literal(_), .. }], Look::Previous | Look::Tail) => {
                (self.lower(distance)?, subject)
            }
            ([distance, subject], Look::Previous | Look::Tail) => (self.lower_in(CLAUSE, distance)?, subject),
            ([distance, subject], Look::Prior) => ((self.count(distance)? as i64).into(), subject),
            _ => return Err(error_at(node.at, "expected arguments such as (1, price)")),
        };
        if !distance.ty.is_integer() {
            return Err(error_at(node.at, "how far to look back must be a whole number"));
        }
        let (sides, value) = match self.event_named(subject) {
            Some(side) if look == Look::Count => (vec![side], Expr::null()),
            _ => self.subject(subject, field, CLAUSE).map(|value| (self.sides_of(&value), value))?,
        };
        let side = match sides[..] {
            [side] => side,
            [] if self.sides.len() == 1 => 0,
            _ => return Err(error_at(subject.at, "this must read the fields of one stream")),
        };
        if self.sides.len() > 1 && look != Look::Prior {
            return Err(unsupported(node.at, "`prev` in a join; use `prior`, or `insert into` a stream first"));
        }
        let ty = match look {
            Look::Count => Type::Long,
            Look::All => Type::array_of(value.ty.clone()),
            _ => value.ty.clone(),
        };
        Ok(self.add_term(Term::Lookback { side, look, value, distance }, ty))
    }

    fn aggregate(
        &mut self,
        spelled: &str,
        is_distinct: bool,
        node: &Node,
        field: Option<(&str, usize)>,
    ) -> Parsed<Expr> {
        const CLAUSE: &str = "another aggregate";
        let at = node.at;
        if let Some(clause) = self.forbids_aggregates {
            return Err(error_at(at, format_args!("an aggregate cannot be used in {clause}")));
        }
        let alias = AGGREGATE_ALIASES.iter().find(|(alias, ..)| *alias == spelled);
        let (name, coverage) = alias.map_or((spelled, Coverage::Present), |&(_, name, coverage)| (name, coverage));
        let (labelled, mut plain): (Vec<&Node>, Vec<&Node>) =
            node.args.iter().partition(|arg| matches!(arg.form, Form::Labelled(_)));
        let mut filters = Vec::new();
        for arg in labelled {
            filters.push(if arg.form == Form::Labelled("filter".into()) { &arg.args[0] } else { arg });
        }

        let position =
            plain.pop_if(|_| matches!(spelled, "first" | "last" | "nth") && node.args.len() - filters.len() == 2);
        let takes_filter = !matches!(name, "minby" | "maxby" | "window" | "weighted_avg" | "correl");
        filters.extend(if takes_filter && plain.len() == 2 { plain.pop() } else { None });
        let args = match (name, &plain[..]) {
            ("count", [event])
                if event.form == Form::Star || self.event_named(event).is_some() && self.sides.len() == 1 =>
            {
                Vec::new()
            }
            ("minby" | "maxby", [key]) => {
                let Some((field, at)) = field else {
                    return Err(unsupported(
                        at,
                        format_args!("a whole event as a value; write `{spelled}(...).FIELD`"),
                    ));
                };
                let key = self.lower_in(CLAUSE, key)?;
                let side = self.sides_of(&key).first().copied().unwrap_or(0);
                vec![key, self.field_of(side, self.sides[side].schema.index_of(field).at(at)?)]
            }
            ("minby" | "maxby", _) => return Err(unsupported(at, format_args!("`{spelled}` of other than one value"))),
            (_, [subject]) => vec![self.subject(subject, field, CLAUSE)?],
            (_, args) => args.iter().map(|arg| self.lower_in(CLAUSE, arg)).collect::<Parsed<_>>()?,
        };

        let mut pending = PendingCall::new(self.registry, name, args).at(at)?;
        (pending.call.is_distinct, pending.call.coverage) = (is_distinct, coverage);
        if let Some(position) = position {
            pending.call.constant = (self.count(position)? as i64).into();
        }
        for filter in filters {
            pending = pending.only_where(self.lower_condition(CLAUSE, filter)?).at(at)?;
        }
        // With no window at all, Esper takes `first` and `last` for `firstever` and `lastever`, which skip nulls.
        let is_ever = coverage == Coverage::Ever || !self.has_windows && position.is_none();
        if spelled == "nth" || matches!(name, "first" | "last") && is_ever {
            pending = pending.skipping_nulls().at(at)?;
        }
        let ty = pending.result_type().at(at)?;
        Ok(self.add_term(Term::Aggregate(pending), ty))
    }
}
