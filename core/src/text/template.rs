//! Text with places for fields, such as `{machine}: {temp:.1}`.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    /// With what followed its colon.
    Field(String, Option<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Template(pub Vec<Piece>);

/// The length of the name and format that `rest` starts with, if a closing brace follows them.
fn placeholder(rest: &str) -> Option<usize> {
    let end = rest.find(['{', '}']).filter(|&end| rest[end..].starts_with('}'))?;
    let (name, format) = rest[..end].split_once(':').unwrap_or((&rest[..end], "."));
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !name.contains(char::is_whitespace);
    (is_name && !format.starts_with(char::is_whitespace)).then_some(end)
}

impl Template {
    /// A brace that does not enclose a name is itself, so JSON and CSS seldom need `{{` and `}}`.
    pub fn parse(mut text: &str) -> Self {
        let (mut template, mut doubled) = (Self::default(), 0);
        while let Some(at) = text.find(['{', '}']) {
            template.push_text(&text[..at]);
            let (brace, rest) = text[at..].split_at(1);
            text = match (brace, placeholder(rest)) {
                ("{", Some(end)) => {
                    let (name, format) =
                        rest[..end].split_once(':').map_or((&rest[..end], None), |(name, format)| (name, Some(format)));
                    template.0.push(Piece::Field(name.into(), format.map(String::from)));
                    &rest[end + 1..]
                }
                _ if rest.starts_with(brace) && (brace == "{" || doubled > 0) => {
                    doubled += if brace == "{" { 1 } else { -1 };
                    template.push_text(brace);
                    &rest[1..]
                }
                _ => {
                    template.push_text(brace);
                    rest
                }
            };
        }
        template.push_text(text);
        template
    }

    pub fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Piece::Text(last)) => *last += text,
            _ => self.0.extend((!text.is_empty()).then(|| Piece::Text(text.into()))),
        }
    }

    /// `None` if it has a field.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Text(text)] => Some(text),
            _ => None,
        }
    }
}
