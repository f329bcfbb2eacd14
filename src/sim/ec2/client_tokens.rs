//! `ClientToken`: a repeated write gets its first reply, and changes nothing.

use std::collections::{HashMap, VecDeque};

use super::actions::Handler;
use crate::sim::params::Params;
use crate::sim::wire::{Answer, Refusal, Reply, Request};
use crate::sim::world::World;

const MAX_REMEMBERED: usize = 10_000;

/// The action and the token.
type Key = (String, String);

#[derive(Default)]
pub struct ClientTokens {
    writes: HashMap<Key, FirstWrite>,
    oldest_first: VecDeque<Key>,
}

struct FirstWrite {
    params: Params,
    request_id: String,
    reply: String,
}

/// A write that was refused does not use up its token.
pub fn apply_once(world: &mut World, request: &Request, handler: Handler) -> Answer {
    let Some(token) = request.params.get("ClientToken").filter(|token| !token.is_empty()) else {
        return handler(world, request);
    };
    if token.len() > 64 || !token.is_ascii() {
        return Err(Refusal::new("InvalidParameterValue", "A client token has at most 64 ASCII characters."));
    }
    let key = (request.action.clone(), token.to_owned());
    if let Some(first) = world.client_tokens.writes.get(&key) {
        if !first.params.iter().eq(request.params.iter()) {
            let message = "Arguments on this idempotent request are inconsistent with those of a previous request.";
            return Err(Refusal::new("IdempotentParameterMismatch", message));
        }
        return Ok(Reply::xml(first.reply.replacen(&first.request_id, &request.id, 1)));
    }
    let reply = handler(world, request)?;
    let first = FirstWrite {
        params: request.params.clone(),
        request_id: request.id.clone(),
        reply: String::from_utf8_lossy(&reply.body).into_owned(),
    };
    let tokens = &mut world.client_tokens;
    tokens.writes.insert(key.clone(), first);
    tokens.oldest_first.push_back(key);
    if tokens.oldest_first.len() > MAX_REMEMBERED
        && let Some(oldest) = tokens.oldest_first.pop_front()
    {
        tokens.writes.remove(&oldest);
    }
    Ok(reply)
}
