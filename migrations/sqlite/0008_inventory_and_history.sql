-- A cloud's stored instances are whole only while it has a row here.
CREATE TABLE inventories (
    cloud      TEXT PRIMARY KEY,
    -- Every instance was read at this time or later.
    crawled_at INTEGER NOT NULL,
    -- A JSON list of the ids that are known to have changed since their rows were read. Null if any may have.
    outdated   TEXT,
    -- When that list was written.
    saved_at   INTEGER NOT NULL
) STRICT;

CREATE TABLE inventory_instances (
    cloud    TEXT NOT NULL,
    instance TEXT NOT NULL,
    -- One zstd frame: the element of its reservation, holding this instance alone. It names its dictionary.
    xml      BLOB NOT NULL,
    PRIMARY KEY (cloud, instance)
) STRICT;

CREATE TABLE inventory_dictionaries (
    cloud      TEXT NOT NULL,
    id         INTEGER NOT NULL,
    dictionary BLOB NOT NULL,
    PRIMARY KEY (cloud, id)
) STRICT;

CREATE TABLE instance_histories (
    cloud          TEXT PRIMARY KEY,
    -- No change that was seen after this time is missing.
    complete_since INTEGER NOT NULL
) STRICT;

CREATE TABLE instance_changes (
    cloud          TEXT NOT NULL,
    changed_before INTEGER NOT NULL,
    instance       TEXT NOT NULL,
    changed_after  INTEGER NOT NULL,
    -- `arrived`, `changed` or `departed`.
    kind           TEXT NOT NULL,
    -- JSON.
    fields         TEXT NOT NULL,
    -- With both times, so that a search by time reads no row that it leaves out.
    PRIMARY KEY (cloud, changed_before, instance, changed_after)
) STRICT;

CREATE INDEX instance_changes_by_instance ON instance_changes (cloud, instance);

-- Each address that a change gave to its instance, or took from it.
CREATE TABLE address_moves (
    cloud          TEXT NOT NULL,
    changed_before INTEGER NOT NULL,
    instance       TEXT NOT NULL,
    address        TEXT NOT NULL,
    changed_after  INTEGER NOT NULL,
    is_gain        INTEGER NOT NULL,
    PRIMARY KEY (cloud, changed_before, instance, address)
) STRICT, WITHOUT ROWID;

CREATE INDEX address_moves_by_address ON address_moves (cloud, address, changed_before, changed_after, is_gain);

-- Whether `instances` has all that the write may have changed.
ALTER TABLE proxied_writes ADD COLUMN names_all INTEGER NOT NULL DEFAULT 0;
