"""Records each application, takes the report's first fix, and runs it with that fix at +12 ms.

An application is given a scenario and `before` or `fixed`, and the server in its environment. Its
fixed form is the catalogue's remedy as written. It prints what it read, which must not change, and
neither may the tables. The password is taken from SQLHOP_PASSWORD.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pymssql

HERE = Path(__file__).parent
RTT, TOLERANCE = "12ms", 0.25
APPS = {
    "Hibernate": ["java", "HibernateApp"],
    "Django": [sys.executable, HERE / "django_app.py"],
    "SQLAlchemy": [sys.executable, HERE / "sqlalchemy_app.py"],
    "Sequelize": ["node", HERE / "sequelize_app.js"],
}
CASES = [
    ("Hibernate", "pages", "hibernate-batch-fetch"),
    ("Hibernate", "inserts", "hibernate-sequence"),
    ("Django", "pages", "django-prefetch"),
    ("Django", "upserts", "django-in-bulk-update"),
    ("Django", "inserts", "django-bulk-create"),
    ("SQLAlchemy", "pages", "sqlalchemy-selectinload"),
    ("SQLAlchemy", "inserts", "sqlalchemy-bulk-insert"),
    ("SQLAlchemy", "frame", "pandas-multi"),
    ("Sequelize", "pages", "sequelize-include"),
    ("Sequelize", "invoices", "sequelize-bulk-create-both"),
]
# Columns, and rows by their number.
READ = {
    "customer": ("name varchar(20)", 240, lambda i: f"'customer {i}'"),
    "product": ("price int", 720, lambda i: i % 97),
    "orders": ("customer_id int", 240, lambda i: i),
    "order_line": ("order_id int, product_id int", 720, lambda i: f"{i // 3}, {i}"),
}
# Columns with a constraint, and what the table's trigger writes to `audit`.
WRITTEN = {
    "stock": ("id int PRIMARY KEY, qty int CHECK (qty >= 0)", "qty"),
    "ledger": (
        "id bigint {key} PRIMARY KEY, account varchar(20), amount int CHECK (amount >= 0)",
        "amount",
    ),
    "invoice": (
        "id int IDENTITY PRIMARY KEY, ref varchar(20) UNIQUE NOT NULL",
        "LEN(ref)",
    ),
    "invoice_line": (
        "id int IDENTITY PRIMARY KEY, invoice_id int, amount int CHECK (amount >= 0)",
        "amount",
    ),
}
CONTENTS = [
    "SELECT * FROM stock",
    "SELECT account, amount FROM ledger",
    "SELECT ref, amount FROM invoice i LEFT JOIN invoice_line l ON l.invoice_id = i.id",
    "SELECT * FROM audit",
]


def create_read_tables(db):
    for table, (columns, count, row) in READ.items():
        rows = ", ".join(f"({i}, {row(i)})" for i in range(count))
        db.execute(f"DROP TABLE IF EXISTS {table}")
        db.execute(
            f"CREATE TABLE {table} (id int PRIMARY KEY, {columns}); INSERT {table} VALUES {rows}"
        )
    db.execute("CREATE INDEX by_order ON order_line (order_id)")


def reset(db, sequence):
    for table in [*WRITTEN, "audit"]:
        db.execute(f"DROP TABLE IF EXISTS {table}")
    db.execute(
        "DROP SEQUENCE IF EXISTS row_seq; CREATE SEQUENCE row_seq START WITH 100 INCREMENT BY 100"
    )
    db.execute("CREATE TABLE audit (what varchar(20), amount int)")
    for table, (columns, noted) in WRITTEN.items():
        db.execute(
            f"CREATE TABLE {table} ({columns.format(key='' if sequence else 'IDENTITY')})"
        )
        if table == "stock":
            db.execute(
                "INSERT stock VALUES " + ", ".join(f"({i}, 1)" for i in range(200))
            )
        db.execute(
            f"CREATE TRIGGER {table}_audit ON {table} AFTER INSERT, UPDATE AS BEGIN SET NOCOUNT ON;"
            f" INSERT audit SELECT '{table}', {noted} FROM inserted END"
        )


def record(args, db, case, form, capture):
    """Returns what the application printed, and the tables that it left."""
    framework, scenario, remedy = case
    reset(db, sequence=form == "fixed" and remedy == "hibernate-sequence")
    printed = capture.with_suffix(".txt")
    proxy = [
        args.sqlhop,
        "proxy",
        "--upstream",
        f"{args.host},{args.port}",
        "--trust-server-cert",
    ]
    link = ["--rtt", RTT] if form == "fixed" else []
    job = ["sh", "-c", '"$@" >"$0"', printed, *APPS[framework], scenario, form]
    env = {**os.environ, "APP_USER": args.user, "APP_DATABASE": args.database}
    command = [*proxy, *link, "--capture", capture, "--force", "--", *job]
    ran = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if ran.returncode:
        sys.exit(f"{framework} {scenario} {form} failed:\n{ran.stderr}")
    tables = []
    for query in CONTENTS:
        db.execute(query)
        tables.append(sorted(db.fetchall()))
    return printed.read_text(), tables


def report(args, capture):
    command = [
        args.sqlhop,
        "report",
        capture,
        "--rtt",
        RTT,
        "--threads",
        "serial",
        "--json",
    ]
    return json.loads(subprocess.check_output(command))


def measure(args, db, case, folder):
    before, after = (folder / f"{case[2]}-{form}.hop" for form in ("before", "fixed"))
    left = record(args, db, case, "before", before)
    same = record(args, db, case, "fixed", after) == left and (left[0] or left[1][-1])
    was, now = report(args, before), report(args, after)
    fix = was["fixes"][0]
    if fix["remedy_id"] != case[2]:
        sys.exit(
            f"{case[0]} {case[1]}: the first fix is {fix['remedy_id']}, and not {case[2]}"
        )
    times = [was["focus"]["predicted_s"], fix["leaves_s"], now["span_s"]]
    return (
        times,
        bool(same),
        f"{fix['remedy']} | {was['requests']:,} to {now['requests']:,}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("host", "port", "user", "database"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--sqlhop", default="target/release/sqlhop")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many")
    parser.add_argument(
        "--only", default="", help="only remedies whose id has this in it"
    )
    parser.add_argument("--keep", type=Path, help="a folder to leave the captures in")
    args = parser.parse_args()
    password = os.environ["SQLHOP_PASSWORD"]
    db = pymssql.connect(
        args.host, args.user, password, args.database, port=args.port, autocommit=True
    ).cursor()
    create_read_tables(db)
    print(
        "| framework | first fix | requests | unfixed | promised | obtained | error | same rows |"
    )
    print("|---|---|--:|--:|--:|--:|--:|---|")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for case in (case for case in CASES if args.only in case[2]):
            runs = [
                measure(args, db, case, args.keep or Path(folder))
                for _ in range(args.runs)
            ]
            times = [statistics.median(run[0][at] for run in runs) for at in range(3)]
            error, same = times[2] / times[1] - 1, all(run[1] for run in runs)
            cells = " | ".join(f"{time:.2f} s" for time in times)
            print(
                f"| {case[0]} | {runs[0][2]} | {cells} | {error:+.0%} | {'yes' if same else 'NO'} |",
                flush=True,
            )
            failed |= abs(error) > TOLERANCE or not same
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
