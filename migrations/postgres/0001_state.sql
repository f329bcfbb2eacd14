-- The tables of migrations/sqlite, which describes their columns, and then those that only replicas need.
--
-- JSON is kept as text, because PostgreSQL's JSON types refuse some valid strings. Columns named `rowid` stand in for
-- SQLite's own.

-- Two of SQLite's functions, so that one statement passes many rows to either engine.
CREATE FUNCTION json_each(text) RETURNS TABLE (value jsonb) LANGUAGE sql IMMUTABLE
    AS 'SELECT jsonb_array_elements($1::jsonb)';
CREATE FUNCTION unhex(text) RETURNS bytea LANGUAGE sql IMMUTABLE
    AS 'SELECT decode($1, ''hex'')';

CREATE TABLE registrations (
    cloud      TEXT NOT NULL,
    node_group TEXT NOT NULL,
    min_size   BIGINT,
    max_size   BIGINT,
    PRIMARY KEY (cloud, node_group)
);

CREATE TABLE node_groups (
    cloud        TEXT NOT NULL,
    node_group   TEXT NOT NULL,
    revision     BIGINT NOT NULL,
    observed_at  BIGINT,
    target_size  BIGINT,
    discovered   BIGINT NOT NULL,
    recent       TEXT NOT NULL,
    state        TEXT,
    placeholders TEXT,
    PRIMARY KEY (cloud, node_group)
);

CREATE TABLE resource_limits (
    cloud  TEXT PRIMARY KEY,
    limits TEXT NOT NULL
);

CREATE TABLE freezes (
    rowid    BIGINT GENERATED ALWAYS AS IDENTITY,
    id       TEXT PRIMARY KEY,
    "freeze" TEXT NOT NULL
);

CREATE TABLE operations (
    sequence   BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    cloud      TEXT,
    node_group TEXT,
    client     TEXT NOT NULL,
    state      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    key        TEXT,
    tracking   TEXT,
    operation  TEXT NOT NULL
);

CREATE INDEX operations_by_group ON operations (node_group, sequence);
CREATE INDEX operations_by_client ON operations (client, sequence);
CREATE INDEX operations_by_state ON operations (state, sequence);
CREATE INDEX operations_by_age ON operations (created_at);
CREATE INDEX operations_tracked ON operations (cloud) WHERE tracking IS NOT NULL;

CREATE TABLE idempotency_keys (
    client     TEXT NOT NULL,
    key        TEXT NOT NULL,
    request    BYTEA NOT NULL,
    created_at BIGINT NOT NULL,
    reply      TEXT NOT NULL,
    PRIMARY KEY (client, key)
);

CREATE INDEX idempotency_keys_by_age ON idempotency_keys (created_at);

CREATE TABLE idempotency_key_counts (
    client TEXT PRIMARY KEY,
    keys   BIGINT NOT NULL
);

-- Its argument is 1 for keys that were added, and -1 for keys that were deleted.
CREATE FUNCTION count_idempotency_keys() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO idempotency_key_counts SELECT client, count(*) * TG_ARGV[0]::int FROM changed GROUP BY client
        ON CONFLICT (client) DO UPDATE SET keys = idempotency_key_counts.keys + excluded.keys;
    RETURN NULL;
END
$$;

CREATE TRIGGER idempotency_keys_added AFTER INSERT ON idempotency_keys
    REFERENCING NEW TABLE AS changed EXECUTE FUNCTION count_idempotency_keys('1');
CREATE TRIGGER idempotency_keys_deleted AFTER DELETE ON idempotency_keys
    REFERENCING OLD TABLE AS changed EXECUTE FUNCTION count_idempotency_keys('-1');

CREATE TABLE reservations (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    synced      TEXT NOT NULL,
    PRIMARY KEY (cloud, reservation)
);

CREATE TABLE reservation_reports (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    number      BIGINT NOT NULL,
    report      TEXT NOT NULL,
    PRIMARY KEY (cloud, reservation, number)
);

CREATE TABLE reservation_claims (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    id          TEXT NOT NULL,
    expires_at  BIGINT NOT NULL,
    claim       TEXT NOT NULL,
    PRIMARY KEY (cloud, reservation, id)
);

-- A `query` here, and a `key` in the next table, can be longer than a unique index allows.
CREATE TABLE reservation_listings (
    rowid     BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cloud     TEXT NOT NULL,
    query     TEXT NOT NULL,
    listed_at BIGINT NOT NULL,
    listing   TEXT NOT NULL
);

CREATE INDEX reservation_listings_by_query ON reservation_listings USING hash (query);

CREATE TABLE template_parts (
    rowid       BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cloud       TEXT NOT NULL,
    kind        TEXT NOT NULL,
    key         TEXT NOT NULL,
    value       TEXT NOT NULL,
    observed_at BIGINT NOT NULL
);

CREATE INDEX template_parts_by_key ON template_parts USING hash (key);

CREATE TABLE node_classes (
    cloud TEXT NOT NULL,
    name  TEXT NOT NULL,
    class TEXT NOT NULL,
    PRIMARY KEY (cloud, name)
);

CREATE TABLE read_times (
    cloud TEXT NOT NULL,
    kind  TEXT NOT NULL,
    times TEXT NOT NULL,
    PRIMARY KEY (cloud, kind)
);

CREATE TABLE cloud_identities (
    cloud    TEXT PRIMARY KEY,
    provider TEXT NOT NULL,
    region   TEXT NOT NULL,
    account  TEXT
);

CREATE TABLE proxied_writes (
    sequence         BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id               TEXT NOT NULL UNIQUE,
    cloud            TEXT NOT NULL,
    client           TEXT NOT NULL,
    action           TEXT NOT NULL,
    created_at       BIGINT NOT NULL,
    state            TEXT NOT NULL,
    instances        TEXT NOT NULL,
    error_code       TEXT,
    cloud_request_id TEXT
);

CREATE INDEX proxied_writes_by_client ON proxied_writes (client, sequence);
CREATE INDEX proxied_writes_by_time ON proxied_writes (created_at);

CREATE TABLE sessions (
    id        BYTEA PRIMARY KEY,
    client    TEXT NOT NULL,
    token     BYTEA NOT NULL,
    opened_at BIGINT NOT NULL,
    used_at   BIGINT NOT NULL
);

-- Each running gateway, as JSON. It counts as gone once `expires_at` has passed.
CREATE TABLE replicas (
    id         TEXT PRIMARY KEY,
    replica    TEXT NOT NULL,
    expires_at TIMESTAMPTZ NOT NULL
);

-- Which replica is active. The epoch rises each time the lease is taken.
CREATE TABLE leases (
    scope      TEXT PRIMARY KEY,
    epoch      BIGINT NOT NULL,
    holder     TEXT,
    expires_at TIMESTAMPTZ NOT NULL
);

-- Every transaction that writes counts itself here, under its epoch. The row is apart from the lease, so that no
-- renewal waits for a write.
CREATE TABLE fences (
    scope   TEXT PRIMARY KEY,
    epoch   BIGINT NOT NULL,
    commits BIGINT NOT NULL
);

INSERT INTO leases VALUES ('gateway', 0, NULL, '-infinity');
INSERT INTO fences VALUES ('gateway', 0, 0);
