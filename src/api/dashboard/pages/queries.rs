//! What each client asks, and what that costs.

use super::filter::{Filter, TablePage, when_empty};
use crate::api::dashboard::request::{PageRequest, ReadPage};
use crate::api::dashboard::response::PageResult;
use crate::api::dashboard::view::{Address, Cell, Frame, Page, Row, Table, Tone, words};
use crate::error::Error;
use crate::status::{QueryFilter, QueryOrder, QueryStats};

const NONE_YET: &str = "No client has asked about a cloud in this span.";
const COLUMNS: &[&str] = &["Client", "Query", "Requests", "Hit rate", "Cloud calls", "To save calls"];

pub async fn list(request: ReadPage) -> PageResult {
    let mut filter = Filter::new(&request).text(&request, "client", "Client").clouds(&request).choice(
        &request,
        "order",
        "Most",
        &["calls", "requests"],
    );
    filter.hidden.extend(request.given("span").map(|span| ("span", span.to_owned())));
    TablePage::render(Frame::with_charts(&request, "Queries"), filter, table(&request))
}

fn table(request: &PageRequest) -> Result<Table, Error> {
    let order = request.parsed("order")?.unwrap_or(QueryOrder::Calls);
    let filter = QueryFilter { client: request.given("client"), cloud: request.chosen_cloud()?, order };
    let queries = request.state.status.queries(&request.caller, &filter, Some(request.period()));
    let most_calls = queries.iter().map(|query| query.cloud_calls).fold(0.0, f64::max);
    let row = |query: &QueryStats| {
        let cells = [
            Cell::text(&query.client).note(query.user_agent.as_deref().unwrap_or_default()),
            what(query),
            requests(query),
            Cell::optional(query.hit_rate.map(words::percent)).aligned(),
            Cell::text(words::amount(query.cloud_calls)).meter(query.cloud_calls, most_calls, Tone::Accent),
            Cell::optional(query.advice.as_ref().map(|advice| words::sentence(advice).replace('`', ""))),
        ];
        Row::new(query.key.to_string(), cells)
    };
    let page = Page::numbered(&request.address, queries);
    Ok(Table::paged(COLUMNS, page, row, when_empty(request, &["client", "cloud"], NONE_YET)))
}

fn what(query: &QueryStats) -> Cell {
    let mut notes = vec![query.cloud.clone().unwrap_or_else(|| "several clouds".to_owned())];
    notes.extend(query.by_id.then(|| "by id".to_owned()));
    notes.extend((!query.filters.is_empty()).then(|| format!("filtered by {}", query.filters.join(", "))));
    Cell::text(query.action.replace("/v1/clouds/{cloud}/", "")).code().note(notes.join(" · "))
}

fn requests(query: &QueryStats) -> Cell {
    let cell = Cell::count(query.requests);
    if query.failed == 0 {
        return cell;
    }
    let failures = Address::of("/requests").with("client", &query.client).with("outcome", "failed");
    cell.link(&failures).note(format!("{} failed", words::count(query.failed)))
}
