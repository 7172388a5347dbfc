//! A mail as it waits in the queue, and as MIME.

use std::time::SystemTime;

use lettre::Message;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::message::{Attachment, Mailbox, MultiPart, SinglePart};
use millrace_core::delivery::Feedback;
use millrace_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::wording::Medium;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Enclosed {
    /// What HTML calls it, after `cid:`.
    pub name: String,
    pub file_name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Letter {
    pub id: String,
    pub written: Option<SystemTime>,
    pub from: String,
    pub from_name: Option<String>,
    pub to: Vec<String>,
    pub to_name: Option<String>,
    /// Those of `to` that have had it, or have been refused.
    pub settled: Vec<String>,
    pub subject: Option<String>,
    pub text: Option<String>,
    pub html: Option<String>,
    pub enclosed: Vec<Enclosed>,
}

/// A mail program would decode what looks like an encoded word. With a character that is not ASCII, it is encoded itself.
fn header_text(text: &str) -> String {
    text.replace("=?", "=\u{200b}?")
}

pub fn mailbox(spelled: &str, name: Option<&String>) -> Result<Mailbox> {
    let own: Mailbox = spelled.parse().map_err(Error::new)?;
    Ok(Mailbox::new(name.filter(|name| !name.is_empty()).map(|name| header_text(name)).or(own.name), own.email))
}

enum Content {
    One(SinglePart),
    Many(MultiPart),
}

impl Content {
    /// Puts `others` after it, in a part that `start` begins.
    fn with(self, others: Vec<SinglePart>, start: fn() -> lettre::message::MultiPartBuilder) -> Self {
        let first = match self {
            alone if others.is_empty() => return alone,
            Self::One(part) => start().singlepart(part),
            Self::Many(part) => start().multipart(part),
        };
        Self::Many(others.into_iter().fold(first, MultiPart::singlepart))
    }
}

impl Letter {
    pub fn add_to_html(&mut self, remark: &str) {
        if let Some(html) = &mut self.html {
            let end = html.to_ascii_lowercase().rfind("</body").unwrap_or(html.len());
            html.insert_str(end, &format!("<p>{}</p>", Medium::Html.escaped(remark)));
        }
    }

    /// An alert without its picture is better than none.
    pub fn leave_out(&mut self, name: &str, problem: &str, feedback: &Feedback) {
        let remark = format!("`{name}` is left out: {problem}");
        self.text.iter_mut().for_each(|text| text.extend(["\n\n", &remark]));
        self.add_to_html(&remark);
        feedback.remark(format!("in some messages {remark}"));
    }

    pub fn formatted(&self) -> Result<Vec<u8>> {
        let from = mailbox(&self.from, self.from_name.as_ref())?;
        let domain = Some(from.email.domain()).filter(|domain| domain.is_ascii()).unwrap_or("localhost");
        let mut builder = Message::builder()
            .message_id(Some(format!("<{}@{domain}>", self.id)))
            .date(self.written.unwrap_or_else(SystemTime::now))
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()))
            .from(from);
        for to in &self.to {
            builder = builder.to(mailbox(to, self.to_name.as_ref())?);
        }
        builder = self.subject.iter().fold(builder, |builder, subject| builder.subject(header_text(subject)));

        let (mut inline, mut attached) = (Vec::new(), Vec::new());
        for Enclosed { name, file_name, media_type, bytes } in self.enclosed.iter().cloned() {
            let media_type = ContentType::parse(&media_type).map_err(Error::new)?;
            match self.html.as_ref().is_some_and(|html| html.contains(&format!("cid:{name}"))) {
                true => inline.push(Attachment::new_inline_with_name(name, file_name).body(bytes, media_type)),
                false => attached.push(Attachment::new(file_name).body(bytes, media_type)),
            }
        }
        let content = match (self.text.clone(), self.html.clone()) {
            (Some(text), Some(html)) => Content::Many(MultiPart::alternative_plain_html(text, html)),
            (None, Some(html)) => Content::One(SinglePart::html(html)),
            (text, None) => Content::One(SinglePart::plain(text.unwrap_or_default())),
        };
        let message = match content.with(inline, MultiPart::related).with(attached, MultiPart::mixed) {
            Content::One(part) => builder.singlepart(part),
            Content::Many(parts) => builder.multipart(parts),
        };
        Ok(message.map_err(Error::new)?.formatted())
    }
}
