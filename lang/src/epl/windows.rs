//! One stream of a `from` clause: its filter, its data windows, and what looks back into them.

use millrace_core::data::order::SortKey;
use millrace_core::expr::Conversion;
use millrace_core::ops::window::{Batching, Combination, Distance, Lookback, Retention};
use millrace_core::ops::{Boundaries, Boundary, Keep, Number, Window};
use millrace_core::plan::{Changes, Removal, Span};
use millrace_core::{Error, Expr, Plan, Result, Stream, Type, text};

use super::ast::{Form, FromItem, Node, View};
use super::scope::{Look, Placement, Scope, Term};
use crate::text::{At, Parsed, error_at, unsupported};

/// Each window, and how it is called.
const WINDOWS: [(&str, &str); 18] = [
    ("length", "(10)"),
    ("length_batch", "(10)"),
    ("time", "(5 sec)"),
    ("time_batch", "(5 sec)"),
    ("time_length_batch", "(5 sec, 10)"),
    ("time_accum", "(5 sec)"),
    ("ext_timed", "(ts, 5 sec)"),
    ("ext_timed_batch", "(ts, 5 sec)"),
    ("keepall", ""),
    ("lastevent", ""),
    ("firstevent", ""),
    ("firstlength", "(10)"),
    ("firsttime", "(5 sec)"),
    ("unique", "(key)"),
    ("firstunique", "(key)"),
    ("sort", "(10, price desc)"),
    ("rank", "(key, 10, price desc)"),
    ("groupwin", "(key)"),
];

const UNSUPPORTED_WINDOWS: [&str; 10] =
    ["expr", "expr_batch", "time_order", "timetolive", "uni", "linest", "correl", "weighted_avg", "size", "merge"];

/// A stream on its way through a statement.
#[derive(Clone)]
pub struct Flow {
    pub stream: Stream,
    pub placement: Placement,
    /// The columns that tell its rows apart, if they have been numbered.
    pub identity: Vec<usize>,
    /// If the rows of a group leave in the order they came: what groups them.
    pub oldest_first_by: Option<Vec<Expr>>,
    /// Its window, if the aggregate or join that follows is to keep that itself.
    pub span: Option<Span>,
}

impl Flow {
    /// How deletes are matched by an operator that keeps the rows of each of `keys` apart.
    pub fn removal(&self, plan: &Plan, keys: &[Expr]) -> Removal {
        match &self.oldest_first_by {
            _ if let Some(span) = self.span => Removal::After(span),
            _ if plan.shape(self.stream).changes == Changes::InsertOnly => Removal::Never,
            Some(groups) if groups.iter().all(|group| keys.contains(group)) => Removal::OldestFirst,
            _ => Removal::ByKey(self.identity.clone()),
        }
    }

    /// A column for each of `exprs`.
    pub fn columns(&mut self, plan: &mut Plan, exprs: &[Expr]) -> Result<Vec<usize>> {
        let columns;
        (self.stream, columns) = plan.columns_for(self.stream, &self.placement.place_all(exprs)?)?;
        Ok(columns)
    }

    pub fn filter(&mut self, plan: &mut Plan, condition: &Expr) -> Result<()> {
        self.stream = plan.filter(self.stream, self.placement.place(condition)?)?;
        Ok(())
    }
}

/// What the rest of the statement needs of a stream.
#[derive(Clone, Copy)]
pub struct Needs {
    pub identity: bool,
    pub is_joined: bool,
    /// An aggregate that keeps no rows can stand in for a lone batch window.
    pub only_batch_ends: bool,
    /// Whether the operator that follows can keep a lone time window itself, and a lone length window.
    pub keeps_time: bool,
    pub keeps_length: bool,
}

/// Builds the operators of one side.
pub struct SideBuilder<'a, 'b> {
    pub plan: &'a mut Plan,
    pub scope: &'a mut Scope<'b>,
    pub side: usize,
    pub flow: Flow,
    window: Window,
    groups: Vec<Expr>,
    boundaries: Option<Boundaries>,
}

