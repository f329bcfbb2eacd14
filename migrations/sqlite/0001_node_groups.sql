-- Times are milliseconds since 1970. JSON columns hold the records of src/model.

-- Groups registered through the API.
CREATE TABLE registrations (
    cloud      TEXT NOT NULL,
    node_group TEXT NOT NULL,
    min_size   INTEGER,
    max_size   INTEGER,
    PRIMARY KEY (cloud, node_group)
) STRICT, WITHOUT ROWID;

-- What was last known of each group. It is served while the cloud is down, and never pushed to the cloud.
CREATE TABLE node_groups (
    cloud       TEXT NOT NULL,
    node_group  TEXT NOT NULL,
    -- Rises with each save, so that a slow one cannot replace a later one.
    revision    INTEGER NOT NULL,
    observed_at INTEGER,
    target_size INTEGER,
    discovered  INTEGER NOT NULL,
    -- The gateway's own recent writes, which the cloud may not show yet.
    recent      TEXT NOT NULL,
    state       TEXT,
    PRIMARY KEY (cloud, node_group)
) STRICT;

CREATE TABLE resource_limits (
    cloud  TEXT NOT NULL PRIMARY KEY,
    limits TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE freezes (
    id     TEXT NOT NULL PRIMARY KEY,
    freeze TEXT NOT NULL
) STRICT;

CREATE TABLE operations (
    sequence   INTEGER PRIMARY KEY AUTOINCREMENT,
    id         TEXT NOT NULL UNIQUE,
    cloud      TEXT,
    node_group TEXT,
    client     TEXT NOT NULL,
    state      TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- The idempotency key that it holds, if any.
    key        TEXT,
    -- What is left to find out. Null once nothing is.
    tracking   TEXT,
    operation  TEXT NOT NULL
) STRICT;

CREATE INDEX operations_by_group ON operations (node_group, sequence);
CREATE INDEX operations_by_age ON operations (created_at);
CREATE INDEX operations_tracked ON operations (cloud) WHERE tracking IS NOT NULL;

CREATE TABLE idempotency_keys (
    client     TEXT NOT NULL,
    key        TEXT NOT NULL,
    request    BLOB NOT NULL,
    created_at INTEGER NOT NULL,
    reply      TEXT NOT NULL,
    UNIQUE (client, key)
) STRICT;

CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);
