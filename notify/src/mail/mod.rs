//! Email, and SMS and MMS through carriers' mail gateways.

mod enclosure;
mod letter;
mod smtp;

use enclosure::{Enclosures, named};
use letter::Letter;
use millrace_core::delivery::Feedback;
use millrace_core::registry::{Arguments, Connector};
use millrace_core::state::State;
use millrace_core::text::Template;
use millrace_core::{Expr, Result, Schema, Type, bail};
use smtp::{Server, Smtp};

use crate::address;
use crate::alert::{Alert, Extra, Words};
use crate::channel::{Channel, connector, parameters};
use crate::wording::{Medium, Wording, one_line};

const DEFAULT_SENDER: &str = "millrace@localhost";

macro_rules! mail_parameters {
    ($($own:tt)*) => {
        parameters![
            required "to": Template, $($own)* optional "from": Template, optional "from_name": Template,
            optional "host": Text, optional "port": Count, optional "tls": Choice(&["starttls", "implicit", "offered", "none"]),
            optional "user": Text, optional "password": Text, optional "password_file": Text,
        ]
    };
}

pub const EMAIL: Connector = connector::<Mail>(
    "email",
    mail_parameters![optional "to_name": Template, optional "html": Template, optional "image": Template, optional "attach": Template,],
);
pub const SMS: Connector = connector::<Mail>("sms", mail_parameters![required "gateway": Template,]);
pub const MMS: Connector = connector::<Mail>(
    "mms",
    mail_parameters![required "gateway": Template, optional "image": Template, optional "attach": Template,],
);

struct Mail {
    server: Option<Server>,
    /// A phone shows the subject as part of the text, so it gets none unless the model gives one.
    is_for_phone: bool,
    from_name: Option<Wording>,
    to_name: Option<Wording>,
    html: Option<Wording>,
    /// The name, column and type of each field that holds a picture.
    images: Vec<(String, usize, Type)>,
    enclosures: Enclosures,
}

fn only<'a>(arguments: &'a Arguments, name: &str) -> Result<Option<&'a Template>> {
    match arguments.templates(name) {
        [_, _, ..] => bail!("`{name}` is given twice"),
        templates => Ok(templates.first()),
    }
}

fn images(arguments: &Arguments, schema: &Schema) -> Result<Vec<(String, usize, Type)>> {
    let mut images = Vec::new();
    for template in arguments.templates("image") {
        let Some(list) = template.as_text() else { bail!("`image` names a field, with no braces") };
        for (name, field) in list.split(',').map(named) {
            let column = schema.index_of(field).map_err(|error| error.within("`image`"))?;
            match &schema[column].ty {
                ty @ (Type::Blob | Type::Text) => images.push((name.unwrap_or(field).into(), column, ty.clone())),
                ty => bail!("`image` takes a blob, or text in base64, but `{field}` is of type {ty}"),
            }
        }
    }
    Ok(images)
}

impl Channel for Mail {
    type Transport = Smtp;
    const SUFFIX: &str = "eml";

    fn addresses(arguments: &Arguments, schema: &Schema) -> Result<[Expr; 2]> {
        let to = match only(arguments, "gateway")? {
            Some(gateway) => address::phones_at(arguments.templates("to"), gateway, schema),
            None => address::mailboxes(arguments.templates("to"), schema),
        };
        let login = arguments.text("user").filter(|user| user.parse::<lettre::Address>().is_ok());
        let from = only(arguments, "from")?
            .map_or(Ok(login.unwrap_or(DEFAULT_SENDER).into()), |from| address::mailbox(from, schema));
        Ok([to.map_err(|error| error.within("`to`"))?, from.map_err(|error| error.within("`from`"))?])
    }

    fn new(arguments: &Arguments, Words { schema, .. }: &Words) -> Result<Self> {
        let wording = |name| {
            Wording::new(arguments.templates(name), schema).map_err(|error| error.within(format_args!("`{name}`")))
        };
        Ok(Self {
            server: Server::new(arguments)?,
            is_for_phone: !arguments.templates("gateway").is_empty(),
            from_name: wording("from_name")?,
            to_name: wording("to_name")?,
            html: wording("html")?,
            images: images(arguments, schema)?,
            enclosures: Enclosures::new(arguments)?,
        })
    }

    fn transport(&self, arguments: &Arguments) -> Result<Option<Smtp>> {
        self.server.clone().map(|server| Smtp::new(server, self.enclosures.fetching(arguments)?, arguments)).transpose()
    }

    fn compose(&self, alert: &Alert, feedback: &Feedback) -> Result<Vec<Vec<u8>>> {
        let (batch, row, words) = (alert.batch, alert.row(), alert.words);
        let name =
            |name: &Option<Wording>| name.as_ref().map(|name| one_line(&name.filled(batch, row, Medium::Plain), 100));
        let html = self.html.as_ref().filter(|_| !alert.is_digest()).map(|html| html.filled(batch, row, Medium::Html));
        let mut letter = Letter {
            id: alert.extra(Extra::Id).text().into(),
            written: Some(std::time::SystemTime::now()),
            from: alert.extra(Extra::From).text().into(),
            from_name: name(&self.from_name),
            to: alert.recipients(),
            to_name: name(&self.to_name),
            subject: (!self.is_for_phone || words.has_subject()).then(|| alert.subject(Medium::Plain)),
            text: (html.is_none() || words.has_body()).then(|| alert.text(Medium::Plain)),
            html,
            ..Letter::default()
        };
        alert.footnote().iter().for_each(|footnote| letter.add_to_html(footnote));
        for (name, column, ty) in &self.images {
            match enclosure::picture(name, &batch.columns[*column].value(row), ty) {
                Ok(picture) => letter.enclosed.extend(picture),
                Err(problem) => letter.leave_out(name, &problem, feedback),
            }
        }
        Ok(vec![letter.save()?])
    }

    fn rehearsed(&self, parcel: Vec<u8>, feedback: &Feedback) -> Result<Vec<u8>> {
        let mut letter = Letter::default();
        letter.restore(&parcel)?;
        self.enclosures.add_to(&mut letter, feedback);
        letter.formatted()
    }
}
