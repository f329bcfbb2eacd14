//! The requests that failed, were refused or were slow.

use chrono::{DateTime, Utc};

use super::filter::{Filter, TablePage, when_empty};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::PageResult;
use crate::api::dashboard::view::{Address, Cell, Frame, Pager, ROWS_PER_PAGE, Row, Table, Tone, words};
use crate::error::Error;
use crate::status::{NotableRequest, RequestFilter, RequestOutcome};

const FILTERS: [&str; 6] = ["id", "client", "since", "until", "cloud", "outcome"];
const NONE_YET: &str = "No request has failed, been refused or taken a second since the gateway started.";
const COLUMNS: &[&str] = &["When", "Client", "Request", "Outcome", "The cloud's answer", "Took"];

pub async fn list(request: ReadPage) -> PageResult {
    let filter = Filter::new(&request)
        .text(&request, "id", "Request id, the gateway's or the cloud's")
        .short_text(&request, "client", "Client")
        .times(&request)
        .clouds(&request)
        .list(&request, "outcome", "Outcome", &["failed", "refused", "slow"]);
    TablePage::render(Frame::live(&request, "Failed and slow requests"), filter, table(&request))
}

fn table(request: &PageRequest) -> Result<Table, Error> {
    let range = request.time_range()?;
    let filter = RequestFilter {
        id: request.given("id"),
        client: request.given("client"),
        cloud: request.chosen_cloud()?,
        outcome: request.parsed("outcome")?,
        since: range.since,
        until: range.until,
        before: request.parsed("before")?,
    };
    let page = request.state.status.notable_requests.list(&request.caller, &filter, ROWS_PER_PAGE);
    let rows = page.requests.iter().map(|notable| row(notable, request.now()));
    let table = Table::new(COLUMNS, rows, when_empty(request, &FILTERS, NONE_YET));
    Ok(table.with_pager(Pager::newest_first(&request.address, page.next)))
}

fn row(request: &NotableRequest, now: DateTime<Utc>) -> Row {
    let repeats = format!("and {} like it that minute", words::count(request.repeats));
    let calls = format!("{} cloud calls", words::amount(request.cloud_calls));
    let cells = [
        Cell::time_of_day(request.ended_at, now).note_if(request.repeats > 0, repeats),
        Cell::optional(request.client.as_ref()).note(request.user_agent.as_deref().unwrap_or_default()),
        what(request),
        outcome(request),
        Cell::optional(request.cloud_code.as_ref()).note(request.cloud_request_id.as_deref().unwrap_or_default()),
        Cell::text(words::seconds(request.seconds)).aligned().note_if(request.cloud_calls > 1.0, calls),
    ];
    // A caller may give one id to many requests.
    Row::new(format!("{} {}", request.id, request.ended_at.timestamp_micros()), cells)
}

fn what(request: &NotableRequest) -> Cell {
    let NotableRequest { method, path, action, cloud, .. } = request;
    // The path of an EC2 request or an RPC says less than its action, and that of any other says more.
    let text = match cloud {
        _ if !action.contains('/') => format!("{action} on {}", cloud.as_ref().unwrap_or(path)),
        Some(cloud) if !path.starts_with("/v1/clouds/") => format!("{method} {path} on {cloud}"),
        _ => format!("{method} {path}"),
    };
    let cell = Cell::text(text).code().note(&request.id);
    match &request.operation {
        Some(id) => cell.link(&Address::of("/operation").with("id", id)),
        None => cell,
    }
}

fn outcome(request: &NotableRequest) -> Cell {
    let tone = match request.outcome {
        RequestOutcome::Failed => Tone::Bad,
        RequestOutcome::Refused => Tone::Plain,
        RequestOutcome::Slow => Tone::Warn,
    };
    let word = request.code.clone().unwrap_or_else(|| words::name_of(&request.outcome));
    Cell::badge(format!("{} {word}", request.status), tone).note(request.detail.as_deref().unwrap_or_default())
}
