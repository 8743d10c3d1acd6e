CREATE TABLE ledger (key TEXT PRIMARY KEY, account TEXT, amount INTEGER);
INSERT INTO ledger VALUES ('opening stock', 'stock', 10), ('opening money', 'money', 1000), ('rack', 'rack space', 1);
