-- One row per message: an alert that was withheld and then sent on the same day has two.
CREATE TABLE IF NOT EXISTS alerts (
    seq INTEGER PRIMARY KEY,
    alert_id TEXT NOT NULL,
    status TEXT NOT NULL,  -- 'sent', or why it was withheld
    subscriber_id TEXT NOT NULL,
    rule TEXT NOT NULL,
    model TEXT NOT NULL,
    as_of INTEGER NOT NULL,
    raised_on INTEGER NOT NULL,  -- the day, in the operator's zone
    raised_ms INTEGER NOT NULL,
    outcome INTEGER,  -- 1 came true, 0 did not, -1 the records cannot tell; NULL until judged
    customer TEXT,  -- whom the holdout was drawn for; set with the outcome
    message BLOB NOT NULL,
    UNIQUE (subscriber_id, alert_id, status)
);
-- One for each filter of the feed, so that none of them scans.
CREATE INDEX IF NOT EXISTS alerts_by_time ON alerts (raised_on, raised_ms);
CREATE INDEX IF NOT EXISTS alerts_by_rule ON alerts (rule, raised_on, raised_ms);
CREATE INDEX IF NOT EXISTS alerts_by_status ON alerts (status, raised_on, raised_ms);
CREATE INDEX IF NOT EXISTS alerts_by_both ON alerts (rule, status, raised_on, raised_ms);
CREATE INDEX IF NOT EXISTS alerts_to_judge ON alerts (model, outcome, as_of)
    WHERE status IN ('sent', 'holdout');

CREATE TABLE IF NOT EXISTS alert_counts (
    raised_on INTEGER, rule TEXT, model TEXT, status TEXT, count INTEGER NOT NULL,
    PRIMARY KEY (raised_on, rule, model, status)
) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS count_alert AFTER INSERT ON alerts BEGIN
    INSERT INTO alert_counts VALUES (new.raised_on, new.rule, new.model, new.status, 1)
    ON CONFLICT (raised_on, rule, model, status) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER IF NOT EXISTS uncount_alert AFTER DELETE ON alerts BEGIN
    UPDATE alert_counts SET count = count - 1
    WHERE (raised_on, rule, model, status) = (old.raised_on, old.rule, old.model, old.status);
END;

CREATE TABLE IF NOT EXISTS erasures (
    subscriber_id TEXT PRIMARY KEY, through INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS opt_outs (
    subscriber_id TEXT PRIMARY KEY, opted_out_ms INTEGER NOT NULL, opted_in_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE VIEW IF NOT EXISTS opted_out AS
    SELECT subscriber_id FROM opt_outs WHERE opted_out_ms >= opted_in_ms;

-- The setting under which the ids here are spelt; '' for none.
CREATE TABLE IF NOT EXISTS spelling (country TEXT NOT NULL);

CREATE TABLE IF NOT EXISTS offsets (
    topic TEXT, part INTEGER, next INTEGER NOT NULL,
    missed INTEGER NOT NULL DEFAULT 0,  -- deleted by Kafka before they were read
    PRIMARY KEY (topic, part)
) WITHOUT ROWID;

-- The last count of each step of time, at several lengths of step.
CREATE TABLE IF NOT EXISTS bands (
    step_s INTEGER, model TEXT, step INTEGER, at_s REAL NOT NULL, counts BLOB NOT NULL,
    PRIMARY KEY (step_s, model, step)
) WITHOUT ROWID;
