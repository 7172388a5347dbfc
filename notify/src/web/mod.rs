//! Posting over HTTP.

pub mod twilio;
pub mod webhook;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use millrace_core::delivery::{Failure, Feedback, Parcel, Transport};
use millrace_core::registry::Arguments;
use millrace_core::{Error, Result, bail};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::access::{self, Censor};

/// So much of a refusal is read, to show its start.
const ANSWER_BYTES: u64 = 4096;

/// A dead camera must not hold its alert up for long.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

/// A URL, whose path and query may be secret, so that only its host is ever shown.
#[derive(Clone)]
pub struct Endpoint {
    pub uri: Uri,
}

impl Endpoint {
    pub fn new(url: &str, has_login: bool) -> Result<Self> {
        let is_web = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
        };
        let Some(uri) = url.trim().parse().ok().filter(is_web) else {
            bail!("a URL must start with https:// or http:// and a host, and have no blanks")
        };
        if uri.scheme_str() == Some("http")
            && (has_login || uri.authority().is_some_and(|host| host.as_str().contains('@')))
        {
            bail!("a password or token cannot go over a plain connection; use https://");
        }
        Ok(Self { uri })
    }

    fn host(&self) -> &str {
        self.uri.authority().map_or("", |authority| authority.as_str().rsplit('@').next().unwrap_or_default())
    }

    fn censor(&self) -> Censor {
        let mut censor = Censor::default();
        let login = self.uri.authority().and_then(|authority| Some(authority.as_str().rsplit_once('@')?.0));
        let parts = [login, self.uri.query(), Some(self.uri.path())].into_iter().flatten();
        parts.filter(|part| part.len() > 1).for_each(|part| censor.add(part));
        censor
    }
}

/// It checks certificates, and follows no redirect, which could carry a message or a token elsewhere.
#[derive(Clone)]
pub struct Client(ureq::Agent);

impl Client {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is small and cross-builds with a C compiler alone"
    )]
    pub fn new(arguments: &Arguments) -> Result<Self> {
        let roots = rustls_native_certs::load_native_certs().certs.into_iter().chain(access::own_roots(arguments)?);
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::from(roots.map(|root| Certificate::from_der(&root).to_owned())))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(crate::channel::timeout(arguments)))
            .timeout_connect(Some(crate::channel::timeout(arguments) / 2))
            .max_redirects(0)
            .http_status_as_error(false)
            .user_agent(concat!("millrace/", env!("CARGO_PKG_VERSION")));
        Ok(Self(config.build().into()))
    }

    pub fn get(&self, endpoint: &Endpoint) -> Result<impl Read + use<>, String> {
        let timeout = self.0.config().timeouts().global.map(|timeout| timeout.min(FETCH_TIMEOUT));
        match self.0.get(&endpoint.uri).config().timeout_global(timeout).build().call() {
            Ok(response) if response.status().is_success() => Ok(response.into_body().into_reader()),
            Ok(response) => Err(format!("its server answered {}", response.status())),
            Err(error) => Err(endpoint.censor().cleaned(error)),
        }
    }
}

/// A parcel is the message's id, a line break, and the body of the request.
fn parcel(id: &str, body: &[u8]) -> Vec<u8> {
    [id.as_bytes(), b"\n", body].concat()
}

fn id_and_body(parcel: &[u8]) -> (&[u8], &[u8]) {
    let end = parcel.iter().position(|&byte| byte == b'\n').unwrap_or(0);
    (&parcel[..end], &parcel[end + 1..])
}

pub struct Poster {
    client: Client,
    endpoint: Endpoint,
    headers: HeaderMap,
    censor: Censor,
}

impl Poster {
    fn new(endpoint: Endpoint, media_type: &'static str, arguments: &Arguments) -> Result<Self> {
        let headers = HeaderMap::from_iter([(ureq::http::header::CONTENT_TYPE, HeaderValue::from_static(media_type))]);
        Ok(Self { client: Client::new(arguments)?, censor: endpoint.censor(), endpoint, headers })
    }

    fn set_header(&mut self, name: HeaderName, value: &str) -> Result<()> {
        let checked = HeaderValue::from_str(value)
            .map_err(|_| Error::new(format_args!("the header {name} has a character that it cannot hold")))?;
        let without_scheme = value.split_once(' ').map_or(value, |(_, rest)| rest);
        [value, without_scheme]
            .into_iter()
            .filter(|secret| secret.len() > 3)
            .for_each(|secret| self.censor.add(secret));
        self.headers.insert(name, checked);
        Ok(())
    }

    fn set_login(&mut self, user: &str, password: &str) -> Result<()> {
        self.censor.add(password);
        self.set_header(
            ureq::http::header::AUTHORIZATION,
            &format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))),
        )
    }

    fn problem(&self, problem: impl std::fmt::Display) -> String {
        format!("{}: {}", self.endpoint.host(), self.censor.cleaned(problem))
    }

    fn failure(&self, error: &ureq::Error) -> Failure {
        use std::io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let problem = self.problem(error);
        match error {
            _ if access::is_about_certificate(&problem) => Failure::Barred(problem),
            ureq::Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect) => Failure::Down(problem, None),
            ureq::Error::Timeout(_) => Failure::Unanswered(self.problem("no answer in time")),
            ureq::Error::Io(error) if [BrokenPipe, ConnectionReset, UnexpectedEof].contains(&error.kind()) => {
                Failure::Unanswered(problem)
            }
            _ => Failure::Down(problem, None),
        }
    }
}

impl Transport for Poster {
    fn send(&mut self, parcel: &mut Parcel, _: &Feedback) -> Result<(), Failure> {
        let (id, body) = id_and_body(&parcel.bytes);
        let request = Request::post(&self.endpoint.uri).header("Idempotency-Key", id).body(body);
        let mut request = request.map_err(|error| Failure::Refused(self.problem(error)))?;
        request.headers_mut().extend(self.headers.clone());
        let response = self.client.0.run(request).map_err(|error| self.failure(&error))?;
        let asked = response.headers().get("retry-after").and_then(|pause| pause.to_str().ok()?.trim().parse().ok());
        let (status, mut answer) = (response.status(), Vec::new());
        // The status has settled the matter. Reading on explains a refusal, and frees the connection for the next.
        _ = response.into_body().into_reader().take(ANSWER_BYTES).read_to_end(&mut answer);
        let problem = || self.problem(format_args!("{status} {}", String::from_utf8_lossy(&answer)));
        match status.as_u16() {
            200..300 => Ok(()),
            401 | 407 => Err(Failure::Barred(problem())),
            429 => Err(Failure::Down(problem(), asked.map(Duration::from_secs))),
            503 if asked.is_some() => Err(Failure::Down(problem(), asked.map(Duration::from_secs))),
            502 | 504 => Err(Failure::Unanswered(problem())),
            408 | 425 | 500.. => Err(Failure::Deferred(problem())),
            _ => Err(Failure::Refused(problem())),
        }
    }
}
