-- expires_at is in milliseconds since 1970. Once a hold has ended, it is when the row may be deleted.
CREATE TABLE IF NOT EXISTS hotcount_holds (
    name text COLLATE "C" NOT NULL,
    id text COLLATE "C" NOT NULL,
    state text NOT NULL,
    expires_at bigint NOT NULL,
    cart text NOT NULL,
    PRIMARY KEY (name, id)
);
CREATE INDEX IF NOT EXISTS hotcount_holds_held ON hotcount_holds (name, expires_at, id) WHERE state = 'held';
CREATE INDEX IF NOT EXISTS hotcount_holds_ended ON hotcount_holds (name, expires_at) WHERE state <> 'held';
