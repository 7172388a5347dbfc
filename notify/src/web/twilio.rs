//! SMS and MMS through Twilio's Messages API, or one that is like it.

use millrace_core::delivery::Feedback;
use millrace_core::registry::{Arguments, Connector};
use millrace_core::{Error, Expr, Result, Schema, bail};

use super::{Endpoint, Poster};
use crate::alert::{Alert, Extra, Words};
use crate::channel::{Channel, connector, parameters};
use crate::wording::{Medium, shortened};
use crate::{access, address};

pub const CONNECTOR: Connector = connector::<Twilio>(
    "twilio",
    parameters![
        required "to": Template, required "from": Text, optional "account": Text, optional "user": Text,
        optional "token": Text, optional "token_file": Text, optional "url": Text, optional "media_url": Template,
    ],
);

const DEFAULT_URL: &str = "https://api.twilio.com";
/// The API refuses a longer body.
const MOST_CHARACTERS: usize = 1600;
const SUBJECT_AND_FOOTNOTE: usize = 300;

struct Twilio {
    /// `None` if no account is set.
    endpoint: Option<Endpoint>,
    media_urls: Vec<String>,
}

impl Channel for Twilio {
    type Transport = Poster;
    const SUFFIX: &str = "json";

    fn addresses(arguments: &Arguments, schema: &Schema) -> Result<[Expr; 2]> {
        let to = address::phones(arguments.templates("to"), schema).map_err(|error| error.within("`to`"))?;
        Ok([to, arguments.text("from").unwrap_or_default().into()])
    }

    fn new(arguments: &Arguments, _: &Words) -> Result<Self> {
        let mut media_urls = Vec::new();
        for template in arguments.templates("media_url") {
            let Some(url) = template.as_text() else { bail!("an event cannot choose a `media_url`") };
            media_urls.push(Endpoint::new(url, false).map(|_| url.trim().into())?);
        }
        let endpoint = match arguments.text("account") {
            None => None,
            Some(_) if !access::is_given(arguments, "token")? => bail!("an `account` needs a `token` or `token_file`"),
            Some(account) if !account.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
                bail!("`account` must be letters and digits")
            }
            Some(account) => {
                let base = arguments.text("url").unwrap_or(DEFAULT_URL).trim_end_matches('/');
                let whole = if base.ends_with("/Messages.json") {
                    base.into()
                } else {
                    format!("{base}/2010-04-01/Accounts/{account}/Messages.json")
                };
                Some(Endpoint::new(&whole, true)?)
            }
        };
        Ok(Self { endpoint, media_urls })
    }

    fn transport(&self, arguments: &Arguments) -> Result<Option<Poster>> {
        let Some(endpoint) = self.endpoint.clone() else { return Ok(None) };
        let mut poster = Poster::new(endpoint, "application/x-www-form-urlencoded", arguments)?;
        let user = arguments.text("user").or(arguments.text("account")).unwrap_or_default();
        poster.set_login(user, &access::secret(arguments, "token")?.unwrap_or_default())?;
        Ok(Some(poster))
    }

    /// The API takes one recipient in a request.
    fn compose(&self, alert: &Alert, _: &Feedback) -> Result<Vec<Vec<u8>>> {
        let (words, from) = (alert.words, alert.extra(Extra::From));
        let subject =
            (words.has_subject() || !words.has_body() || alert.is_digest()).then(|| alert.subject(Medium::Plain));
        let text = shortened(
            subject
                .into_iter()
                .chain([alert.text_within(Medium::Plain, MOST_CHARACTERS - SUBJECT_AND_FOOTNOTE)])
                .collect::<Vec<_>>()
                .join("\n"),
            MOST_CHARACTERS,
        );
        let is_service = from.text().starts_with("MG") && from.text().len() == 34;
        let request = |(to, number): (&String, usize)| {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs([
                ("To", &**to),
                (if is_service { "MessagingServiceSid" } else { "From" }, from.text()),
                ("Body", &text),
            ]);
            form.extend_pairs(self.media_urls.iter().map(|url| ("MediaUrl", url)));
            super::parcel(&format!("{}-{number}", alert.extra(Extra::Id).text()), form.finish().as_bytes())
        };
        Ok(alert.recipients().iter().zip(1..).map(request).collect())
    }

    fn rehearsed(&self, parcel: Vec<u8>, _: &Feedback) -> Result<Vec<u8>> {
        let pairs: Vec<_> = form_urlencoded::parse(super::id_and_body(&parcel).1).collect();
        serde_json::to_vec(&pairs).map_err(Error::new)
    }
}
