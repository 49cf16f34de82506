-- expires_at is in milliseconds since 1970. Once a hold has ended, it is when the row may be deleted.
CREATE TABLE IF NOT EXISTS hotcount_holds (
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    state TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    cart TEXT NOT NULL,
    PRIMARY KEY (name, id)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS hotcount_holds_held ON hotcount_holds (name, expires_at, id) WHERE state = 'held';
CREATE INDEX IF NOT EXISTS hotcount_holds_ended ON hotcount_holds (name, expires_at) WHERE state <> 'held';
