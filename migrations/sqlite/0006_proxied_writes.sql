-- Writes that tools sent to EC2 through the proxy, each saved before it was sent.
CREATE TABLE proxied_writes (
    sequence         INTEGER PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    cloud            TEXT NOT NULL,
    client           TEXT NOT NULL,
    action           TEXT NOT NULL,
    created_at       INTEGER NOT NULL,
    -- `unknown`, `applied`, `failed` or `not_sent`.
    state            TEXT NOT NULL,
    -- A JSON list of ids.
    instances        TEXT NOT NULL,
    error_code       TEXT,
    cloud_request_id TEXT
) STRICT;

CREATE INDEX proxied_writes_by_client ON proxied_writes (client, sequence);
CREATE INDEX proxied_writes_by_time ON proxied_writes (created_at);
