//! `<window-notification>`: each delivery channel is a sink of the registry.

use millrace_core::ops::Keep;
use millrace_core::plan::{Changes, Connection};
use millrace_core::registry::Arguments;
use millrace_core::text::{Piece, Template};
use millrace_core::{Expr, Result, Schema};

use super::flow::Flow;
use super::functions::{Scope, split_name, values};
use super::schema::fields_of;
use super::windows::WindowBuilder;
use super::xml::{Element, Text};
use crate::text::{At, Parsed, error_at};

const SMTP_ATTRIBUTES: [&str; 8] = ["host", "port", "user", "password", "password-file", "tls", "ca-file", "timeout"];
const CHANNEL_ATTRIBUTES: [&str; 5] = ["name", "test", "throttle-interval", "digest", "max-per-hour"];
/// The children of each kind of `-info`, and the parameters that they give.
const EMAIL_INFO: [(&str, &str); 5] =
    [("sender", "from"), ("recipients", "to"), ("from", "from_name"), ("to", "to_name"), ("subject", "subject")];
const PHONE_INFO: [(&str, &str); 5] =
    [("sender", "from"), ("phone", "to"), ("from", "from_name"), ("gateway", "gateway"), ("subject", "subject")];
/// What the channel adds to each row.
const CHANNEL_FIELDS: [&str; 4] = ["_id", "_held", "_time", "_number"];

/// A `$` that no name follows is itself, so `$$price` is a dollar sign and a field.
fn template(mut text: &str) -> Template {
    let mut template = Template::default();
    while let Some((before, after)) = text.split_once('$') {
        let (name, rest) = split_name(after);
        template.push_text(before);
        if name.is_empty() {
            template.push_text("$")
        } else {
            template.0.push(Piece::Field(name.into(), None))
        }
        text = rest;
    }
    template.push_text(text);
    template
}

/// The arguments of one channel, and the fields that they read.
struct Wiring<'a> {
    arguments: Arguments,
    fields: Vec<(String, Expr)>,
    scope: &'a Scope<'a>,
}

impl Wiring<'_> {
    fn read(&mut self, name: &str) -> Result<()> {
        if !CHANNEL_FIELDS.contains(&name) && self.fields.iter().all(|(known, _)| known != name) {
            self.fields.push((name.into(), values::one(self.scope.field(name)?)?));
        }
        Ok(())
    }

    fn give(&mut self, parameter: &str, text: &Text) -> Parsed<()> {
        let template = template(&text.value);
        for piece in &template.0 {
            if let Piece::Field(name, _) = piece {
                self.read(name).at(text.at)?;
            }
        }
        self.arguments.give_template(parameter, template).at(text.at)
    }

    /// A lone `$field` holds the picture. Anything else is a file or a URL, which no event may choose.
    fn give_image(&mut self, element: &Element) -> Parsed<()> {
        let name = element.attribute("name").map_or(String::new(), |name| {
            name.value.replace(|c: char| !c.is_alphanumeric() && !"-.".contains(c), "_") + "="
        });
        let (parameter, rest) = match &template(&element.text.value).0[..] {
            [Piece::Field(field, _)] => self.read(field).map(|()| ("image", field.clone())).at(element.text.at)?,
            [Piece::Text(place)] => ("attach", place.clone()),
            _ => {
                return Err(error_at(
                    element.text.at,
                    "expected a file, a URL, or one $field that holds the picture; an event cannot choose a file or URL",
                ));
            }
        };
        self.arguments.give_template(parameter, Template(vec![Piece::Text(name + &rest)])).at(element.at)
    }
}

