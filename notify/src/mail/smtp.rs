//! The talk with a mail server. It is ours, and not `lettre`'s transport, so that each recipient has its own outcome.

use std::net::IpAddr;
use std::time::Duration;

use lettre::transport::smtp::Error as SmtpError;
use lettre::transport::smtp::authentication::{Credentials, DEFAULT_MECHANISMS};
use lettre::transport::smtp::client::{AsyncSmtpConnection, Certificate, TlsParameters};
use lettre::transport::smtp::commands::{Data, Mail, Rcpt};
use lettre::transport::smtp::extension::{ClientId, Extension, MailBodyParameter, MailParameter};
use millrace_core::delivery::{Failure, Feedback, Parcel, Transport};
use millrace_core::registry::Arguments;
use millrace_core::state::State;
use millrace_core::{Error, Fault, Result, bail};
use tokio::time::{Instant, timeout, timeout_at};

use super::enclosure::Enclosures;
use super::letter::{Letter, mailbox};
use crate::access::{self, Censor};

const GOODBYE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Security {
    StartTls,
    Implicit,
    /// STARTTLS if the server offers it.
    Offered,
    None,
}

#[derive(Clone)]
pub struct Server {
    host: String,
    port: u16,
    security: Security,
}

impl Server {
    /// `None` if no host is set.
    pub fn new(arguments: &Arguments) -> Result<Option<Self>> {
        let Some(spelled) = arguments.text("host") else { return Ok(None) };
        let with_port = spelled.rsplit_once(':').filter(|_| spelled.parse::<IpAddr>().is_err());
        let (host, own_port) =
            with_port.and_then(|(host, port)| Some((host, Some(port.parse().ok()?)))).unwrap_or((spelled, None));
        let host = host.trim_matches(['[', ']']);
        if host.parse::<IpAddr>().is_err() && !host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
            bail!("`host` must be a name or an address alone, such as smtp.example.com");
        }
        let Ok(port) = arguments.whole("port").or(own_port).map(u16::try_from).transpose() else {
            bail!("`port` must be below 65536")
        };
        let has_login = access::is_given(arguments, "password")?;
        if has_login != arguments.text("user").is_some() {
            bail!("a login needs both `user` and a `password` or `password_file`");
        }
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let security = match arguments.text("tls") {
            Some("none") if has_login => bail!("a password cannot go over a plain connection; leave out tls='none'"),
            Some("none") => Security::None,
            Some("implicit") => Security::Implicit,
            Some("starttls") => Security::StartTls,
            _ if port == Some(465) => Security::Implicit,
            _ if has_login => Security::StartTls,
            None if is_local && arguments.text("ca_file").is_none() => Security::None,
            None => Security::StartTls,
            Some(_) => Security::Offered,
        };
        let usual = match security {
            Security::StartTls => 587,
            Security::Implicit => 465,
            Security::Offered | Security::None => 25,
        };
        Ok(Some(Self { host: host.into(), port: port.unwrap_or(usual), security }))
    }
}

struct Session {
    server: Server,
    tls: TlsParameters,
    login: Option<Credentials>,
    censor: Censor,
}

pub struct Smtp {
    session: Session,
    enclosures: Enclosures,
    timeout: Duration,
    /// Kept while messages follow each other.
    connection: Option<AsyncSmtpConnection>,
    /// `lettre`'s blocking client limits each read and not the whole send, which a slow server could drag out for ever.
    runtime: tokio::runtime::Runtime,
}

impl Smtp {
    pub fn new(server: Server, enclosures: Enclosures, arguments: &Arguments) -> Result<Self> {
        let mut tls = TlsParameters::builder(server.host.clone());
        for root in access::own_roots(arguments)? {
            tls = tls.add_root_certificate(Certificate::from_der(root.to_vec()).map_err(Error::new)?);
        }
        let (mut censor, login) =
            (Censor::default(), arguments.text("user").zip(access::secret(arguments, "password")?));
        if let Some((user, password)) = &login {
            [&format!("\0{user}\0{password}"), password].into_iter().for_each(|secret| censor.add(secret));
        }
        let login = login.map(|(user, password)| Credentials::new(user.into(), password));
        let session = Session { server, tls: tls.build().map_err(Error::new)?, login, censor };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { session, enclosures, timeout: crate::channel::timeout(arguments), connection: None, runtime })
    }
}

impl Session {
    fn problem(&self, problem: impl std::fmt::Display) -> String {
        format!("{}:{}: {}", self.server.host, self.server.port, self.censor.cleaned(problem))
    }

    async fn connect(&self) -> Result<AsyncSmtpConnection, Failure> {
        let (Server { host, port, security }, hello) = (&self.server, ClientId::default());
        let failed = |error: SmtpError| match self.problem(&error) {
            problem if error.is_permanent() || error.is_client() || access::is_about_certificate(&problem) => {
                Failure::Barred(problem)
            }
            problem => Failure::Down(problem, None),
        };
        let implicit = (*security == Security::Implicit).then(|| self.tls.clone());
        let mut connection = AsyncSmtpConnection::connect_tokio1((&**host, *port), None, &hello, implicit, None)
            .await
            .map_err(failed)?;
        if *security == Security::StartTls || *security == Security::Offered && connection.can_starttls() {
            connection.starttls(self.tls.clone(), &hello).await.map_err(failed)?;
        }
        if let Some(login) = &self.login {
            assert!(connection.is_encrypted(), "a login always has TLS");
            connection.auth(DEFAULT_MECHANISMS, login).await.map_err(failed)?;
        }
        Ok(connection)
    }

