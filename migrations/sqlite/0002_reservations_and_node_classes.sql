-- Times are milliseconds since 1970. JSON columns hold the records of src/model.

-- The last sync of each reservation.
CREATE TABLE reservations (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    synced      TEXT NOT NULL,
    PRIMARY KEY (cloud, reservation)
) STRICT;

-- Launches, terminations, unavailable marks and counts set by hand, numbered in order of arrival.
CREATE TABLE reservation_reports (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    number      INTEGER NOT NULL,
    report      TEXT NOT NULL,
    PRIMARY KEY (cloud, reservation, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE reservation_claims (
    cloud       TEXT NOT NULL,
    reservation TEXT NOT NULL,
    id          TEXT NOT NULL,
    expires_at  INTEGER NOT NULL,
    claim       TEXT NOT NULL,
    UNIQUE (cloud, reservation, id)
) STRICT;

-- Which reservations a query last found, so that searches are answered after a restart during an outage.
CREATE TABLE reservation_listings (
    cloud     TEXT NOT NULL,
    query     TEXT NOT NULL,
    listed_at INTEGER NOT NULL,
    listing   TEXT NOT NULL,
    PRIMARY KEY (cloud, query)
) STRICT;

CREATE TABLE node_classes (
    cloud TEXT NOT NULL,
    name  TEXT NOT NULL,
    class TEXT NOT NULL,
    PRIMARY KEY (cloud, name)
) STRICT;
