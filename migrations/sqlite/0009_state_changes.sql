-- What the audit trail holds beside operations and proxied writes.
CREATE TABLE state_changes (
    sequence   INTEGER PRIMARY KEY,
    -- Null for the settings.
    cloud      TEXT,
    -- Empty for the settings.
    client     TEXT NOT NULL,
    topic      TEXT NOT NULL,
    action     TEXT NOT NULL,
    subject    TEXT,
    instance   TEXT,
    summary    TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

CREATE INDEX state_changes_by_share ON state_changes (topic, client, sequence);
CREATE INDEX state_changes_by_time ON state_changes (created_at);
CREATE INDEX state_changes_by_subject ON state_changes (subject, sequence);
CREATE INDEX state_changes_by_instance ON state_changes (instance) WHERE instance IS NOT NULL;
