-- expires_at is in milliseconds since 1970. Once a hold has ended, it is when the row may be deleted.
CREATE TABLE IF NOT EXISTS hotcount_holds (
    name varbinary(128) NOT NULL,
    id varbinary(128) NOT NULL,
    state varbinary(16) NOT NULL,
    expires_at bigint NOT NULL,
    cart mediumblob NOT NULL,
    PRIMARY KEY (name, id),
    INDEX hotcount_holds_expiry (name, state, expires_at, id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;
