use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Something that stops a model from loading or from running on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    Message(String),
    /// The reader of an output went away, as `head` does. The run should end quietly.
    OutputClosed,
}

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self::Message(message.to_string())
    }

    /// Puts the file, window or option that the error is about in front of its message.
    pub fn within(self, place: impl fmt::Display) -> Self {
        match self {
            Self::Message(message) => Self::Message(format!("{place}: {message}")),
            closed => closed,
        }
    }

    /// "unknown `what` `name`", with the nearest of the `known` names, or all of them if they are few.
    pub fn unknown<S: AsRef<str>>(what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        let hint = match nearest(name, &known) {
            Some(nearest) => format!("; did you mean `{nearest}`?"),
            None if (1..=12).contains(&known.len()) => {
                format!("; expected one of: {}", known.iter().map(S::as_ref).collect::<Vec<_>>().join(", "))
            }
            None => String::new(),
        };
        Self::Message(format!("unknown {what} `{name}`{hint}"))
    }
}

/// The known name that `name` is most likely a misspelling of.
pub fn nearest<'a, S: AsRef<str>>(name: &str, known: &'a [S]) -> Option<&'a str> {
    const LONGEST_NAME: usize = 128;
    let name = Some(name.to_lowercase()).filter(|name| name.len() <= LONGEST_NAME)?;
    let candidates = known.iter().map(S::as_ref).filter(|candidate| candidate.len() <= LONGEST_NAME);
    let distances = candidates.map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate));
    distances
        .min()
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3).min(name.len().saturating_sub(1)))
        .map(|(_, name)| name)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Message(message) => f.write_str(message),
            Self::OutputClosed => f.write_str("the output was closed"),
        }
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        if error.kind() == std::io::ErrorKind::BrokenPipe { Self::OutputClosed } else { Self::new(error) }
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        match error {
            arrow_schema::ArrowError::IoError(_, error) => error.into(),
            error => Self::new(error),
        }
    }
}

/// Returns an [`Error`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::Message(format!($($message)*)).into()) };
}

/// Why one row was rejected. The run goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// A few fixed words, by which rejects are counted.
    pub reason: &'static str,
    pub detail: String,
}

impl Fault {
    #[cold]
    pub fn new(reason: &'static str, detail: impl fmt::Display) -> Self {
        Self { reason, detail: detail.to_string() }
    }

    pub fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.reason, format_args!("{place}: {}", self.detail))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Message(fault.detail)
    }
}

/// The rows of a batch that failed, each with why.
pub type Failures = Vec<(u32, Fault)>;

/// Counts of what is no fault, but which a user should hear of, by a few fixed words.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes(pub std::collections::BTreeMap<&'static str, u64>);

impl Notes {
    pub fn add(&mut self, what: &'static str, count: u64) {
        if count > 0 {
            *self.0.entry(what).or_default() += count;
        }
    }

    /// Leaves `other` empty.
    #[inline]
    pub fn absorb(&mut self, other: &mut Self) {
        while let Some((what, count)) = other.0.pop_first() {
            self.add(what, count);
        }
    }
}
