-- migrations/sqlite describes the columns. Ids are compared as bytes, which is quicker than any language's order.

CREATE TABLE inventories (
    cloud      TEXT PRIMARY KEY,
    crawled_at BIGINT NOT NULL,
    outdated   TEXT,
    saved_at   BIGINT NOT NULL
);

CREATE TABLE inventory_instances (
    cloud    TEXT NOT NULL,
    instance TEXT COLLATE "C" NOT NULL,
    xml      BYTEA NOT NULL,
    PRIMARY KEY (cloud, instance)
);

CREATE TABLE inventory_dictionaries (
    cloud      TEXT NOT NULL,
    id         BIGINT NOT NULL,
    dictionary BYTEA NOT NULL,
    PRIMARY KEY (cloud, id)
);

CREATE TABLE instance_histories (
    cloud          TEXT PRIMARY KEY,
    complete_since BIGINT NOT NULL
);

CREATE TABLE instance_changes (
    cloud          TEXT NOT NULL,
    changed_before BIGINT NOT NULL,
    instance       TEXT COLLATE "C" NOT NULL,
    changed_after  BIGINT NOT NULL,
    kind           TEXT NOT NULL,
    fields         TEXT NOT NULL,
    PRIMARY KEY (cloud, changed_before, instance, changed_after)
);

CREATE INDEX instance_changes_by_instance ON instance_changes (cloud, instance);

CREATE TABLE address_moves (
    cloud          TEXT NOT NULL,
    changed_before BIGINT NOT NULL,
    instance       TEXT COLLATE "C" NOT NULL,
    address        TEXT NOT NULL,
    changed_after  BIGINT NOT NULL,
    is_gain        BIGINT NOT NULL,
    PRIMARY KEY (cloud, changed_before, instance, address)
);

CREATE INDEX address_moves_by_address ON address_moves (cloud, address, changed_before, changed_after, is_gain);

ALTER TABLE proxied_writes ADD COLUMN names_all BIGINT NOT NULL DEFAULT 0;
