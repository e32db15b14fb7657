// Concurrent applications on the mssql package's pool, for scripts/crowds. Each line of input is a run.
"use strict";

const readline = require("node:readline");
const sql = require("mssql");

const [name, size, port, user, database] = process.argv.slice(2);
const pool = new sql.ConnectionPool({
  server: "127.0.0.1",
  port: Number(port),
  user,
  password: process.env.SQLHOP_PASSWORD,
  database,
  pool: { max: Number(size), idleTimeoutMillis: 600_000 },
  options: { encrypt: false, trustServerCertificate: true, appName: name },
});

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, n) => work(n)));
const run = (on, text, id) => on.request().input("id", sql.Int, id).query(text);

function seeded(seed) {
  let state = seed;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

const applications = {
  // Six pages a second, each of which runs five queries side by side between two others.
  async dashboard(waits) {
    const random = seeded(987654321);
    let at = 0;
    await times(36, async (n) => {
      await sleep((at -= (Math.log(random()) / 6) * 1000));
      const arrived = performance.now();
      await run(pool, "SELECT n FROM account WHERE id = @id", 1 + (n % 12));
      await times(5, (tile) => run(pool, `SELECT SUM(n) AS tile${"ABCDE"[tile]} FROM item WHERE id < @id`, n + 50));
      await run(pool, "INSERT INTO entry (account_id, n) VALUES (@id, 0)", n);
      waits.push(performance.now() - arrived);
    });
  },

  // Twelve pages a second, whose six queries follow one another on whichever connection is free.
  async search(waits) {
    const random = seeded(24680);
    let at = 0;
    await times(72, async (n) => {
      await sleep((at -= (Math.log(random()) / 12) * 1000));
      const arrived = performance.now();
      await run(pool, "SELECT COUNT(*) FROM item WHERE id < @id", n);
      for (let hit = 1; hit <= 5; hit++) {
        await run(pool, "SELECT n FROM item WHERE id = @id", n + hit);
      }
      waits.push(performance.now() - arrived);
    });
  },

  // Invoices are made six at a time, and each six wait for their slowest.
  async invoices() {
    const random = seeded(13579);
    for (let round = 0; round < 14; round++) {
      await times(6, async (n) => {
        for (let lines = 1 + Math.floor(random() * 5); lines > 0; lines--) {
          await run(pool, "SELECT n FROM item WHERE id = @id", 6 * round + n + lines);
        }
        await run(pool, "INSERT INTO entry (account_id, n) VALUES (@id, 5)", round);
      });
      await sleep(10);
    }
  },

  // Every transaction is started at once, and the pool is their queue. Half of them share a row.
  async stocktake() {
    await times(80, async (n) => {
      const transaction = await pool.transaction().begin();
      await run(transaction, "SELECT n FROM item WHERE id = @id", n + 1);
      await run(transaction, "UPDATE account SET n = n + 1 WHERE id = @id", n % 2 ? 1 : 2 + (n % 11));
      await run(transaction, "INSERT INTO entry (account_id, n) VALUES (@id, 6)", n);
      await transaction.commit();
    });
  },

  // Five workers take jobs of very different sizes from one queue.
  async mailer() {
    const random = seeded(123456789);
    const queue = Array.from({ length: 70 }, (_, id) => ({ id, lines: random() < 0.15 ? 14 : 2 }));
    await times(5, async () => {
      for (let job; (job = queue.shift()); ) {
        for (let line = 0; line < job.lines; line++) {
          await run(pool, "SELECT n FROM item WHERE id = @id", job.id + line);
        }
        await sleep(8);
        await run(pool, "INSERT INTO entry (account_id, n) VALUES (@id, 1)", job.id);
      }
    });
  },

  // Six workers post to two ledgers, each behind an application lock.
  async ledgers() {
    await times(6, async (worker) => {
      for (let n = 0; n < 16; n++) {
        const transaction = await pool.transaction().begin();
        await run(transaction, "SELECT n FROM item WHERE id = @id", 16 * worker + n);
        await transaction
          .request()
          .input("name", sql.NVarChar, `ledger-${worker % 2}`)
          .query("EXEC sp_getapplock @Resource = @name, @LockMode = 'Exclusive'");
        await run(transaction, "SELECT n FROM account WHERE id = @id", 1 + (worker % 2));
        await run(transaction, "INSERT INTO entry (account_id, n) VALUES (@id, 2)", worker % 2);
        await transaction.commit();
        await sleep(5);
      }
    });
  },
};

async function main() {
  await pool.connect();
  const orders = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  while (!(await orders.next()).done) {
    const [waits, started] = [[], performance.now()];
    await applications[name](waits);
    const [span, waited] = [performance.now() - started, waits.reduce((sum, wait) => sum + wait, 0)];
    console.log(JSON.stringify({ span_s: span / 1000, pages: waits.length, pages_s: waited / 1000 }));
  }
  await pool.close();
}

main();
