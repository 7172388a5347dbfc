//! `<window-pattern>`. Its logic is written out as a tree of choices, so that each step knows which variables are bound.

use std::collections::BTreeMap;

use millrace_core::expr::Arithmetic;
use millrace_core::ops::pattern::{Deadline, Form, Logic, Pattern, Tag, Term, Watch};
use millrace_core::ops::{Derive, Number, Union};
use millrace_core::{Error, Expr, Field, Result, Schema, Stream, Type};

use super::eel::{self, Eel};
use super::flow::Flow;
use super::logic::{Rest, Trigger};
use super::schema::schema_of;
use super::windows::WindowBuilder;
use super::xml::{Element, Text};
use crate::lexer::{Kind, Lexeme};
use crate::text::{At, Parsed, error_at, unsupported};

/// An `and` of six events has just under this many.
const MAX_STATES: usize = 2000;

/// An input, with its time as a last field.
struct Source {
    name: String,
    stream: Stream,
    /// Without the time.
    schema: Schema,
}

struct Occurrence<'a> {
    event: &'a Element,
    source: usize,
    /// The place of its first field among those of a match.
    offset: usize,
    /// Each variable that it binds if that is not yet bound, with the field.
    binds: Vec<(String, usize)>,
}

/// The occurrences that an instance has matched, oldest first.
type Path = [usize];

struct Builder<'a> {
    window: &'a WindowBuilder<'a>,
    element: &'a Element,
    sources: &'a [Source],
    occurrences: Vec<Occurrence<'a>>,
    /// One for each occurrence, and then one with no name for each source.
    tags: Vec<Tag>,
    watches: Vec<Watch>,
    states: usize,
}

impl WindowBuilder<'_> {
    fn source_named(&self, name: Option<&Text>, at: usize) -> Parsed<usize> {
        let names = || self.inlets.iter().map(|inlet| &inlet.name);
        match name {
            None if self.inlets.len() == 1 => Ok(0),
            None => Err(error_at(at, "this needs the attribute `source`, since the window has several inputs")),
            Some(name) => names()
                .position(|known| *known == name.value)
                .ok_or_else(|| Error::unknown("input", &name.value, names()))
                .at(name.at),
        }
    }

    /// Also tells whether the pattern follows fields.
    fn timed_sources(&mut self, pattern: &Element, inputs: &[Stream]) -> Parsed<(Vec<Source>, bool)> {
        let mut times = vec![None; inputs.len()];
        for element in pattern.items("timefields", "timefield")? {
            let (source, name) =
                (self.source_named(element.attribute("source"), element.at)?, element.required("field")?);
            match self.plan.field(inputs[source], &name.value).at(name.at)? {
                time if time.ty.is_time() => times[source] = Some(time.to(&Type::Timestamp).at(name.at)?),
                _ => return Err(error_at(name.at, "a pattern follows a field of type date or stamp")),
            }
            if inputs.len() > 1 {
                self.plan.merge_by(inputs[source], &name.value);
            }
        }
        let follows_fields = times.iter().any(Option::is_some);
        let mut sources = Vec::new();
        for ((inlet, &input), time) in self.inlets.iter().zip(inputs).zip(times) {
            let time = time.unwrap_or_else(|| {
                if follows_fields { Expr::literal(Type::Null, Default::default()) } else { Expr::now() }
            });
            let fields = self.plan.fields(input).into_iter().chain([("#time".into(), time)]).collect();
            let (schema, stream) = (self.plan.schema(input).clone(), self.plan.project(input, fields).at(pattern.at)?);
            sources.push(Source { name: inlet.name.clone(), stream, schema });
        }
        Ok((sources, follows_fields))
    }

    pub(super) fn pattern(&mut self) -> Parsed<Flow> {
        let (element, at, (schema, key)) = (self.element, self.element.at, schema_of(self.element)?);
        let (patterns, mut inputs, mut matches) = (element.items("patterns", "pattern")?, Vec::new(), Vec::new());
        if key.len() != 1 || schema[key[0]].ty != Type::Long {
            return Err(error_at(at, "a pattern window needs one key field, of type int64"));
        } else if patterns.is_empty() || self.inlets.is_empty() {
            return Err(error_at(at, "a pattern window needs a <pattern>, and an edge into it"));
        }
        for (rank, inlet) in (0..).zip(&self.inlets) {
            // Each row of a step is an event of its own.
            let inserts = super::only_inserts(self.plan, inlet.flow.stream);
            inputs.push(inserts.and_then(|inserts| self.plan.add(Derive { rank }, &[inserts])).at(at)?);
        }
        let filled: Vec<&Field> =
            schema.iter().enumerate().filter(|(column, _)| *column != key[0]).map(|(_, field)| field).collect();
        for element in patterns {
            if let Some(script) =
                element.children.iter().find(|child| ["lua-events", "python-events", "code"].contains(&&*child.tag))
            {
                return Err(unsupported(script.at, "Lua or Python code in a pattern"));
            }
            element.allow_children(&["events", "logic", "output", "timefields"])?;
            element.check_attributes(&["name", "index"])?;
            let (sources, follows_fields) = self.timed_sources(element, &inputs)?;
            let builder = Builder {
                window: self,
                element,
                sources: &sources,
                occurrences: Vec::new(),
                tags: Vec::new(),
                watches: Vec::new(),
                states: 0,
            };
            let (pattern, fields) = builder.build(follows_fields, &filled)?;
            matches
                .push(self.plan.pattern(pattern).and_then(|stream| self.plan.project(stream, fields)).at(element.at)?);
        }
        let mut number = || {
            let all = if let [only] = matches[..] { only } else { self.plan.add(Union, &matches)? };
            let numbered = self.plan.add(Number { name: schema[key[0]].name.clone(), ..Number::default() }, &[all])?;
            self.plan.select(numbered, (0..key[0]).chain([filled.len()]).chain(key[0]..filled.len()))
        };
        Ok(Flow::new(number().at(at)?, key, true))
    }
}

