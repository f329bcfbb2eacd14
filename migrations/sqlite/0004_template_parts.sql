-- A copy of the caches that node templates are made from. Any row can be dropped: it is then looked up again.
CREATE TABLE template_parts (
    cloud       TEXT NOT NULL,
    -- `launch`, `machine` or `subnet`.
    kind        TEXT NOT NULL,
    key         TEXT NOT NULL,
    value       TEXT NOT NULL,
    observed_at INTEGER NOT NULL,
    PRIMARY KEY (cloud, kind, key)
) STRICT, WITHOUT ROWID;