impl<'a, 'b> SideBuilder<'a, 'b> {
    pub fn new(plan: &'a mut Plan, scope: &'a mut Scope<'b>, side: usize, stream: Stream) -> Self {
        let flow = Flow {
            stream,
            placement: Placement::of_side(&scope.sides[side]),
            identity: Vec::new(),
            oldest_first_by: None,
            span: None,
        };
        Self { plan, scope, side, flow, window: Window::default(), groups: Vec::new(), boundaries: None }
    }

    /// Also tells whether batch ends were put in place of the window.
    pub fn build(mut self, item: &FromItem, condition: Option<&Expr>, needs: Needs) -> Parsed<(Flow, bool)> {
        let at = item.stream.at;
        self.scope.only_side = Some(self.side);
        let filters = item
            .filters
            .iter()
            .map(|filter| self.scope.lower_condition("a stream's filter", filter))
            .collect::<Parsed<Vec<_>>>()?;
        self.flow.filter(self.plan, &Expr::and(filters.into_iter().chain(condition.cloned())).at(at)?).at(at)?;
        self.add_priors().at(at)?;
        for (position, view) in item.views.iter().enumerate() {
            self.add_view(view, position, item.views.len())?;
        }
        self.scope.only_side = None;
        if item.is_union && self.window.combination == Combination::Intersection {
            self.window.combination = Combination::Union;
        }

        let lookbacks = self.lookbacks(|look| look != Look::Prior).at(at)?;
        let has_order = |rule: &Retention| !matches!(rule, Retention::Unique(_) | Retention::FirstUnique(_));
        if !lookbacks.is_empty() && self.boundaries.is_none() && !self.window.rules.iter().any(has_order) {
            return Err(error_at(
                at,
                "`prev` looks into a window that has an order, such as #length(3); `prior` needs none",
            ));
        }
        self.flow.span = match self.window.rules[..] {
            _ if item.views.len() > 1 || !lookbacks.is_empty() => None,
            [Retention::Time(period)] if needs.keeps_time && period > 0 => Some(Span::Time(period)),
            [Retention::Length(length)] if needs.keeps_length && length > 0 => Some(Span::Length(length)),
            _ => None,
        };
        if item.views.is_empty() || self.flow.span.is_some() {
            return Ok((self.flow, false));
        }
        let is_fused =
            needs.only_batch_ends && item.views.len() == 1 && lookbacks.is_empty() && self.boundaries.is_some();
        self.add_window(lookbacks, needs, is_fused).at(item.views[0].name.at)?;
        Ok((self.flow, is_fused))
    }

    fn add_window(&mut self, lookbacks: Vec<(usize, Lookback)>, needs: Needs, is_fused: bool) -> Result<()> {
        let is_oldest_first = self.window.rules.iter().all(Retention::is_oldest_first);
        self.flow.oldest_first_by = is_oldest_first.then(|| self.groups.clone());
        if !is_fused && (needs.identity || needs.is_joined && self.flow.oldest_first_by != Some(Vec::new())) {
            self.flow.identity = vec![self.plan.schema(self.flow.stream).len()];
            self.flow.stream =
                self.plan.add(Number { name: "arrival".into(), ..Number::default() }, &[self.flow.stream])?;
        }
        self.window.batching = match self.boundaries.take() {
            None => None,
            Some(Boundaries { boundary: Boundary::Length(length), .. }) if !is_fused => Some(Batching::Length(length)),
            Some(boundaries) => {
                self.flow.stream = self
                    .plan
                    .add(Boundaries { group: self.window.group.clone(), ..boundaries }, &[self.flow.stream])?;
                Some(Batching::Marked)
            }
        };
        if is_fused { Ok(()) } else { self.add_looking_window(self.window.clone(), lookbacks) }
    }

    fn add_looking_window(&mut self, window: Window, lookbacks: Vec<(usize, Lookback)>) -> Result<()> {
        let width = self.plan.schema(self.flow.stream).len();
        let (terms, lookbacks): (Vec<usize>, Vec<Lookback>) = lookbacks.into_iter().unzip();
        self.flow.placement.0.extend(terms.into_iter().zip(width..));
        self.flow.stream = self.plan.add(Window { lookbacks, ..window }, &[self.flow.stream])?;
        Ok(())
    }