impl<'a> Builder<'a> {
    fn eel(&self, schema: &Schema) -> Parsed<Eel<'a>> {
        Eel::new(self.window.element, schema, self.window.environment)
    }

    /// Each `variable == field` in an event's condition, either way round.
    fn bindings(&self, event: &Element, schema: &Schema) -> Parsed<Vec<(String, usize)>> {
        let eel = self.eel(schema)?;
        let mut cursor = eel.cursor_for(&event.text)?;
        let field = |word: &Lexeme| (word.kind == Kind::Word).then(|| eel.field_named(&word.text))?;
        let is_variable =
            |word: &Lexeme| word.kind == Kind::Word && field(word).is_none() && !eel.is_known_word(&word.text);
        let (mut found, mut can_start) = (Vec::new(), true);
        while !cursor.is_done() {
            let is_whole = can_start && (cursor.sees_at(1, "==") || cursor.sees_at(1, "="));
            let is_whole = is_whole
                && (matches!(cursor.peek_at(3).kind, Kind::Word | Kind::End)
                    || cursor.sees_at(3, ")")
                    || cursor.sees_at(3, "&&"));
            for (variable, other) in [(cursor.peek(), cursor.peek_at(2)), (cursor.peek_at(2), cursor.peek())] {
                found.extend(
                    field(other)
                        .filter(|_| is_whole && is_variable(variable))
                        .map(|field| (variable.text.to_lowercase(), field)),
                );
            }
            can_start = ["(", "and", "&&", "return"].iter().any(|word| cursor.sees(word));
            cursor.advance();
        }
        Ok(found)
    }

    /// A field of an occurrence in a match. The time comes after the source's own.
    fn field(&self, occurrence: usize, column: usize) -> Expr {
        Expr::column_of_type(
            self.tags[occurrence].schema[column].ty.clone(),
            self.occurrences[occurrence].offset + column,
        )
    }

    /// A field of the event under test.
    fn own_field(&self, schema: &Schema, column: usize) -> Expr {
        let width =
            self.occurrences.iter().zip(&self.tags).next_back().map_or(0, |(last, tag)| last.offset + tag.schema.len());
        Expr::column_of_type(schema[column].ty.clone(), width + column)
    }

    /// `fields` has what each field of `schema` stands for.
    fn lower(
        &self,
        text: &Text,
        ty: &Type,
        (schema, mut fields): (&Schema, Vec<Expr>),
        variables: BTreeMap<String, Expr>,
    ) -> Parsed<Expr> {
        let mut eel =
            self.eel(&schema.with(variables.iter().map(|(name, value)| Field::new(name, value.ty.clone()))))?;
        let mut expr = eel.lower(text, ty)?;
        if !eel.finish(&mut [&mut expr]).at(text.at)?.is_empty() {
            return Err(unsupported(text.at, "a variable that changes, in a pattern"));
        }
        fields.extend(variables.into_values());
        expr.replaced(&mut |part| Some(fields[part.as_column()?].clone())).at(text.at)
    }

    /// Waits for an event of the source, in the partition of the instance, that meets the occurrence's condition if one is given.
    fn watch(&mut self, source: usize, occurrence: Option<usize>, path: &Path) -> Parsed<Term> {
        self.watch_for(source, occurrence, path).map(|watch| self.term_for(watch))
    }

    /// An event opens one instance, by the first of the first steps that it fits. `taken` has the earlier ones.
    fn opening(&mut self, occurrence: usize, taken: &mut Vec<Watch>) -> Parsed<Term> {
        let own = self.watch_for(self.occurrences[occurrence].source, Some(occurrence), &[])?;
        let rivals = taken.iter().filter(|earlier| earlier.stream == own.stream);
        let unfit = rivals.map(|earlier| earlier.condition.clone().is_true()?.inverted());
        let conditions = [Ok(own.condition.clone())].into_iter().chain(unfit).collect::<Result<Vec<_>>>();
        let condition = conditions.and_then(Expr::and).at(self.element.at)?;
        taken.push(own.clone());
        Ok(self.term_for(Watch { condition, ..own }))
    }

    fn term_for(&mut self, watch: Watch) -> Term {
        let known = self.watches.iter().position(|known| *known == watch);
        self.watches.extend(known.is_none().then_some(watch));
        Form::Event(known.unwrap_or(self.watches.len() - 1)).of([])
    }

    fn watch_for(&self, source: usize, occurrence: Option<usize>, path: &Path) -> Parsed<Watch> {
        let (Source { stream, schema, name }, mut conditions) = (&self.sources[source], Vec::new());
        let tag = occurrence.unwrap_or(self.occurrences.len() + source);
        if self.tags[tag].schema[schema.len()].ty == Type::Null {
            return Err(error_at(
                self.element.at,
                format_args!("`{name}` needs a <timefield>, as the pattern's other inputs have"),
            ));
        }
        if let Some(index) = self.element.attribute("index") {
            for name in index.names() {
                let own = self.own_field(schema, schema.index_of(name).at(index.at)?);
                let of_first = |&first: &usize| Ok(self.field(first, self.tags[first].schema.index_of(name)?));
                let is_same = |first: Result<Expr>| own.compare(millrace_core::expr::Comparison::Equal, first?);
                conditions.extend(path.first().map(of_first).map(is_same).transpose().at(index.at)?);
            }
        }
        if let Some(Occurrence { event, binds, .. }) = occurrence.map(|occurrence| &self.occurrences[occurrence]) {
            let earlier = path.iter().flat_map(|&earlier| {
                self.occurrences[earlier].binds.iter().map(move |(name, column)| (name, earlier, *column))
            });
            let earlier = earlier.map(|(name, earlier, column)| (name.clone(), self.field(earlier, column)));
            // The first binding of a name is the last to be put in.
            let variables: Vec<_> = earlier
                .chain(binds.iter().map(|(name, column)| (name.clone(), self.own_field(schema, *column))))
                .collect();
            let fields = (0..schema.len()).map(|column| self.own_field(schema, column)).collect();
            conditions.push(self.lower(
                &event.text,
                &Type::Bool,
                (schema, fields),
                variables.into_iter().rev().collect(),
            )?);
        }
        Ok(Watch { tag, stream: *stream, condition: Expr::and(conditions).at(self.element.at)? })
    }

    fn used_sources(&self) -> Vec<usize> {
        (0..self.sources.len()).filter(|&source| self.occurrences.iter().any(|own| own.source == source)).collect()
    }

    /// The steps that are left after an instance has matched `path`.
    fn steps(&mut self, mut rest: Rest, path: &Path) -> Parsed<Vec<Term>> {
        let at = self.element.required_child("logic")?.text.at;
        self.states += 1;
        if self.states > MAX_STATES {
            return Err(error_at(
                at,
                format_args!("this logic has over {MAX_STATES} states; an `and` can have up to six events"),
            ));
        }
        path.last().into_iter().for_each(|&last| rest.reached_after(last));
        let moves = rest.moves().ok_or_else(|| unsupported(at, "`is` or `not` within `and` or `or`"))?;
        let (mut choices, mut bounds) = (Vec::new(), Vec::new());
        for (trigger, rest) in moves {
            let (mut path, mut triggers) = (path.to_vec(), Vec::new());
            match trigger {
                Trigger::Event(occurrence) => {
                    triggers.push(self.watch(self.occurrences[occurrence].source, Some(occurrence), &path)?);
                    path.push(occurrence);
                }
                Trigger::Other => {
                    triggers = self
                        .used_sources()
                        .into_iter()
                        .map(|source| self.watch(source, None, &path))
                        .collect::<Parsed<_>>()?
                }
                Trigger::Deadline { period, since } => {
                    // An event right on the bound is in time.
                    let time = self.field(since, self.tags[since].schema.len() - 1).to(&Type::Long);
                    let due = time
                        .and_then(|time| time.arithmetic(Arithmetic::Add, (period + 1).into())?.to(&Type::Timestamp));
                    let deadline = Deadline::At(due.at(at)?);
                    if rest.is_none() && choices.len() == 1 {
                        bounds.push(deadline);
                        continue;
                    }
                    // Every event moves the time on, and not only those that a step could take.
                    for source in self.used_sources().into_iter().filter(|_| rest.is_some()) {
                        self.watch(source, None, &[])?;
                    }
                    triggers.push(Form::Timer(deadline).of([]));
                }
            }
            let then = rest.map(|rest| self.steps(rest, &path)).transpose()?;
            choices.extend(triggers.into_iter().map(|trigger| (trigger, then.clone())));
        }
        match &mut choices[..] {
            [] => Ok(Vec::new()),
            all if all.iter().all(|(_, then)| then.is_none()) => {
                Err(error_at(at, "a `notoccur` that nothing follows needs a time bound"))
            }
            [(step, Some(then))] => {
                let bounded = bounds.into_iter().fold(step.clone(), |step, deadline| Form::Within(deadline).of([step]));
                Ok([bounded].into_iter().chain(std::mem::take(then)).collect())
            }
            _ => {
                let pair = |(trigger, then): (Term, Option<Vec<Term>>)| {
                    [trigger, then.map_or(Form::Any.of([]), |then| Form::Sequence.of(then))]
                };
                Ok(vec![Form::Choice.of(choices.into_iter().flat_map(pair))])
            }
        }
    }

    /// Of the occurrences that `values` gives one for, the first that has matched.
    fn first_matched(values: impl Iterator<Item = Expr>) -> Result<Expr> {
        let mut values: Vec<Expr> = values.collect();
        if values.len() == 1 { Ok(values.remove(0)) } else { Expr::coalesce(values) }
    }

    fn output(&self, element: &Element, ty: &Type) -> Parsed<Expr> {
        let name_of =
            |occurrence: usize| self.occurrences[occurrence].event.attribute("name").map_or("", |name| &name.value);
        let mut chosen: Vec<usize> = (0..self.occurrences.len()).rev().collect();
        let node =
            if element.tag == "field-selection" { Some(element.required("node")?) } else { element.attribute("node") };
        chosen.retain(|&occurrence| node.is_some_and(|node| node.value == name_of(occurrence)));
        let schema = match (node, chosen.first()) {
            (Some(node), None) => {
                return Err(Error::unknown("event", &node.value, (0..self.occurrences.len()).map(name_of))).at(node.at);
            }
            (_, first) => {
                first.map_or(Schema::default(), |&first| self.sources[self.occurrences[first].source].schema.clone())
            }
        };
        let field =
            |column: usize| Self::first_matched(chosen.iter().map(|&occurrence| self.field(occurrence, column)));
        if element.tag == "field-selection" {
            let name = element.required("name")?;
            return schema
                .index_of(&name.value)
                .and_then(field)
                .and_then(|value| eel::converted(value, ty))
                .at(name.at);
        }
        if element.text.value.is_empty() {
            return Expr::null().to(ty).at(element.at);
        }
        let mut variables = BTreeMap::<String, Vec<Expr>>::new();
        for (occurrence, Occurrence { binds, .. }) in self.occurrences.iter().enumerate() {
            binds.iter().for_each(|(name, column)| {
                variables.entry(name.clone()).or_default().push(self.field(occurrence, *column))
            });
        }
        let variables = variables
            .into_iter()
            .filter_map(|(name, values)| Some((name, Self::first_matched(values.into_iter()).ok()?)));
        let fields = (0..schema.len()).map(field).collect::<Result<_>>().at(element.at)?;
        self.lower(&element.text, ty, (&schema, fields), variables.collect())
    }

    /// Also gives the value of each of the `filled` fields.
    fn build(mut self, follows_fields: bool, filled: &[&Field]) -> Parsed<(Pattern, Vec<(String, Expr)>)> {
        let (element, logic) = (self.element, &self.element.required_child("logic")?.text);
        let (events, mut names, mut cursor) =
            (element.items("events", "event")?, Vec::new(), self.eel(&Schema::default())?.cursor_for(logic)?);
        let whole = Rest::parse(&mut cursor, &mut names)?;
        if !cursor.is_done() {
            return Err(cursor.expected("the end"));
        }
        let known =
            events.iter().map(|event| event.required("name").map(|name| &name.value)).collect::<Parsed<Vec<_>>>()?;
        let tag = |name: String, source: &Source| {
            let schema = self.window.plan.schema(source.stream).clone();
            Tag { name, time: follows_fields.then(|| schema.len() - 1), schema, is_list: false }
        };
        for (place, name) in names.iter().enumerate() {
            let event = known
                .iter()
                .position(|known| **known == name.text)
                .ok_or_else(|| Error::unknown("event", &name.text, &known));
            let event = &events[event.at(name.at)?];
            let source = self.window.source_named(event.attribute("source"), event.at)?;
            let (offset, binds) = (
                self.tags.iter().map(|tag| tag.schema.len()).sum(),
                self.bindings(event, &self.sources[source].schema)?,
            );
            self.occurrences.push(Occurrence { event, source, offset, binds });
            let is_again = names[..place].iter().any(|earlier| earlier.text == name.text);
            self.tags.push(tag(
                if is_again { format!("{}#{}", name.text, place + 1) } else { name.text.clone() },
                &self.sources[source],
            ));
        }
        self.tags.extend(self.sources.iter().map(|source| tag(String::new(), source)));

        let (mut openings, mut taken) = (Vec::new(), Vec::new());
        for opening in whole.moves().ok_or_else(|| unsupported(logic.at, "`is` or `not` within `and` or `or`"))? {
            match opening {
                (Trigger::Event(first), Some(rest)) => {
                    let every = Form::Every.of([self.opening(first, &mut taken)?]);
                    openings.push(Form::Sequence.of([every].into_iter().chain(self.steps(rest, &[first])?)));
                }
                (Trigger::Other, None) => {}
                _ => return Err(unsupported(logic.at, "a pattern that starts with `not` or `notoccur`")),
            }
        }
        let outputs = element.required_child("output")?;
        outputs.allow_children(&["field-selection", "field-expr"])?;
        let outputs: Vec<&Element> = outputs.children.iter().collect();
        if outputs.len() != filled.len() {
            return Err(error_at(
                element.at,
                format_args!(
                    "the window has {} fields that are not keys, but <output> fills {}",
                    filled.len(),
                    outputs.len()
                ),
            ));
        }
        let fields =
            filled.iter().zip(outputs).map(|(field, output)| Ok((field.name.clone(), self.output(output, &field.ty)?)));
        let (fields, logic) =
            (fields.collect::<Parsed<_>>()?, Logic::Terms { root: Form::Any.of(openings), is_by_opening: true });
        Ok((Pattern { tags: self.tags, watches: self.watches, logic }, fields))
    }
}
