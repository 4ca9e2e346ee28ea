BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE appeals (
	decision_id TEXT NOT NULL,
	number INTEGER NOT NULL,
	at DATETIME NOT NULL,
	outcome TEXT NOT NULL,
	verdict_seconds FLOAT,
	PRIMARY KEY (decision_id, number)
);
INSERT INTO "appeals" VALUES('6b86b273ff34fce19d6b804eff5a3f57',0,'2027-01-01 08:55:35.643950','upheld',5.0);
CREATE TABLE content_terms (
	decision_id TEXT NOT NULL,
	term TEXT NOT NULL,
	PRIMARY KEY (decision_id, term)
);
INSERT INTO "content_terms" VALUES('6b86b273ff34fce19d6b804eff5a3f57','0a63375c7ac3fe064f06cefe3fb1dfda');
INSERT INTO "content_terms" VALUES('6b86b273ff34fce19d6b804eff5a3f57','id 1');
INSERT INTO "content_terms" VALUES('d4735e3a265e16eee03f59718b9b5d03','3d04b59c26b43b81b68d4e91238390d0');
INSERT INTO "content_terms" VALUES('d4735e3a265e16eee03f59718b9b5d03','id 2');
CREATE TABLE contents (
	decision_id TEXT NOT NULL,
	at DATETIME NOT NULL,
	content TEXT NOT NULL,
	PRIMARY KEY (decision_id)
);
INSERT INTO "contents" VALUES('6b86b273ff34fce19d6b804eff5a3f57','2027-01-01 08:55:25.649484','{"id":"1","texts":["Send any amount of bitcoin to this wallet and get double back, guaranteed profit"],"context":{"room":"help"},"truncated":false}');
INSERT INTO "contents" VALUES('d4735e3a265e16eee03f59718b9b5d03','2027-01-01 08:55:25.649570','{"id":"2","texts":["Nobody likes you, you stupid waste of air"],"context":null,"truncated":false}');
CREATE TABLE decisions (
	decision_id TEXT NOT NULL,
	at DATETIME NOT NULL,
	id TEXT NOT NULL,
	author TEXT,
	action TEXT NOT NULL,
	status TEXT NOT NULL,
	classes TEXT NOT NULL,
	escalated BOOLEAN NOT NULL,
	verdict_seconds FLOAT, folded_author TEXT, format INTEGER,
	PRIMARY KEY (decision_id)
);
INSERT INTO "decisions" VALUES('6b86b273ff34fce19d6b804eff5a3f57','2027-01-01 08:55:25.649484','1','user-1','block','reviewed','["shop/crypto_scam"]',1,4.994466,'user-1',2);
INSERT INTO "decisions" VALUES('d4735e3a265e16eee03f59718b9b5d03','2027-01-01 08:55:25.649570','2',NULL,'allow','pending','[]',1,NULL,NULL,2);
CREATE TABLE events (
	decision_id TEXT NOT NULL,
	position TEXT NOT NULL,
	at DATETIME NOT NULL,
	entry TEXT NOT NULL,
	PRIMARY KEY (decision_id, position)
);
INSERT INTO "events" VALUES('6b86b273ff34fce19d6b804eff5a3f57','1798793726081-0','2027-01-01 08:55:30.643950','{"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","at":"2027-01-01T08:55:30.643950Z","event":"verdict","by":"ana","revision":1798793730643,"action":"block"}');
INSERT INTO "events" VALUES('6b86b273ff34fce19d6b804eff5a3f57','1798793726083-0','2027-01-01 08:55:35.643950','{"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","at":"2027-01-01T08:55:35.643950Z","event":"appeal","by":"platform","revision":1798793730643,"action":"block"}');
INSERT INTO "events" VALUES('6b86b273ff34fce19d6b804eff5a3f57','1798793726084-0','2027-01-01 08:55:40.643950','{"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","at":"2027-01-01T08:55:40.643950Z","event":"verdict","by":"ben","revision":1798793740643,"action":"block"}');
CREATE TABLE facets (
	decision_id TEXT NOT NULL,
	label TEXT NOT NULL,
	moderator TEXT NOT NULL,
	action TEXT NOT NULL,
	at DATETIME NOT NULL,
	author TEXT,
	PRIMARY KEY (decision_id, label, moderator)
);
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','','ana','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','','ben','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','shop/crypto_scam','','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','shop/crypto_scam','ana','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','shop/crypto_scam','ben','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','crypto_scam','','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','crypto_scam','ana','block','2027-01-01 08:55:25.649484','user-1');
INSERT INTO "facets" VALUES('6b86b273ff34fce19d6b804eff5a3f57','crypto_scam','ben','block','2027-01-01 08:55:25.649484','user-1');
CREATE TABLE measures (
	decision_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	change TEXT NOT NULL, 
	action TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	moderator TEXT, 
	on_appeal BOOLEAN NOT NULL, 
	PRIMARY KEY (decision_id, number)
);
INSERT INTO "measures" VALUES('6b86b273ff34fce19d6b804eff5a3f57',0,'2027-01-01 08:55:25.649484','taken','flag','model',NULL,0);
INSERT INTO "measures" VALUES('6b86b273ff34fce19d6b804eff5a3f57',1,'2027-01-01 08:55:30.643950','taken','block','person','ana',0);
CREATE TABLE progress (
	id INTEGER NOT NULL,
	topic_prefix TEXT,
	log_position TEXT,
	PRIMARY KEY (id)
);
INSERT INTO "progress" VALUES(1,'holue','1798793726084-0');
CREATE TABLE revisions (
	decision_id TEXT NOT NULL,
	revision BIGINT NOT NULL,
	decided_at DATETIME NOT NULL,
	decision TEXT NOT NULL,
	"key" BLOB,
	PRIMARY KEY (decision_id, revision, decided_at)
);
INSERT INTO "revisions" VALUES('6b86b273ff34fce19d6b804eff5a3f57',0,'2027-01-01 08:55:25.649484','{"schema_version":1,"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","revision":0,"decided_at":"2027-01-01T08:55:25.649484Z","id":"1","item_at":"2027-01-01T08:55:25.649484Z","context":null,"status":"pending","action":"flag","p_error":0.9,"reasons":["uncertain"],"matches":[{"gallery":"shop","version":2,"label":"crypto_scam","action":"block","score":0.3,"threshold":0.29,"kappa":400.0,"kl1":1.0,"kl2":9.0,"p_error":0.9,"reasons":["uncertain"],"candidates":[{"label":"crypto_scam","score":0.3,"threshold":0.29,"log_likelihood":1.0}]}],"author":"user-1"}',X'6B6579');
INSERT INTO "revisions" VALUES('d4735e3a265e16eee03f59718b9b5d03',0,'2027-01-01 08:55:25.649570','{"schema_version":1,"decision_id":"d4735e3a265e16eee03f59718b9b5d03","revision":0,"decided_at":"2027-01-01T08:55:25.649570Z","id":"2","item_at":"2027-01-01T08:55:25.649570Z","context":null,"status":"pending","action":"allow","p_error":0.4,"reasons":["uncertain"],"matches":[{"gallery":"shop","version":2,"label":null,"action":"allow","score":0.3,"threshold":0.29,"kappa":400.0,"kl1":1.0,"kl2":9.0,"p_error":0.4,"reasons":["uncertain"],"candidates":[{"label":"crypto_scam","score":0.3,"threshold":0.29,"log_likelihood":1.0}]}]}',X'6B6579');
INSERT INTO "revisions" VALUES('6b86b273ff34fce19d6b804eff5a3f57',1798793730643,'2027-01-01 08:55:30.643950','{"schema_version":1,"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","revision":1798793730643,"decided_at":"2027-01-01T08:55:30.643950Z","id":"1","item_at":"2027-01-01T08:55:25.649484Z","context":null,"status":"reviewed","action":"block","p_error":0.0,"reasons":["uncertain","reviewed"],"matches":[{"gallery":"shop","version":2,"label":"crypto_scam","action":"block","score":0.3,"threshold":0.29,"kappa":400.0,"kl1":1.0,"kl2":9.0,"p_error":0.0,"reasons":["reviewed"],"candidates":[{"label":"crypto_scam","score":0.3,"threshold":0.29,"log_likelihood":1.0}]}],"author":"user-1"}',X'6B6579');
INSERT INTO "revisions" VALUES('6b86b273ff34fce19d6b804eff5a3f57',1798793740643,'2027-01-01 08:55:40.643950','{"schema_version":1,"decision_id":"6b86b273ff34fce19d6b804eff5a3f57","revision":1798793740643,"decided_at":"2027-01-01T08:55:40.643950Z","id":"1","item_at":"2027-01-01T08:55:25.649484Z","context":null,"status":"reviewed","action":"block","p_error":0.0,"reasons":["uncertain","reviewed"],"matches":[{"gallery":"shop","version":2,"label":"crypto_scam","action":"block","score":0.3,"threshold":0.29,"kappa":400.0,"kl1":1.0,"kl2":9.0,"p_error":0.0,"reasons":["reviewed"],"candidates":[{"label":"crypto_scam","score":0.3,"threshold":0.29,"log_likelihood":1.0}]}],"author":"user-1"}',X'6B6579');
CREATE INDEX ix_events_at ON events (at);
CREATE INDEX ix_contents_at ON contents (at);
CREATE INDEX ix_content_terms_term ON content_terms (term);
CREATE INDEX ix_decisions_id ON decisions (id);
CREATE INDEX ix_decisions_at ON decisions (at, decision_id);
CREATE INDEX ix_decisions_action ON decisions (action, at, decision_id);
CREATE INDEX ix_decisions_author ON decisions (author, at, decision_id);
CREATE INDEX ix_facets_author ON facets (author, label, moderator, at, action);
CREATE INDEX ix_facets_at ON facets (label, moderator, at, decision_id);
CREATE INDEX ix_facets_action ON facets (label, moderator, action, at, decision_id);
CREATE INDEX ix_appeals_at ON appeals (at);
CREATE INDEX ix_decisions_verdicts ON decisions (at, verdict_seconds) WHERE verdict_seconds IS NOT NULL;
CREATE INDEX ix_decisions_folded_author ON decisions (folded_author, author);
CREATE INDEX ix_decisions_outdated ON decisions (at) WHERE format IS NULL;
CREATE INDEX ix_measures_at ON measures (at);
COMMIT;
