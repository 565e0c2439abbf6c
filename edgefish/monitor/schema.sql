-- Format 1. Times are seconds since the Unix epoch, shares are 0 to 1, and NULL is "does not apply".

CREATE TABLE settings (
    key TEXT PRIMARY KEY,
    value TEXT NOT NULL                 -- JSON
);

-- One row each time that a camera or a file is opened.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY,             -- random, so it also identifies the source in copies of the store
    device TEXT NOT NULL,
    tank TEXT NOT NULL,
    camera TEXT NOT NULL,
    location TEXT NOT NULL,
    recording TEXT,                     -- identifies a file's content (before any "-": its beginning); NULL if live
    trail TEXT NOT NULL DEFAULT '',     -- checksums of ever more of a video file, as far as it was watched
    region TEXT NOT NULL,               -- JSON: left, top, right and bottom of what was watched
    model TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    accuracy TEXT NOT NULL,             -- JSON
    synthetic INTEGER NOT NULL,
    per_fish INTEGER NOT NULL,          -- 0: its passages are pictures
    opened REAL NOT NULL,
    added REAL NOT NULL,                -- when this row was written; rises even if the clock steps back
    closed REAL,
    complete INTEGER NOT NULL DEFAULT 0,
    frames INTEGER NOT NULL DEFAULT 0,
    records INTEGER NOT NULL DEFAULT 0  -- tells the later of two copies
);
CREATE INDEX sources_by_recording ON sources (recording);
CREATE INDEX sources_by_age ON sources (added);

CREATE TABLE frames (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL,            -- 0, 1, 2... within the source
    frame INTEGER NOT NULL,             -- the camera's count, which includes dropped frames
    time REAL NOT NULL,
    position REAL NOT NULL,
    state TEXT NOT NULL,
    fish INTEGER NOT NULL,
    age REAL,
    lesion_area REAL,
    body_area REAL,
    share_of_body REAL,
    share_of_picture REAL,
    lesion_count INTEGER,
    irregularity REAL,
    disease TEXT,
    confidence REAL,
    PRIMARY KEY (source, number)
) WITHOUT ROWID;

CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    lot INTEGER NOT NULL,               -- uniform below 2^52, and the same when a file is run again
    start REAL NOT NULL,
    stop REAL NOT NULL,
    verdict TEXT NOT NULL,              -- lesion, healthy or not_assessable
    reason TEXT,
    views INTEGER NOT NULL,
    disease TEXT,
    share_of_body REAL,
    share_of_picture REAL,
    lesion_count INTEGER,
    irregularity REAL,
    confidence REAL,
    doubtful INTEGER NOT NULL,
    per_view TEXT NOT NULL              -- JSON: a list per view, of the frames table's lesion_area to confidence
);
CREATE INDEX passages_by_time ON passages (source, start, verdict);
CREATE INDEX passages_by_lot ON passages (lot);

-- Stretches of one state, none much longer than a quarter of an hour.
CREATE TABLE coverage (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL,
    start REAL NOT NULL,
    stop REAL NOT NULL,
    state TEXT NOT NULL,                -- anything but ok is "not seen"
    frames INTEGER NOT NULL,
    dropped INTEGER NOT NULL,
    detail TEXT,
    PRIMARY KEY (source, number)
) WITHOUT ROWID;

CREATE TABLE pictures (
    passage INTEGER PRIMARY KEY REFERENCES passages ON DELETE CASCADE,
    rank REAL NOT NULL,                 -- the lowest goes first at the cap
    bytes INTEGER NOT NULL,
    classes TEXT NOT NULL,              -- JSON
    mask BLOB NOT NULL,                 -- PNG of class ids; transparent where another fish is nearer
    photo BLOB NOT NULL                 -- JPEG with nothing drawn on it
);
CREATE INDEX pictures_by_rank ON pictures (rank, bytes);

-- A person's answers. They are never deleted, and count while a passage has their lot.
CREATE TABLE reviews (
    lot INTEGER PRIMARY KEY,
    answer TEXT NOT NULL,               -- lesion, healthy or unsure
    time REAL NOT NULL
);

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    subject TEXT NOT NULL,              -- tank:NAME or camera:TANK/NAME
    raised INTEGER NOT NULL,            -- 0: the all-clear
    time REAL NOT NULL,
    message TEXT NOT NULL               -- JSON, as sent
);
CREATE INDEX alerts_by_subject ON alerts (subject, id);

CREATE TABLE outbox (
    channel TEXT NOT NULL,              -- mqtt or webhook
    alert INTEGER NOT NULL REFERENCES alerts ON DELETE CASCADE,
    PRIMARY KEY (channel, alert)
) WITHOUT ROWID;
