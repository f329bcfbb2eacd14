//! Tells the services apart by their protocols, and words refusals as each of them does.

use bytes::Bytes;
use hyper::http::request::Parts;
use serde::Serialize;

use super::params::Params;
use super::xml::Escaped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Ec2,
    Sts,
}

pub struct Request {
    pub service: Service,
    pub action: String,
    pub params: Params,
    pub head: Parts,
    pub id: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

/// An error before it is put into a service's format.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub status: u16,
    pub code: String,
    pub message: String,
}

pub type Answer = Result<Reply, Refusal>;

impl Request {
    pub fn parse(head: Parts, body: Bytes, id: String) -> Self {
        let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let params: Params = query.chain(form_urlencoded::parse(&body)).map(|(k, v)| (k.into(), v.into())).collect();
        let service = match params.get("Version") {
            Some("2011-06-15") => Service::Sts,
            _ => Service::Ec2,
        };
        let action = params.get("Action").unwrap_or_default().to_owned();
        Self { service, action, params, head, id }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The key id and the region that the caller signed with.
    pub fn signer(&self) -> (Option<&str>, Option<&str>) {
        let credential = self.header("authorization").and_then(|header| header.split_once("Credential="));
        let mut scope = credential.into_iter().flat_map(|(_, scope)| scope.split('/'));
        (scope.next(), scope.nth(1))
    }

    pub fn refuse(&self, refusal: &Refusal) -> Reply {
        let (id, code, message) = (&self.id, Escaped(&refusal.code), Escaped(&refusal.message));
        let error = format!("<Code>{code}</Code><Message>{message}</Message>");
        let reply = match self.service {
            Service::Ec2 => Reply::xml(format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
                 <Response><Errors><Error>{error}</Error></Errors><RequestID>{id}</RequestID></Response>"
            )),
            Service::Sts => {
                let party = if refusal.status < 500 { "Sender" } else { "Receiver" };
                Reply::xml(format!(
                    "<ErrorResponse><Error><Type>{party}</Type>{error}</Error><RequestId>{id}</RequestId></ErrorResponse>"
                ))
            }
        };
        Reply { status: refusal.status, ..reply }
    }
}

impl Service {
    pub(super) fn request_id_header(self) -> &'static str {
        "x-amzn-requestid"
    }

    pub(super) fn throttles_by_action(self) -> bool {
        matches!(self, Self::Ec2)
    }

    pub(super) fn throttled(self) -> Refusal {
        match self {
            Self::Ec2 => Refusal::new("RequestLimitExceeded", "Request limit exceeded.").status(503),
            Self::Sts => Refusal::new("Throttling", "Rate exceeded"),
        }
    }

    pub(super) fn unavailable(self) -> Refusal {
        let code = match self {
            Self::Ec2 => "Unavailable",
            Self::Sts => "ServiceUnavailable",
        };
        Refusal::new(code, "The service is unavailable. Please try again shortly.").status(503)
    }

    pub(super) fn internal_error(self) -> Refusal {
        let code = match self {
            Self::Ec2 => "InternalError",
            Self::Sts => "InternalFailure",
        };
        Refusal::new(code, "An internal error has occurred.").status(500)
    }

    pub(super) fn denied(self, action: &str) -> Refusal {
        let (status, code) = match self {
            Self::Ec2 => (403, "UnauthorizedOperation"),
            Self::Sts => (403, "AccessDenied"),
        };
        Refusal::new(code, format!("You are not authorized to perform this operation: {action}.")).status(status)
    }
}

impl Reply {
    pub fn new(content_type: &str, body: impl Into<Bytes>) -> Self {
        Self { status: 200, headers: vec![("content-type", content_type.to_owned())], body: body.into() }
    }

    pub fn xml(body: String) -> Self {
        Self::new("text/xml;charset=UTF-8", body)
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

impl Refusal {
    /// A refusal with status 400.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { status: 400, code: code.to_owned(), message: message.into() }
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    pub fn unknown_action(action: &str) -> Self {
        Self::new("InvalidAction", format!("The action {action} is not valid for this web service."))
    }
}
