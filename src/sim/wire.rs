//! Tells the services apart by their protocols, and words refusals as each of them does.

use bytes::Bytes;
use hyper::http::request::Parts;
use serde::Serialize;
use serde_json::{Value, json};

use super::params::{Params, flatten};
use super::xml::Escaped;
use super::{oci, sign_in, sqs, ssm, tencent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Service {
    Ec2,
    Sts,
    AutoScaling,
    Sqs,
    Ssm,
    Tencent,
    Oci,
}

pub struct Request {
    pub service: Service,
    pub action: String,
    pub params: Params,
    /// The body, for the protocols that send JSON.
    pub json: Value,
    pub head: Parts,
    pub body: Bytes,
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
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let mut pairs: Vec<_> =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let named = if let Some(action) = header("x-tc-action") {
            Some((Service::Tencent, action))
        } else if let Some(action) = header("x-amz-target").and_then(|target| target.strip_prefix("AmazonSQS.")) {
            Some((Service::Sqs, action))
        } else if let Some(target) = header("x-amz-target") {
            Some((Service::Ssm, target.strip_prefix("AmazonSSM.").unwrap_or(target)))
        } else if let Some((action, in_path)) = oci::route(&head) {
            pairs.extend(in_path.into_iter().chain(header("if-match").map(|etag| ("if-match".into(), etag.into()))));
            Some((Service::Oci, action))
        } else {
            sign_in::route(&head).map(|action| (Service::Sts, action))
        };
        let mut json = Value::Null;
        if named.is_some() {
            json = serde_json::from_slice(&body).unwrap_or_default();
            flatten(&json, "", &mut pairs);
        } else {
            pairs.extend(form_urlencoded::parse(&body).into_owned());
        }
        let params: Params = pairs.into_iter().collect();
        let (service, action) = named.unwrap_or_else(|| {
            let service = match params.get("Version") {
                Some("2011-06-15") => Service::Sts,
                Some("2011-01-01") => Service::AutoScaling,
                _ => Service::Ec2,
            };
            (service, params.get("Action").unwrap_or_default())
        });
        Self { service, action: action.to_owned(), params, json, head, body, id }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// The key id and the region that the caller gave.
    pub fn signer(&self) -> (Option<&str>, Option<&str>) {
        let credential = self.header("authorization").and_then(|header| header.split_once("Credential="));
        let mut scope = credential.into_iter().flat_map(|(_, scope)| scope.split('/'));
        match self.service {
            Service::Oci => (oci::signature_parameter(self, "keyId"), None),
            Service::Tencent => (scope.next(), self.header("x-tc-region")),
            _ => (scope.next(), scope.nth(1)),
        }
    }

    pub fn refuse(&self, refusal: &Refusal) -> Reply {
        let (id, Refusal { status, code, message }) = (&self.id, refusal);
        let error = format!("<Code>{}</Code><Message>{}</Message>", Escaped(code), Escaped(message));
        let reply = match self.service {
            Service::Ec2 => Reply::xml(format!(
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n\
                 <Response><Errors><Error>{error}</Error></Errors><RequestID>{id}</RequestID></Response>"
            )),
            Service::Sts if sign_in::route(&self.head).is_some() => sign_in::refuse(refusal),
            Service::Sts | Service::AutoScaling => {
                let party = if *status < 500 { "Sender" } else { "Receiver" };
                Reply::xml(format!(
                    "<ErrorResponse><Error><Type>{party}</Type>{error}</Error>\
                     <RequestId>{id}</RequestId></ErrorResponse>"
                ))
            }
            Service::Sqs => sqs::refuse(refusal),
            Service::Ssm => Reply::new(ssm::CONTENT_TYPE, json!({ "__type": code, "message": message }).to_string()),
            Service::Tencent => {
                Reply::json(&json!({ "Response": { "Error": { "Code": code, "Message": message }, "RequestId": id } }))
            }
            Service::Oci => Reply::json(&json!({ "code": code, "message": message })),
        };
        Reply { status: *status, ..reply }
    }
}

impl Service {
    pub(super) fn request_id_header(self) -> &'static str {
        match self {
            Self::Tencent => "x-tc-requestid",
            Self::Oci => "opc-request-id",
            _ => "x-amzn-requestid",
        }
    }

    pub(super) fn throttles_by_action(self) -> bool {
        matches!(self, Self::Ec2 | Self::Tencent)
    }

    pub(super) fn throttled(self) -> Refusal {
        match self {
            Self::Ec2 => Refusal::new("RequestLimitExceeded", "Request limit exceeded.").status(503),
            Self::Sts | Self::AutoScaling => Refusal::new("Throttling", "Rate exceeded"),
            Self::Sqs => Refusal::new("RequestThrottled", "Rate exceeded").status(403),
            Self::Ssm => Refusal::new("ThrottlingException", "Rate exceeded"),
            Self::Tencent => tencent::refusal("RequestLimitExceeded", "The request rate exceeds the limit."),
            Self::Oci => Refusal::new("TooManyRequests", "Too many requests for the tenant.").status(429),
        }
    }

    pub(super) fn unavailable(self) -> Refusal {
        let (status, code) = match self {
            Self::Ec2 => (503, "Unavailable"),
            Self::Tencent => (200, "InternalError"),
            _ => (503, "ServiceUnavailable"),
        };
        Refusal::new(code, "The service is unavailable. Please try again shortly.").status(status)
    }

    pub(super) fn internal_error(self) -> Refusal {
        let (status, code) = match self {
            Self::Ec2 => (500, "InternalError"),
            Self::Sts | Self::AutoScaling | Self::Sqs => (500, "InternalFailure"),
            Self::Ssm | Self::Oci => (500, "InternalServerError"),
            Self::Tencent => (200, "InternalError"),
        };
        Refusal::new(code, "An internal error has occurred.").status(status)
    }

    pub(super) fn denied(self, action: &str) -> Refusal {
        let (status, code) = match self {
            Self::Ec2 => (403, "UnauthorizedOperation"),
            Self::Sts | Self::AutoScaling | Self::Sqs => (403, "AccessDenied"),
            Self::Ssm => (400, "AccessDeniedException"),
            Self::Tencent => (200, "AuthFailure.UnauthorizedOperation"),
            Self::Oci => return oci::not_found(),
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

    pub fn json(body: &Value) -> Self {
        Self::new("application/json", body.to_string())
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

    pub fn missing(parameter: &str) -> Self {
        Self::new("MissingParameter", format!("The request must contain the parameter {parameter}"))
    }

    pub fn unknown_action(action: &str) -> Self {
        Self::new("InvalidAction", format!("The action {action} is not valid for this web service."))
    }
}
