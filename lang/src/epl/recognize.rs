//! `match_recognize`. What `prev` and the aggregates read becomes a further field of each row, named `#1` and so on.

use millrace_core::expr::{Arithmetic, Summary};
use millrace_core::ops::pattern::{Logic, Pattern, Recognition, Regex, Tag, Watch};
use millrace_core::ops::window::{Distance, Lookback, Retention};
use millrace_core::ops::{Keep, Window};
use millrace_core::plan::Span;
use millrace_core::{Error, Expr, Result, Stream};

use super::Module;
use super::ast::{Form, FromItem, Name, Node};
use super::parse_pattern::{Recognize, Rows};
use crate::text::{At, Parsed, error_at, unsupported};

const AGGREGATES: [&str; 8] = ["count", "sum", "avg", "min", "max", "first", "last", "window"];
const FURTHEST_PREV: usize = 10_000;

impl Rows {
    /// Each with whether it can match several rows.
    fn variables<'a>(&'a self, is_repeated: bool, found: &mut Vec<(&'a Name, bool)>) {
        match self {
            Self::Variable(name) => match found.iter_mut().find(|(known, _)| known.text == name.text) {
                Some((_, is_list)) => *is_list = true,
                None => found.push((name, is_repeated)),
            },
            Self::Sequence(parts) | Self::Either(parts) => {
                parts.iter().for_each(|part| part.variables(is_repeated, found))
            }
            Self::Repeat { inner, is_group, .. } => inner.variables(is_repeated || *is_group, found),
        }
    }
}

struct Builder<'a, 'b> {
    module: &'a mut Module<'b>,
    variables: Vec<(&'a Name, bool)>,
    stream: Stream,
    partition: Vec<Expr>,
    window: Option<Span>,
}

impl Module<'_> {
    /// The measures of each match. It uses up the item's filters and window.
    pub(super) fn recognized(&mut self, mut stream: Stream, item: &mut FromItem, clause: &Recognize) -> Parsed<Stream> {
        let alias = item.alias.as_ref().unwrap_or(&item.stream).text.clone();
        for filter in std::mem::take(&mut item.filters) {
            let condition = self.over(stream, &alias, &filter)?;
            stream = self.plan.filter(stream, condition).at(filter.at)?;
        }
        let mut constants = self.match_scope(&[], 0, None).scope;
        let window = match &std::mem::take(&mut item.views)[..] {
            [] => None,
            [view] => match (&*view.name.text.to_lowercase(), &view.args[..]) {
                ("keepall", []) => None,
                ("time", [period]) => Some(Span::Time(constants.period(period)?)),
                ("length", [length]) => Some(Span::Length(constants.count(length)?)),
                (name, _) => {
                    return Err(unsupported(
                        view.name.at,
                        format_args!("the window `{name}` before `match_recognize`"),
                    ));
                }
            },
            [_, second, ..] => return Err(unsupported(second.name.at, "several windows before `match_recognize`")),
        };
        let interval = clause.interval.as_ref().map(|interval| constants.period(interval)).transpose()?;
        if matches!(window, Some(Span::Time(..=0) | Span::Length(0))) || interval.is_some_and(|interval| interval <= 0)
        {
            return Err(error_at(clause.at, "a window and an interval must be more than zero"));
        }
        let partition = clause.partition.iter().map(|key| self.over(stream, &alias, key)).collect::<Parsed<_>>()?;
        let mut variables = Vec::new();
        clause.rows.variables(false, &mut variables);
        Builder { module: self, variables, stream, partition, window }.build(clause, interval)
    }
}

