// tedious. ../matrix/cases.py says what a client is given and prints.
"use strict";

const { readFileSync } = require("node:fs");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Connection, Request, TYPES } = require("tedious");

const env = process.env;
const table = env.TABLE;
const login = { userName: env.LOGIN, password: env.PASSWORD };
const strict = env.MODE === "strict";
const connection = new Connection({
  server: env.HOST,
  authentication: {
    sql: { type: "default", options: login },
    ntlm: { type: "ntlm", options: { ...login, domain: "TEST" } },
    token: { type: "azure-active-directory-access-token", options: { token: env.PASSWORD } },
  }[env.AUTH],
  options: {
    port: Number(env.PORT),
    database: env.DATABASE,
    encrypt: strict ? "strict" : env.MODE === "full",
    trustServerCertificate: !strict,
    cryptoCredentialsDetails: strict ? { ca: readFileSync(env.CERT) } : {},
    requestTimeout: 60000,
    cancelTimeout: 60000,
  },
});
const call = (method, ...values) => promisify(connection[method]).apply(connection, values);
let rowsRead = 0;

function query(sql, parameters = [], onRow = () => {}) {
  return new Promise((resolve, reject) => {
    const rows = [];
    const request = new Request(sql, (error) => (error ? reject(error) : resolve(rows)));
    request.on("row", (columns) => {
      rowsRead++;
      onRow(rows.push(columns.map((column) => column.value)));
    });
    parameters.forEach((parameter) => request.addParameter(...parameter));
    connection[parameters.length ? "execSql" : "execSqlBatch"](request);
  });
}

async function text(sql, parameters) {
  const cell = (value) => (Buffer.isBuffer(value) ? value.toString("hex") : value);
  return (await query(sql, parameters)).map((row) => row.map(cell).join("|")).join(";");
}

const range = (low, high) => Array.from({ length: high - low + 1 }, (_, i) => low + i);
const totals = (low, high) =>
  text(`SELECT COUNT(*), SUM(id) FROM ${table} WHERE id BETWEEN ${low} AND ${high}`);
const afterCancel = (sql) => (error) => (error.code === "ECANCEL" ? text(sql) : error.message);

const features = {
  select: () => text(env.SQL_SELECT),
  create: () => query(env.SQL_CREATE).then(() => "done"),
  parameters: () =>
    text("SELECT @a + 1, CAST(@b AS nvarchar(20)), @c", [
      ["a", TYPES.Int, 7],
      ["b", TYPES.NVarChar, env.TEXT],
      ["c", TYPES.VarBinary, Buffer.from([0, 255, 16])],
    ]),
  async loop() {
    let settle;
    const sql = `INSERT INTO ${table} (id, name) VALUES (@id, @name)`;
    const insert = new Request(sql, (error) => settle(error));
    const finished = promisify((start, done) => {
      settle = done;
      start();
    });
    insert.addParameter("id", TYPES.Int);
    insert.addParameter("name", TYPES.NVarChar, undefined, { length: 100 });
    connection.prepare(insert);
    await once(insert, "prepared");
    for (const id of range(1, 50)) {
      const name = `row ${String(id).padStart(2, "0")}`;
      await finished(() => connection.execute(insert, { id, name }));
    }
    await finished(() => connection.unprepare(insert));
    return totals(1, 50);
  },
  async transactions() {
    for (const [id, end] of [[101, "commitTransaction"], [102, "rollbackTransaction"]]) {
      await call("beginTransaction");
      await query(`INSERT INTO ${table} (id) VALUES (${id})`);
      await call(end);
    }
    return totals(101, 102);
  },
  error: () =>
    query(`INSERT INTO ${table} (id) VALUES (1)`).then(
      () => "accepted",
      (error) => (error.number === 2627 ? "refused" : error.message),
    ),
  async bulk() {
    await new Promise((resolve, reject) => {
      const load = connection.newBulkLoad(table, (error) => (error ? reject(error) : resolve()));
      load.addColumn("id", TYPES.Int, { nullable: false });
      load.addColumn("name", TYPES.NVarChar, { length: 100, nullable: true });
      connection.execBulkLoad(load, range(1001, 3000).map((id) => [id, `bulk ${id}`]));
    });
    return totals(1001, 3000);
  },
  async table_parameter() {
    await query(env.SQL_TYPE);
    const columns = [{ name: "id", type: TYPES.Int }];
    const ids = { name: `${table}_ids`, columns, rows: range(301, 400).map((id) => [id]) };
    await query(`INSERT INTO ${table} (id) SELECT id FROM @ids`, [["ids", TYPES.TVP, ids]]);
    return totals(301, 400);
  },
  async large_value() {
    const value = env.TEXT.repeat(30000);
    const parameters = [["doc", TYPES.NVarChar, value]];
    await query(`INSERT INTO ${table} (id, doc) VALUES (200, @doc)`, parameters);
    return (await text(`SELECT doc FROM ${table} WHERE id = 200`)) === value ? "intact" : "damaged";
  },
  async large_result() {
    const rows = await query(env.SQL_LARGE);
    return `${rows.length}|${rows.reduce((sum, [n]) => sum + n, 0)}`;
  },
  cancel() {
    setTimeout(() => connection.cancel(), 500);
    return query(env.SQL_WAIT).then(() => "finished", afterCancel("SELECT 42"));
  },
  abandon: () =>
    query(env.SQL_HUGE, [], (count) => count === 10 && connection.cancel()).then(
      () => "finished",
      afterCancel("SELECT 43"),
    ),
  async reset() {
    await query("CREATE TABLE #left_behind (id int)");
    await call("reset");
    return text(env.SQL_RESET);
  },
};

async function main() {
  await call("connect");
  for (const feature of process.argv.slice(2)) {
    console.log(`${feature}: ${await features[feature]()}`);
  }
  console.log(`rows: ${rowsRead}`);
  connection.close();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