    /// This side's terms of the chosen kinds, each as what a window adds for it.
    fn lookbacks(&mut self, is_chosen: impl Fn(Look) -> bool) -> Result<Vec<(usize, Lookback)>> {
        let chosen = |(index, term): (usize, &Term)| match term {
            Term::Lookback { side, look, value, distance } if *side == self.side && is_chosen(*look) => {
                Some((index, *look, value.clone(), distance.clone()))
            }
            _ => None,
        };
        let terms: Vec<_> = self.scope.terms.iter().enumerate().filter_map(chosen).collect();
        let lookback = |(index, look, value, distance): (usize, Look, Expr, Expr)| {
            let column = if look == Look::Count { 0 } else { self.flow.columns(self.plan, &[value])?[0] };
            let distance = match distance.as_literal() {
                Some(rows) => Distance::Rows(usize::try_from(rows.word()).unwrap_or(usize::MAX)),
                None => Distance::InColumn(self.flow.columns(self.plan, &[distance])?[0]),
            };
            let lookback = match look {
                Look::Previous | Look::Prior => Lookback::Previous { column, distance },
                Look::Tail => Lookback::Tail { column, distance },
                Look::Count => Lookback::Count,
                Look::All => Lookback::All { column },
            };
            Ok((index, lookback))
        };
        terms.into_iter().map(lookback).collect()
    }

    /// `prior` is `prev` in a length window of its own.
    fn add_priors(&mut self) -> Result<()> {
        let priors = self.lookbacks(|look| look == Look::Prior)?;
        let reach = |(_, prior): &(usize, Lookback)| {
            if let Lookback::Previous { distance: Distance::Rows(rows), .. } = prior { *rows } else { 0 }
        };
        if let Some(furthest) = priors.iter().map(reach).max() {
            self.add_looking_window(Window::keeping(Retention::Length(furthest.saturating_add(1))), priors)?;
            self.flow.stream = self.plan.add(Keep::inserts(), &[self.flow.stream])?;
        }
        Ok(())
    }

    fn exprs(&mut self, nodes: &[Node]) -> Parsed<Vec<Expr>> {
        nodes.iter().map(|node| self.scope.lower_in("a window", node)).collect()
    }

    fn columns(&mut self, nodes: &[Node]) -> Parsed<Vec<usize>> {
        let exprs = self.exprs(nodes)?;
        self.flow.columns(self.plan, &exprs).at(nodes[0].at)
    }

    fn time_column(&mut self, node: &Node) -> Parsed<usize> {
        let time = self.scope.lower_in("a window", node)?;
        if !time.ty.is_time() && !time.ty.is_number() {
            return Err(error_at(
                node.at,
                format_args!("expected a timestamp or a number of milliseconds, but this is of type {}", time.ty),
            ));
        }
        let time = time.convert(&Type::Timestamp, Conversion::Java).at(node.at)?;
        Ok(self.flow.columns(self.plan, &[time]).at(node.at)?[0])
    }

    fn sort(&mut self, length: &Node, order: &[Node]) -> Parsed<Retention> {
        let key = |node: &Node| {
            let descending = node.form == Form::Descending;
            Ok(SortKey {
                column: self.columns(if descending { &node.args } else { std::slice::from_ref(node) })?[0],
                descending,
            })
        };
        Ok(Retention::Sort { order: order.iter().map(key).collect::<Parsed<_>>()?, length: self.scope.count(length)? })
    }

