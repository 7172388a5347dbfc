//! The tags of a pattern, in expressions. A match has a field `TAG.FIELD`, which is an array for a tag that repeats.

use millrace_core::expr::Summary;
use millrace_core::{Error, Expr};

use super::ast::{Form, Node};
use super::scope::Scope;
use crate::text::{At, Parsed};

impl Scope<'_> {
    /// The name and the value of each field of the tag that `node` names, as `TAG` or `STREAM.TAG`.
    pub fn tag_fields(&self, node: &Node) -> Option<Vec<(String, Expr)>> {
        let (tag, only_side) = match (&node.form, &node.args[..]) {
            (Form::Name(tag), _) if !self.has_field(tag) && !self.bindings.contains_key(tag) => (tag, self.only_side),
            (Form::Member(tag), [Node { form: Form::Name(alias), .. }]) => (tag, Some(self.side_named(alias)?)),
            _ => return None,
        };
        let of_side = |side: usize| {
            let field = |(column, name): (usize, &str)| {
                Some((name.strip_prefix(&**tag)?.strip_prefix('.')?.into(), self.field_of(side, column)))
            };
            Some(self.sides[side].schema.names().enumerate().filter_map(field).collect::<Vec<_>>())
                .filter(|fields| !fields.is_empty())
        };
        (0..self.sides.len()).filter(|&side| only_side.is_none_or(|only| only == side)).find_map(of_side)
    }

    /// `a.price`, `a[0].price` or `a.lastOf().price`, if `node` is one of those.
    pub(super) fn tag_member(&mut self, name: &str, node: &Node) -> Parsed<Option<Expr>> {
        let owner = &node.args[0];
        let is_chosen = matches!(owner.form, Form::Index | Form::Method(_));
        let Some(fields) = self.tag_fields(if is_chosen { &owner.args[0] } else { owner }) else { return Ok(None) };
        let unknown =
            || Error::unknown("field", name, fields.iter().map(|(name, _)| name).filter(|name| !name.starts_with('#')));
        let field = fields.iter().find(|(own, _)| own == name).ok_or_else(unknown).at(node.at)?.1.clone();
        match (&owner.form, &owner.args[..]) {
            (Form::Index, [_, position]) => field.index(self.lower(position)?),
            (Form::Method(method), [_, position]) if method == "get" => field.index(self.lower(position)?),
            (Form::Method(method), [_]) if method == "firstOf" => field.index(0.into()),
            (Form::Method(method), [_]) if method == "lastOf" => field.summarised(Summary::Last),
            (Form::Method(method), _) => Err(Error::unknown("method", method, ["firstOf", "lastOf", "get"])),
            (Form::Name(tag), _) if self.repeating.contains(tag) => field.summarised(Summary::Last),
            _ => Ok(field),
        }
        .map(Some)
        .at(node.at)
    }

    /// `a.countOf()` or `a is null`, if `node` is one of those.
    pub(super) fn of_whole_tag(&self, node: &Node) -> Option<Parsed<Expr>> {
        let mut fields = self.tag_fields(node.args.first()?)?.into_iter().map(|(_, field)| field);
        let expr = match (&node.form, &node.args[1..]) {
            (Form::Method(method), []) if method == "countOf" || method == "size" => {
                fields.next()?.summarised(Summary::Length)
            }
            (Form::Is, [Node { form: Form::Literal(other), .. }]) if *other == Expr::null() => {
                fields.map(Expr::is_null).collect::<Result<Vec<_>, _>>().and_then(Expr::and)
            }
            _ => return None,
        };
        Some(expr.at(node.at))
    }
}
