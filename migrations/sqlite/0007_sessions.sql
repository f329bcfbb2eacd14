-- Browsers that have signed in. Neither a cookie nor a token can be made from a row.
CREATE TABLE sessions (
    -- The digest of the cookie.
    id        BLOB NOT NULL PRIMARY KEY,
    client    TEXT NOT NULL,
    -- The digest of `id` and the token that opened it.
    token     BLOB NOT NULL,
    opened_at INTEGER NOT NULL,
    used_at   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
