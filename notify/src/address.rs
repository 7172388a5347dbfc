//! Who a message is from and to, as expressions that fail for a bad address.

use std::sync::Arc;

use lettre::message::Mailbox;
use millrace_core::data::array;
use millrace_core::expr::Comparison;
use millrace_core::registry::{Body, Function, Outcome};
use millrace_core::text::{Piece, Template, excerpt};
use millrace_core::{Error, Expr, Fault, Result, Schema, Type, Value, bail};

fn bad_address(text: &Value, problem: &str) -> Fault {
    Fault::new("bad address", format_args!("{} {problem}", excerpt(text.bytes())))
}

/// Stricter than the standard, whose quotes and `%` routes would let an event's text reach another domain.
fn mail_address(args: &[Value]) -> Outcome {
    let is_plain =
        |address: &lettre::Address| address.user().chars().all(|c| c.is_alphanumeric() || ".-_+'=&".contains(c));
    let address = args[0].text().trim().parse().ok().filter(is_plain);
    Ok(address.ok_or_else(|| bad_address(&args[0], "is not one mail address"))?.to_string().into())
}

/// Takes out the blanks and marks that people write in one.
fn phone_number(args: &[Value]) -> Outcome {
    let number = args[0].text().replace([' ', '-', '.', '(', ')'], "");
    let digits = number.strip_prefix('+').unwrap_or(&number);
    if !(3..=15).contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(bad_address(&args[0], "is not one phone number"));
    }
    Ok(number.into())
}

fn gateway_address(args: &[Value]) -> Outcome {
    let number = phone_number(args)?;
    mail_address(&[format!("{}@{}", number.text().trim_start_matches('+'), args[1].text().trim()).into()])
}

fn joined(args: &[Value]) -> Outcome {
    Ok(args.iter().map(Value::text).collect::<String>().into())
}

fn call(name: &'static str, body: fn(&[Value]) -> Outcome, args: Vec<Expr>) -> Result<Expr> {
    call_for(Type::Text, name, body, args)
}

/// A constant that fails does so now.
fn call_for(returns: Type, name: &'static str, body: fn(&[Value]) -> Outcome, args: Vec<Expr>) -> Result<Expr> {
    let strict = Function::new(name, &vec![Type::Text; args.len()], returns, body);
    let call = Expr::call(&[Arc::new(Function { body: Body::Lenient(body), ..strict })], args)?;
    call.constant().map(|_| call)
}

fn text_of(template: &Template, schema: &Schema) -> Result<Expr> {
    let part = |piece: &Piece| match piece {
        Piece::Text(text) => Ok(text.as_str().into()),
        Piece::Field(name, None) => Expr::column(schema, schema.index_of(name)?).to(&Type::Text),
        Piece::Field(name, Some(_)) => bail!("`{name}` takes no format in an address"),
    };
    let mut parts = template.0.iter().map(part).collect::<Result<Vec<Expr>>>()?;
    if parts.len() == 1 { Ok(parts.remove(0)) } else { call("concat", joined, parts) }
}

/// Only the model's own commas and semicolons part a list.
fn items(templates: &[Template]) -> Vec<Template> {
    let (mut items, mut is_quoted) = (Vec::new(), false);
    for template in templates {
        let mut item = Template::default();
        for piece in &template.0 {
            let Piece::Text(text) = piece else {
                item.0.push(piece.clone());
                continue;
            };
            for c in text.chars() {
                is_quoted ^= c == '"';
                match c {
                    ',' | ';' if !is_quoted => items.push(std::mem::take(&mut item)),
                    _ => item.push_text(c.encode_utf8(&mut [0; 4])),
                }
            }
        }
        items.push(item);
    }
    items.retain(|item| item.as_text().is_none_or(|text| !text.trim().is_empty()));
    items
}

/// Leaves out nulls, and fails if that is all.
fn present(args: &[Value]) -> Outcome {
    if args.iter().all(Value::is_null) {
        return Err(Fault::new("bad address", "the field that names the recipient is empty"));
    }
    Ok(array::encode(&Type::Text, args.iter().filter(|arg| !arg.is_null()).map(Value::borrowed)))
}

/// An item whose fields are all empty is left out.
fn list(templates: &[Template], schema: &Schema, each: impl Fn(&Template) -> Result<Expr>) -> Result<Expr> {
    let item = |item: &Template| {
        let fields = Template(item.0.iter().filter(|piece| matches!(piece, Piece::Field(..))).cloned().collect());
        if fields.0.is_empty() {
            return each(item);
        }
        Expr::case(
            vec![(text_of(&fields, schema)?.compare(Comparison::NotEqual, "".into())?, each(item)?)],
            Expr::null(),
        )
    };
    match items(templates).iter().map(item).collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => bail!("there is nobody to send to"),
        some => call_for(Type::array_of(Type::Text), "recipients", present, some),
    }
}

/// One that the model spells out may have a name, as in `Shift <shift@example.com>`.
pub fn mailbox(template: &Template, schema: &Schema) -> Result<Expr> {
    match template.as_text().map(str::trim) {
        Some(text) if text.parse::<Mailbox>().is_ok() => Ok(text.into()),
        Some(text) => Err(Error::from(bad_address(&text.into(), "is not a mail address"))),
        None => call("address", mail_address, vec![text_of(template, schema)?]),
    }
}

pub fn mailboxes(templates: &[Template], schema: &Schema) -> Result<Expr> {
    list(templates, schema, |item| mailbox(item, schema))
}

pub fn phones(templates: &[Template], schema: &Schema) -> Result<Expr> {
    list(templates, schema, |item| call("phone", phone_number, vec![text_of(item, schema)?]))
}

pub fn phones_at(templates: &[Template], gateway: &Template, schema: &Schema) -> Result<Expr> {
    list(templates, schema, |item| {
        call("gateway", gateway_address, vec![text_of(item, schema)?, text_of(gateway, schema)?])
    })
}