    fn add_view(&mut self, view: &View, position: usize, views: usize) -> Parsed<()> {
        let (name, at) = (view.name.text.to_lowercase(), view.name.at);
        let is_constant = |node: &Node| matches!(&node.form, Form::Literal(literal) if literal.ty.is_integer());
        let rule = match (&*name, &view.args[..]) {
            ("length", [length]) => Retention::Length(self.scope.count(length)?),
            ("time", [period]) => Retention::Time(self.scope.period(period)?),
            ("time_accum", [period]) => Retention::UntilSilence(self.scope.period(period)?),
            ("ext_timed", [time, period]) => {
                Retention::FieldByArrival { column: self.time_column(time)?, period: self.scope.period(period)? }
            }
            ("keepall", []) => Retention::All,
            ("lastevent", []) => Retention::Length(1),
            ("firstevent", []) => Retention::FirstLength(1),
            ("firstlength", [length]) => Retention::FirstLength(self.scope.count(length)?),
            ("firsttime", [period]) => Retention::FirstTime(self.scope.period(period)?),
            ("unique", keys @ [_, ..]) => Retention::Unique(self.columns(keys)?),
            ("firstunique", keys @ [_, ..]) => Retention::FirstUnique(self.columns(keys)?),
            ("sort", [length, order @ ..]) if !order.is_empty() => self.sort(length, order)?,
            ("rank", args)
                if let Some(middle) =
                    args.iter().position(is_constant).filter(|&middle| 0 < middle && middle + 1 < args.len()) =>
            {
                if views > 1 + usize::from(!self.groups.is_empty()) {
                    return Err(unsupported(at, "`rank` together with another window"));
                }
                let unique = Retention::Unique(self.columns(&args[..middle])?);
                self.window.rules.push(unique);
                self.window.combination = Combination::InTurn;
                self.sort(&args[middle], &args[middle + 1..])?
            }
            ("groupwin", [_, ..]) if position > 0 || views == 1 => {
                return Err(error_at(at, "`groupwin` comes first, and another window follows it"));
            }
            ("groupwin", keys @ [_, ..]) => {
                (self.groups, self.window.group) = (self.exprs(keys)?, self.columns(keys)?);
                return Ok(());
            }
            _ => return self.add_batch_view(&name, view),
        };
        self.window.rules.push(rule);
        Ok(())
    }

    fn add_batch_view(&mut self, name: &str, view: &View) -> Parsed<()> {
        let (mut args, at) = (&view.args[..], view.name.at);
        let mut options = Vec::new();
        if let (
            "time_batch" | "time_length_batch",
            [rest @ .., last @ Node { form: Form::Literal(Expr { ty: Type::Text, .. }), .. }],
        ) = (name, args)
        {
            const OPTIONS: [&str; 2] = ["FORCE_UPDATE", "START_EAGER"];
            options = self
                .scope
                .constant(last, &Type::Text)?
                .text()
                .split(',')
                .map(|option| option.trim().to_uppercase())
                .collect();
            if let Some(other) = options.iter().find(|option| !OPTIONS.contains(&option.as_str())) {
                return Err(Error::unknown("option", other, OPTIONS)).at(last.at);
            }
            args = rest;
        }
        let reference = |scope: &mut Scope, node: Option<&Node>| {
            let milliseconds = node.map(|node| scope.constant(node, &Type::Long)).transpose()?;
            Ok(milliseconds
                .map(|time| time.word().saturating_mul(text::MILLISECOND).clamp(-text::MAX_TIME, text::MAX_TIME)))
        };
        let boundary = match (name, args) {
            ("length_batch", [length]) => Boundary::Length(self.scope.count(length)?),
            ("time_batch", [period] | [period, _]) => {
                Boundary::Time { period: self.scope.period(period)?, reference: reference(self.scope, args.get(1))? }
            }
            ("time_length_batch", [period, length]) => {
                Boundary::TimeOrLength { period: self.scope.period(period)?, length: self.scope.count(length)? }
            }
            ("ext_timed_batch", [time, period] | [time, period, _]) => Boundary::Field {
                column: self.time_column(time)?,
                period: self.scope.period(period)?,
                reference: reference(self.scope, args.get(2))?,
            },
            _ if UNSUPPORTED_WINDOWS.contains(&name) => {
                return Err(unsupported(at, format_args!("the window `{name}`")));
            }
            _ => {
                let Some((_, example)) = WINDOWS.iter().find(|(known, _)| *known == name) else {
                    return Err(Error::unknown("window", name, WINDOWS.map(|(name, _)| name))).at(at);
                };
                return Err(error_at(at, format_args!("these arguments do not fit; write it as #{name}{example}")));
            }
        };
        let is_eager = options.iter().any(|option| option == "START_EAGER");
        match self.boundaries.replace(Boundaries {
            is_forced: !options.is_empty(),
            is_eager,
            ..Boundaries::new(boundary)
        }) {
            Some(_) => Err(error_at(at, "a stream can have only one batch window")),
            None => Ok(()),
        }
    }
}
