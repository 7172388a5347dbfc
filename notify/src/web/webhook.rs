//! JSON for any service, and in the shapes of Slack and Teams.

use millrace_core::delivery::Feedback;
use millrace_core::registry::{Arguments, Connector};
use millrace_core::text::Piece;
use millrace_core::{Batch, Error, Expr, Result, Schema, Type, bail, text};
use serde_json::json;
use serde_json::value::RawValue;
use ureq::http::HeaderName;

use super::{Endpoint, Poster};
use crate::access;
use crate::alert::{Alert, Extra, Words};
use crate::channel::{Channel, connector, parameters};
use crate::wording::{Medium, Wording};

pub const CONNECTOR: Connector = connector::<Webhook>(
    "webhook",
    parameters![
        optional "url": Text, optional "url_file": Text, optional "format": Choice(&["json", "slack", "teams"]),
        optional "json": Template, optional "header": Template, optional "token": Text, optional "token_file": Text,
    ],
);

/// A header whose name has one of these is taken to hold a secret.
const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];

enum Shape {
    Fields,
    Slack,
    Teams,
    Own(Wording),
}

struct Webhook {
    shape: Shape,
    headers: Vec<(HeaderName, String)>,
    has_login: bool,
}

fn checked_json(text: String) -> Result<String> {
    serde_json::from_str::<&RawValue>(&text)
        .map_err(|error| Error::new(format_args!("`json` does not give JSON: {error}")))?;
    Ok(text)
}

/// An object of the row's fields.
fn event(alert: &Alert, row: usize) -> Result<Box<RawValue>> {
    let mut out = b"{".to_vec();
    for (field, column) in alert.words.fields().iter().zip(&alert.batch.columns) {
        out.extend((out.len() > 1).then_some(b','));
        text::json::write_string(&field.name, &mut out);
        out.push(b':');
        text::json::write(&column.value(row), &field.ty, &mut out);
    }
    out.push(b'}');
    serde_json::from_slice(&out).map_err(Error::new)
}

fn with_fields(alert: &Alert) -> Result<String> {
    let mut all = json!({
        "id": alert.extra(Extra::Id).text(),
        "stream": alert.words.name,
        "time": text::to_string(&alert.extra(Extra::Time), &Type::Timestamp),
        "subject": alert.subject(Medium::Plain),
        "text": alert.text(Medium::Plain),
        "held": alert.extra(Extra::Held).word(),
        "event": event(alert, alert.row())?,
    });
    if alert.is_digest() {
        all["digest"] = json!(alert.rows.clone().map(|row| event(alert, row)).collect::<Result<Vec<_>>>()?);
    }
    Ok(all.to_string())
}

/// A `TextRun`, unlike a `TextBlock`, is not read as Markdown.
fn adaptive_card(alert: &Alert) -> serde_json::Value {
    let block = |text: &str, weight: &str| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, "weight": weight}]});
    let mut blocks = vec![block(&alert.subject(Medium::Plain), "Bolder")];
    blocks.extend(alert.text(Medium::Plain).lines().filter(|line| !line.is_empty()).map(|line| block(line, "Default")));
    let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": blocks});
    json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
}

impl Channel for Webhook {
    type Transport = Poster;
    const SUFFIX: &str = "json";

    fn addresses(_: &Arguments, _: &Schema) -> Result<[Expr; 2]> {
        Ok([Expr::literal(Type::array_of(Type::Text), Vec::new().into()), "".into()])
    }

    fn new(arguments: &Arguments, words: &Words) -> Result<Self> {
        let own = Wording::new(arguments.templates("json"), &words.schema).map_err(|error| error.within("`json`"))?;
        let shape = match (own, arguments.text("format")) {
            (Some(own), None | Some("json")) if !words.has_subject() && !words.has_body() => {
                checked_json(own.filled(&Batch::empty(words.schema.len()), 0, Medium::Json))?;
                Shape::Own(own)
            }
            (Some(_), _) => bail!("`json` is the whole message, and takes no `format`, `subject` or `body`"),
            (None, Some("slack")) => Shape::Slack,
            (None, Some("teams")) => Shape::Teams,
            (None, _) => Shape::Fields,
        };
        let mut headers: Vec<(HeaderName, String)> = Vec::new();
        for template in arguments.templates("header") {
            let header = template.0.iter().map(|piece| match piece {
                Piece::Text(text) => Ok(text.clone()),
                Piece::Field(name, _) if words.schema.position(name).is_some() => {
                    bail!("a `header` cannot take its value from an event")
                }
                Piece::Field(name, format) => {
                    Ok(format!("{{{name}{}}}", format.iter().flat_map(|format| [":", format]).collect::<String>()))
                }
            });
            let header = header.collect::<Result<String>>()?;
            let parsed =
                header.split_once(':').and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().into())));
            headers.push(parsed.ok_or_else(|| Error::new("a `header` must be like 'X-Site: north'"))?);
        }
        let is_secret = |(name, _): &(HeaderName, String)| SECRET_WORDS.iter().any(|word| name.as_str().contains(word));
        let has_login = access::is_given(arguments, "token")? || headers.iter().any(is_secret);
        access::is_given(arguments, "url")?;
        arguments.text("url").map(|url| Endpoint::new(url, has_login)).transpose()?;
        Ok(Self { shape, headers, has_login })
    }

    fn transport(&self, arguments: &Arguments) -> Result<Option<Poster>> {
        let Some(url) = access::secret(arguments, "url")? else { return Ok(None) };
        let mut poster = Poster::new(Endpoint::new(&url, self.has_login)?, "application/json", arguments)?;
        let bearer = access::secret(arguments, "token")?
            .map(|token| (ureq::http::header::AUTHORIZATION, format!("Bearer {token}")));
        self.headers.iter().chain(&bearer).try_for_each(|(name, value)| poster.set_header(name.clone(), value))?;
        Ok(Some(poster))
    }

    fn compose(&self, alert: &Alert, _: &Feedback) -> Result<Vec<Vec<u8>>> {
        let body = match &self.shape {
            Shape::Fields => with_fields(alert)?,
            Shape::Slack => {
                let text = format!("{}\n{}", alert.subject(Medium::Slack), alert.text(Medium::Slack));
                json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false}).to_string()
            }
            Shape::Teams => adaptive_card(alert).to_string(),
            Shape::Own(own) => checked_json(own.filled(alert.batch, alert.row(), Medium::Json))?,
        };
        Ok(vec![super::parcel(alert.extra(Extra::Id).text(), body.as_bytes())])
    }

    fn rehearsed(&self, parcel: Vec<u8>, _: &Feedback) -> Result<Vec<u8>> {
        Ok([super::id_and_body(&parcel).1, b"\n"].concat())
    }
}