impl Builder<'_, '_> {
    fn place_of(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|(known, _)| known.text == name)
    }

    /// The places of the variables that `node` reads.
    fn variables_in(&self, node: &Node) -> Vec<usize> {
        let own = if let Form::Name(name) = &node.form { self.place_of(name) } else { None };
        let mut places: Vec<usize> =
            own.into_iter().chain(node.args.iter().flat_map(|arg| self.variables_in(arg))).collect();
        places.dedup();
        places
    }

    /// Adds a field to each row, and gives its name.
    fn add_field(&mut self, value: Expr) -> Result<String> {
        let mut fields = self.module.plan.fields(self.stream);
        let name = format!("#{}", fields.len());
        fields.push((name.clone(), value));
        self.module.plan.project(self.stream, fields).map(|stream| self.stream = stream).map(|()| name)
    }

    /// Adds `value` as it was so many rows before in the partition.
    fn previous(&mut self, value: Expr, rows: usize) -> Result<String> {
        let (width, plan) = (self.module.plan.schema(self.stream).len(), &mut self.module.plan);
        let (stream, mut group) = plan.columns_for(self.stream, &[&self.partition[..], &[value]].concat())?;
        let lookbacks =
            Vec::from_iter(group.pop().map(|column| Lookback::Previous { column, distance: Distance::Rows(rows) }));
        let stream = plan.add(
            Window { rules: vec![Retention::Length(rows + 1)], group, lookbacks, ..Window::default() },
            &[stream],
        )?;
        let (stream, name) = (plan.add(Keep::inserts(), &[stream])?, format!("#{width}"));
        let value = Expr::column(plan.schema(stream), plan.schema(stream).len() - 1);
        self.stream = plan.extended(stream, width, None, vec![(name.clone(), value)])?;
        Ok(name)
    }

    /// Puts a field in place of each `prev`, and a summary of one in place of each aggregate.
    fn rewritten(&mut self, node: &Node, defined: Option<usize>) -> Parsed<Node> {
        let make = |form: Form, args: Vec<Node>| Node { form, args, ..*node };
        let (name, is_distinct) = match &node.form {
            Form::Call { name, is_distinct } if !self.module.declarations.contains_key(name) => {
                (name.to_lowercase(), *is_distinct)
            }
            _ => Default::default(),
        };
        let is_scalar = matches!(&*name, "min" | "max") && node.args.len() > 1;
        if name != "prev" && (is_scalar || !AGGREGATES.contains(&&*name)) {
            let args = node.args.iter().map(|arg| self.rewritten(arg, defined)).collect::<Parsed<_>>()?;
            return Ok(make(node.form.clone(), args));
        }
        let (subject, position) = match &node.args[..] {
            [subject] if !is_distinct => (subject, None),
            [subject, position] if name == "prev" || name == "first" => (subject, Some(position)),
            _ => return Err(unsupported(node.at, format_args!("`{name}` with these arguments in `match_recognize`"))),
        };
        let variable = match self.variables_in(subject)[..] {
            [variable] if name == "prev" && defined == Some(variable) => variable,
            [] if name == "prev"
                && let Some(variable) = defined =>
            {
                variable
            }
            _ if name == "prev" => {
                return Err(error_at(
                    node.at,
                    "`prev` belongs in `define`, and reads the variable that is being defined",
                ));
            }
            [variable] if self.variables[variable].1 && defined != Some(variable) => variable,
            _ => {
                return Err(error_at(
                    node.at,
                    "an aggregate here reads one repeated variable, and not the one that is being defined",
                ));
            }
        };
        let alias = self.variables[variable].0.text.clone();
        let value = if matches!(subject.form, Form::Name(_)) && name == "count" {
            true.into()
        } else {
            self.module.over(self.stream, &alias, subject)?
        };
        let position =
            position.map(|position| self.module.match_scope(&[], 0, None).scope.count(position)).transpose()?;
        if position > Some(FURTHEST_PREV) {
            return Err(error_at(node.at, format_args!("this can be at most {FURTHEST_PREV} rows away")));
        }
        let field = if name == "prev" { self.previous(value, position.unwrap_or(1)) } else { self.add_field(value) };
        let field = make(Form::Member(field.at(node.at)?), vec![make(Form::Name(alias), Vec::new())]);
        let summary = |summary: Summary| make(Form::Method(summary.name().into()), vec![field.clone()]);
        let whole = |number: usize| make(Form::Literal((number as i64).into()), Vec::new());
        Ok(match &*name {
            "count" => {
                make(Form::Call { name: "coalesce".into(), is_distinct }, vec![summary(Summary::Count), whole(0)])
            }
            "sum" => summary(Summary::Sum),
            "avg" => make(Form::Arithmetic(Arithmetic::Divide), vec![summary(Summary::Sum), summary(Summary::Count)]),
            "min" => summary(Summary::Min),
            "max" => summary(Summary::Max),
            "last" => summary(Summary::Last),
            "first" => make(Form::Index, vec![field.clone(), whole(position.unwrap_or(0))]),
            _ => field.clone(),
        })
    }

    fn regex(&self, rows: &Rows) -> Parsed<Regex> {
        let all = |parts: &[Rows]| parts.iter().map(|part| self.regex(part)).collect::<Parsed<Vec<_>>>();
        Ok(match rows {
            Rows::Variable(name) => Regex::Row(1 + self.place_of(&name.text).unwrap_or(0)),
            Rows::Sequence(parts) => Regex::Sequence(all(parts)?),
            Rows::Either(parts) => Regex::Either(all(parts)?),
            Rows::Repeat { inner, bounds, is_greedy, .. } => {
                let count = |bound: &Option<Node>| {
                    bound.as_ref().map(|bound| self.module.match_scope(&[], 0, None).scope.count(bound)).transpose()
                };
                let (least, most) = (count(&bounds[0])?.unwrap_or(0), count(&bounds[1])?);
                if let Some(bound) = bounds[1].as_ref().filter(|_| most < Some(least.max(1))) {
                    return Err(error_at(bound.at, "the upper bound must be above zero, and no less than the lower"));
                }
                Regex::Repeat { inner: self.regex(inner)?.into(), least, most, is_greedy: *is_greedy }
            }
        })
    }

    fn build(mut self, clause: &Recognize, interval: Option<i64>) -> Parsed<Stream> {
        let (at, mut definitions) = (clause.at, vec![None; self.variables.len()]);
        for (name, condition) in &clause.definitions {
            let unknown = || Error::unknown("variable", &name.text, self.variables.iter().map(|(name, _)| &name.text));
            let place = self.place_of(&name.text).ok_or_else(unknown).at(name.at)?;
            let is_unmatched = |&read: &usize| read > place && !self.variables[read].1;
            if let Some(later) = self.variables_in(condition).into_iter().find(is_unmatched) {
                let later = &self.variables[later].0.text;
                return Err(error_at(name.at, format_args!("`{}` reads `{later}`, which matches after it", name.text)));
            } else if definitions[place].replace(self.rewritten(condition, Some(place))?).is_some() {
                return Err(error_at(name.at, format_args!("`{}` is defined twice", name.text)));
            }
        }
        let measures =
            clause.measures.iter().map(|measure| self.rewritten(&measure.node, None)).collect::<Parsed<Vec<_>>>()?;
        let (stream, partition) = self.module.plan.columns_for(self.stream, &self.partition).at(at)?;
        let schema = self.module.plan.schema(stream).clone();
        let tag = |name: &str, is_list: bool| Tag { name: name.into(), schema: schema.clone(), is_list, time: None };
        let tags: Vec<Tag> =
            self.variables.iter().map(|(name, is_list)| tag(&name.text, *is_list)).chain([tag("", false)]).collect();

        let mut watches = vec![Watch { tag: self.variables.len(), stream, condition: true.into() }];
        for (tag, definition) in definitions.iter().enumerate() {
            let mut scope = self.module.match_scope(&tags, tags.len(), Some((&tags[tag].name, &schema)));
            watches.push(Watch {
                tag,
                stream,
                condition: definition.as_ref().map_or(Ok(true.into()), |node| scope.condition(node))?,
            });
        }
        let mut scope = self.module.match_scope(&tags, tags.len(), None);
        let fields =
            clause.measures.iter().zip(&measures).map(|(item, node)| Ok((item.name.clone(), scope.lower(node)?)));
        let fields = fields.collect::<Parsed<_>>()?;
        let Recognize { skip, takes_all, ends_early, .. } = *clause;
        let rules = Recognition {
            regex: self.regex(&clause.rows)?,
            partition,
            skip,
            takes_all,
            interval,
            ends_early,
            window: self.window,
        };
        let plan = &mut self.module.plan;
        let matches = plan
            .pattern(Pattern { tags, watches, logic: Logic::Rows(rules) })
            .and_then(|matches| plan.project(matches, fields))
            .at(at)?;
        plan.schema(matches).check_names_differ().map(|()| matches).at(at)
    }
}
