CREATE TABLE hotcount_holds (
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    state TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    cart TEXT NOT NULL,
    PRIMARY KEY (name, id)
) WITHOUT ROWID;
CREATE INDEX hotcount_holds_held ON hotcount_holds (name, expires_at, id) WHERE state = 'held';
CREATE INDEX hotcount_holds_ended ON hotcount_holds (name, expires_at) WHERE state <> 'held';
CREATE TABLE downloads (version integer, country varchar(2), n bigint, PRIMARY KEY (version, country));

INSERT INTO hotcount_names VALUES
    ('api', 'limits', 'text', '', 'day'),
    ('daily', 'history', 'text', '', 'day in Etc/GMT'),
    ('downloads', 'counters', 'integer,text', '"main"."downloads"."n"', '"version","country"'),
    ('imported', 'counters', 'integer', '', ''),
    ('pairs', 'counters', 'integer,text', '', ''),
    ('shop', 'stock', 'text', '', ''),
    ('triples', 'counters', 'integer,bytes,uuid', '', ''),
    ('users', 'counters', 'uuid', '', '');
INSERT INTO hotcount_counters VALUES
    ('api', '$TODAY:ada', 24, NULL),
    ('api', '$TODAY:bob', 5, NULL),
    ('daily', '$TODAY:/a', 4, NULL),
    ('daily', '$TODAY:/b', 9, NULL),
    ('daily', '$YESTERDAY:/a', 3, NULL),
    ('imported', '0', 3334, NULL),
    ('imported', '1', 3333, NULL),
    ('imported', '2', 3333, NULL),
    ('pairs', '[18446744073709551615,"я \"q\""]', 5, NULL),
    ('shop', 'a', 94, NULL),
    ('shop', 'b', 67, NULL),
    ('triples', '[-1,"00ff","01234567-89ab-cdef-0123-456789abcdef"]', -6, NULL),
    ('users', '01234567-89ab-cdef-0123-456789abcdef', 107, NULL);
INSERT INTO hotcount_ledger VALUES
    ('000000000000000000000000000000c1', 1, '[]', 7258118400000),
    ('000000000000000000000000000000c2', 1, '[]', 7258118400000),
    ('000000000000000000000000000000c3', 3, '[]', 7258118400000),
    ('33ab3cf6124f9bd3298e33d693c2a295', 0, '[]', 7258118400000),
    ('78bd63e3ce40d4394fd6a06f89420793', 0, '[]', 7258118400000),
    ('7b48c2f301f037c5c1db9733f81e42f0', 1, '[]', 7258118400000),
    ('b51bf7643405e85aa16e35a08d3e835f', 0, '[]', 7258118400000);
INSERT INTO hotcount_requests VALUES ('api', '$TODAY:ada', 'leases', '{"leased":16}', 7258118400000);
INSERT INTO hotcount_holds VALUES
    ('shop', 'cancelled', 'cancelled', 7258118400000, '[["a",8]]'),
    ('shop', 'confirmed', 'confirmed', 7258118400000, '[["a",4]]'),
    ('shop', 'due', 'held', 1577836800000, '[["b",32]]'),
    ('shop', 'early', 'cancelled', 7258118400000, '[]'),
    ('shop', 'expired', 'expired', 7258118400000, '[["a",16]]'),
    ('shop', 'open', 'held', 7258118400000, '[["a",2],["b",1]]');
INSERT INTO downloads VALUES (1, 'ca', 8);
