-- How many idempotency keys each client holds. Rows that REPLACE deletes fire no trigger, so keys are upserted.
CREATE TABLE idempotency_key_counts (
    client TEXT NOT NULL PRIMARY KEY,
    keys   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO idempotency_key_counts SELECT client, count(*) FROM idempotency_keys GROUP BY client;

CREATE TRIGGER idempotency_key_added AFTER INSERT ON idempotency_keys BEGIN
    INSERT INTO idempotency_key_counts VALUES (new.client, 1) ON CONFLICT DO UPDATE SET keys = keys + 1;
END;

CREATE TRIGGER idempotency_key_deleted AFTER DELETE ON idempotency_keys BEGIN
    UPDATE idempotency_key_counts SET keys = keys - 1 WHERE client = old.client;
END;

CREATE INDEX operations_by_client ON operations (client);
CREATE INDEX operations_by_state ON operations (state);

-- When the records of one kind were last read and found as they are stored: a JSON object of times, each with its ids.
CREATE TABLE read_times (
    cloud TEXT NOT NULL,
    kind  TEXT NOT NULL,
    times TEXT NOT NULL,
    PRIMARY KEY (cloud, kind)
) STRICT;

-- Where the rows of each cloud name came from. A name without a row here takes the identity that it next starts with.
CREATE TABLE cloud_identities (
    cloud    TEXT NOT NULL PRIMARY KEY,
    provider TEXT NOT NULL,
    region   TEXT NOT NULL,
    -- Null until the cloud has told it.
    account  TEXT
) STRICT, WITHOUT ROWID;
