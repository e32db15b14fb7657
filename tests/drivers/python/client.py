"""pyodbc, mssql-python and pymssql. `../matrix/cases.py` says what a client is given and prints."""

import importlib.util
import os
import struct
import sys
import threading
from pathlib import Path

ENV = os.environ
DRIVER, MODE, TABLE = ENV["DRIVER"], ENV["MODE"], ENV["TABLE"]
MARK = "%s" if DRIVER == "pymssql" else "?"
INSERT = f"INSERT INTO {TABLE} (id, name) VALUES ({MARK}, {MARK})"
rows_read = 0


def odbc_string():
    encrypt = {"full": "yes", "strict": "strict"}.get(MODE, "no")
    trust = "TrustServerCertificate=yes"
    if MODE == "strict":
        trust = f"ServerCertificate={ENV['CERT']}"
    password = ENV["PASSWORD"].replace("}", "}}")
    login = "" if ENV["AUTH"] == "token" else f"UID={ENV['LOGIN']};PWD={{{password}}};"
    return (
        f"Server={ENV['HOST']},{ENV['PORT']};Database={ENV['DATABASE']};"
        f"{login}Encrypt={encrypt};{trust}"
    )


def connect():
    if DRIVER == "pymssql":
        import pymssql

        return pymssql, pymssql.connect(
            server=ENV["HOST"],
            port=ENV["PORT"],
            user=("TEST\\" if ENV["AUTH"] == "ntlm" else "") + ENV["LOGIN"],
            password=ENV["PASSWORD"],
            database=ENV["DATABASE"],
            autocommit=True,
        )
    if DRIVER == "mssql-python":
        import mssql_python

        return mssql_python, mssql_python.connect(odbc_string(), autocommit=True)
    import pyodbc

    package = Path(importlib.util.find_spec("mssql_python_odbc").origin).parent
    library = next(package.glob("libs/linux/debian_ubuntu/*/lib/libmsodbcsql-*"))
    mars = "yes" if ENV["MARS"] else "no"
    attributes = {}
    if ENV["AUTH"] == "token":
        access_token, token = 1256, ENV["PASSWORD"].encode("utf-16-le")
        attributes[access_token] = struct.pack("<I", len(token)) + token
    pyodbc.pooling = False
    return pyodbc, pyodbc.connect(
        f"Driver={library};{odbc_string()};MARS_Connection={mars}",
        autocommit=True,
        attrs_before=attributes,
    )


module, connection = connect()
cursor = connection.cursor()


def query(sql, *parameters, on=None):
    global rows_read
    on = on or cursor
    on.execute(sql, *([parameters] if parameters else []))
    rows = on.fetchall()
    rows_read += len(rows)
    return rows


def one(sql, *parameters):
    return "|".join(str(value) for value in query(sql, *parameters)[0])


def totals(low, high):
    return one(
        f"SELECT COUNT(*), SUM(id) FROM {TABLE} WHERE id BETWEEN {low} AND {high}"
    )


def set_autocommit(on):
    if DRIVER == "pymssql":
        connection.autocommit(on)
    else:
        connection.autocommit = on


def select():
    return ";".join("|".join(map(str, row)) for row in query(ENV["SQL_SELECT"]))


def create():
    cursor.execute(ENV["SQL_CREATE"])
    return "done"


def parameters():
    sql = (
        f"SELECT {MARK} + 1, CAST({MARK} AS nvarchar(20)), CAST({MARK} AS varbinary(3))"
    )
    number, text, binary = query(sql, 7, ENV["TEXT"], bytearray(b"\x00\xff\x10"))[0]
    return f"{number}|{text}|{binary.hex()}"


def loop():
    for i in range(1, 51):
        cursor.execute(INSERT, (i, f"row {i:02}"))
    return totals(1, 50)


def transactions():
    set_autocommit(False)
    for i, end in ((101, connection.commit), (102, connection.rollback)):
        cursor.execute(f"INSERT INTO {TABLE} (id) VALUES ({i})")
        end()
    set_autocommit(True)
    return totals(101, 102)


def error():
    try:
        cursor.execute(f"INSERT INTO {TABLE} (id) VALUES (1)")
    except module.IntegrityError:
        return "refused"
    return "accepted"


def batch():
    if DRIVER == "pyodbc":
        cursor.fast_executemany = True
    sql = f"INSERT INTO {TABLE} (name, id) VALUES (?, ?)"
    cursor.executemany(sql, [("batch", i) for i in range(501, 701)])
    return totals(501, 700)


def bulk():
    rows = [(i, f"bulk {i}", None) for i in range(1001, 3001)]
    if DRIVER == "pymssql":
        connection.bulk_copy(TABLE, rows)
    else:
        cursor.bulkcopy(TABLE, rows)
    return totals(1001, 3000)


def cursors():
    cursor_type, forward_only, static = 6, 0, 3
    cursor.close()
    connection.set_attr(cursor_type, static)
    with connection.cursor() as scrolling:
        rows = query(f"SELECT id FROM {TABLE} WHERE id <= 50 ORDER BY id", on=scrolling)
    scrolling.close()
    connection.set_attr(cursor_type, forward_only)
    renew_cursor()
    return f"{len(rows)}|{sum(row[0] for row in rows)}"


def renew_cursor():
    global cursor
    cursor = connection.cursor()


def large_value():
    value = ENV["TEXT"] * 30000
    cursor.execute(f"INSERT INTO {TABLE} (id, doc) VALUES (200, {MARK})", (value,))
    return (
        "intact"
        if one(f"SELECT doc FROM {TABLE} WHERE id = 200") == value
        else "damaged"
    )


def large_result():
    rows = query(ENV["SQL_LARGE"])
    return f"{len(rows)}|{sum(row[0] for row in rows)}"


def cancel():
    if DRIVER == "pyodbc":
        threading.Timer(0.5, cursor.cancel).start()
    else:
        connection.timeout = 1
        renew_cursor()
    try:
        cursor.execute(ENV["SQL_WAIT"])
    except module.Error:
        connection.timeout = 0
        renew_cursor()
        return one("SELECT 42")
    return "finished"


def abandon():
    global rows_read
    cursor.execute(ENV["SQL_HUGE"])
    rows_read += len(cursor.fetchmany(10))
    if DRIVER == "pymssql":
        connection._conn.cancel()
    cursor.close()
    renew_cursor()
    return one("SELECT 43")


def mars():
    global rows_read
    outer, total = connection.cursor(), 0
    for count, row in enumerate(outer.execute(ENV["SQL_LARGE"]), 1):
        if count % 1000 == 0:
            total += query("SELECT ? + 1", count)[0][0]
    rows_read += count
    return f"{count}|{total}"


for feature in sys.argv[1:]:
    print(f"{feature}: {globals()[feature]()}", flush=True)
print(f"rows: {rows_read}")
connection.close()