    fn failure(&self, error: &SmtpError) -> Failure {
        let problem = self.problem(error);
        match error.status().map(u16::from) {
            Some(421) => Failure::Down(problem, None),
            // The server wants a login or TLS.
            Some(530 | 538) => Failure::Barred(problem),
            Some(500..) => Failure::Refused(problem),
            Some(_) => Failure::Deferred(problem),
            None => Failure::Unanswered(problem),
        }
    }

    /// Adds to `settled` each recipient that needs no retry, and reports those that are refused while others are not.
    async fn transact(
        &self,
        connection: &mut AsyncSmtpConnection,
        letter: &Letter,
        mime: &[u8],
        outcome: &mut Outcome,
    ) -> Result<(), Failure> {
        let address = |spelled: &str| {
            mailbox(spelled, None).map(|mailbox| mailbox.email).map_err(|error| Failure::Refused(error.to_string()))
        };
        let mut options = Vec::new();
        if !mime.is_ascii() {
            let needs = [
                (Extension::EightBitMime, MailParameter::Body(MailBodyParameter::EightBitMime)),
                (Extension::SmtpUtfEight, MailParameter::SmtpUtfEight),
            ];
            options.extend(
                needs
                    .into_iter()
                    .filter(|(feature, _)| connection.server_info().supports_feature(*feature))
                    .map(|(_, option)| option),
            );
        }
        let failed = |error: SmtpError| self.failure(&error);
        connection.command(Mail::new(Some(address(&letter.from)?), options)).await.map_err(failed)?;
        let (mut accepted, mut deferral) = (Vec::new(), None);
        for to in letter.to.iter().filter(|to| !letter.settled.contains(to)) {
            match connection.command(Rcpt::new(address(to)?, Vec::new())).await.map_err(failed) {
                Ok(_) => accepted.push(to.clone()),
                Err(Failure::Refused(problem)) => outcome.refused.push((to.clone(), problem)),
                Err(failure @ Failure::Deferred(_)) => deferral = Some(failure),
                Err(failure) => return Err(failure),
            }
        }
        if !accepted.is_empty() {
            connection.command(Data).await.map_err(failed)?;
            // `message` ends the last line itself.
            connection.message(mime.strip_suffix(b"\r\n").unwrap_or(mime)).await.map_err(failed)?;
            outcome.delivered = accepted;
        }
        deferral.map_or(Ok(()), Err)
    }
}

/// What became of the recipients that need no retry.
#[derive(Default)]
struct Outcome {
    delivered: Vec<String>,
    refused: Vec<(String, String)>,
}

impl Transport for Smtp {
    fn send(&mut self, parcel: &mut Parcel, feedback: &Feedback) -> Result<(), Failure> {
        let (mut letter, mut outcome) = (Letter::default(), Outcome::default());
        let unusable = |error: Error| Failure::Refused(error.to_string());
        letter.restore(&parcel.bytes).map_err(unusable)?;
        let mut whole = letter.clone();
        self.enclosures.add_to(&mut whole, feedback);
        let (mime, session, kept) = (whole.formatted().map_err(unusable)?, &self.session, self.connection.take());
        let silence = || session.problem(format_args!("no answer within {:?}", self.timeout));
        let sent = self.runtime.block_on(async {
            let deadline = Instant::now() + self.timeout;
            let mut connection = match kept {
                Some(connection) => connection,
                None => timeout_at(deadline, session.connect()).await.map_err(|_| Failure::Down(silence(), None))??,
            };
            let talk = session.transact(&mut connection, &letter, &mime, &mut outcome);
            timeout_at(deadline, talk).await.map_err(|_| Failure::Unanswered(silence()))?.map(|()| connection)
        });
        let Outcome { delivered, mut refused } = outcome;
        letter.settled.extend(refused.iter().map(|(to, _)| to).chain(&delivered).cloned());
        let last_refusal = refused.pop_if(|_| sent.is_ok() && delivered.is_empty());
        let refusal = |(to, problem): (String, String)| format!("for {to}: {problem}");
        refused.into_iter().for_each(|one| feedback.reject(Fault::new("refused", refusal(one)), &parcel.summary));
        match (sent, last_refusal) {
            (_, Some(last)) => Err(Failure::Refused(refusal(last))),
            (Ok(connection), None) => {
                self.connection = Some(connection);
                Ok(())
            }
            (Err(failure), None) => {
                parcel.bytes = letter.save().map_err(unusable)?;
                Err(failure)
            }
        }
    }

    fn rest(&mut self) {
        if let Some(mut connection) = self.connection.take() {
            self.runtime.block_on(async { _ = timeout(GOODBYE, connection.abort()).await });
        }
    }
}