impl WindowBuilder<'_> {
    fn check_filled(&self, text: &Text) -> Parsed<()> {
        text.unfilled.iter().try_for_each(|written| self.filler.check_fillable(written)).at(text.at)
    }

    fn settings(&self, channel: &Element, arguments: &mut Arguments) -> Parsed<()> {
        channel.check_attributes(&CHANNEL_ATTRIBUTES)?;
        for (name, text) in channel.attributes.iter().filter(|(name, _)| CHANNEL_ATTRIBUTES[1..].contains(&&**name)) {
            arguments.set(name.trim_end_matches("-interval"), &text.value).at(text.at)?;
        }
        let mut fixed = Vec::new();
        if arguments.whole("throttle").is_some() {
            fixed.extend([("by", "_to"), ("held", "count")]);
        }
        let smtp = self.element.child("smtp")?.filter(|_| !arguments.is_true("test"));
        if let Some(smtp) = smtp {
            smtp.check_attributes(&SMTP_ATTRIBUTES)?;
            for (name, text) in smtp.attributes.iter().filter(|(name, _)| SMTP_ATTRIBUTES.contains(&&**name)) {
                self.check_filled(text)?;
                arguments.set(name, &text.value).at(text.at)?;
            }
            // ESP's models are written for a relay on port 25.
            fixed.extend(arguments.text("tls").is_none().then_some(("tls", "offered")));
        }
        fixed.into_iter().try_for_each(|(name, value)| arguments.set(name, value)).at(channel.at)
    }

    fn channel(&mut self, channel: &Element, mut scope: Scope) -> Parsed<()> {
        let (kind, registry) = (&*channel.tag, self.environment.registry);
        let (info, contents, connector) =
            (format!("{kind}-info"), format!("{kind}-contents"), registry.connector(kind).at(channel.at)?);
        channel.allow_children(&["deliver", &info, &contents])?;
        let delivers = scope.condition(self.plan, channel.child("deliver")?)?;
        let rows = self.plan.filter(scope.flow.stream, delivers).at(channel.at)?;
        let mut wiring = Wiring {
            arguments: Arguments::new(connector.sink_parameters, self.folder),
            fields: Vec::new(),
            scope: &scope,
        };
        self.settings(channel, &mut wiring.arguments)?;

        let (info, parameters) =
            (channel.required_child(&info)?, if kind == "email" { EMAIL_INFO } else { PHONE_INFO });
        info.allow_children(&parameters.map(|(tag, _)| tag))?;
        for (tag, parameter) in parameters {
            let is_required = matches!(parameter, "to" | "gateway");
            if let Some(child) = if is_required { Some(info.required_child(tag)?) } else { info.child(tag)? } {
                self.check_filled(&child.text)?;
                wiring.give(parameter, &child.text)?;
            }
        }
        if let Some(contents) = channel.child(&contents)? {
            let allowed = ["text-content", "image-content", "html-content"];
            contents.allow_children(
                &allowed[..["sms", "mms", "email"].iter().position(|known| *known == kind).unwrap_or(0) + 1],
            )?;
            for content in &contents.children {
                match &*content.tag {
                    "image-content" => self.check_filled(&content.text).and_then(|()| wiring.give_image(content)),
                    tag => wiring.give(if tag == "html-content" { "html" } else { "body" }, &content.text),
                }?;
            }
        }
        // All of them, for a message with no text of its own and for the message's id.
        scope.inputs.iter().try_for_each(|(name, _)| wiring.read(name)).at(channel.at)?;
        let Wiring { arguments, fields, .. } = wiring;
        arguments.check_complete().at(info.at)?;
        let name = self.element.required("name")?.value.clone();
        let connection = Connection { name, connector: connector.name, arguments, after: Vec::new() };
        self.plan.project(rows, fields).and_then(|rows| self.plan.add_output(rows, connection, registry)).at(channel.at)
    }

    /// Inserts and updates notify, and are the window's own rows.
    pub fn notification(&mut self) -> Parsed<Flow> {
        let (element, at) = (self.element, self.element.at);
        let has_schema = element.child("schema")?.or(element.child("schema-string")?).is_some();
        let own: Schema = if has_schema {
            fields_of(element)?.0.into_iter().map(|(field, _)| field).collect()
        } else {
            Schema::default()
        };
        for inlet in &mut self.inlets {
            if inlet.flow.changes(self.plan) != Changes::InsertOnly {
                inlet.flow = Flow::new(
                    self.plan.add(Keep::arrivals(), &[inlet.flow.stream]).at(at)?,
                    inlet.flow.key.clone(),
                    false,
                );
            }
        }
        let mut scope = Scope::new(self.plan, element, &self.inlets, own, self.environment)?;
        let arrivals = scope.flow.clone();
        scope.declare(element)?;
        if scope.counts_events(element) {
            scope.count_events(self.plan, 1_i64.into()).at(at)?;
        }
        scope.run(self.plan, element)?;
        let channels = element.required_child("delivery-channels")?;
        channels.allow_children(&["email", "sms", "mms"])?;
        channels.children.iter().try_for_each(|channel| self.channel(channel, scope.clone()))?;
        Ok(arrivals)
    }
}
