import com.zaxxer.hikari.HikariConfig;
import com.zaxxer.hikari.HikariDataSource;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/** Concurrent applications on JDBC and HikariCP, for scripts/crowds. Each line of input is a run. */
public final class Apps {
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final LongAdder PAGES = new LongAdder();
    private static final LongAdder WAITED = new LongAdder();
    private static HikariDataSource pool;

    private Apps() {}

    private interface Work {
        void on(Connection connection) throws Exception;
    }

    private static void run(Connection connection, String sql, int... values) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setInt(i + 1, values[i]);
            }
            if (statement.execute()) {
                try (ResultSet rows = statement.getResultSet()) {
                    while (rows.next()) {
                        rows.getInt(1);
                    }
                }
            }
        }
    }

    private static void borrow(boolean transaction, Work work) throws Exception {
        try (Connection connection = pool.getConnection()) {
            connection.setAutoCommit(!transaction);
            work.on(connection);
            if (transaction) {
                connection.commit();
            }
        }
    }

    private static void page(boolean transaction, Work work) throws Exception {
        long arrived = System.nanoTime();
        borrow(transaction, work);
        WAITED.add(System.nanoTime() - arrived);
        PAGES.increment();
    }

    /** Fourteen bookings a second, most of them for one show, whose row is read with UPDLOCK. */
    private static List<Callable<Void>> tickets() {
        List<Callable<Void>> all = new ArrayList<>();
        Random random = new Random(1);
        double at = 0;
        for (int n = 0; n < 84; n++) {
            at -= Math.log(1 - random.nextDouble()) / 14;
            long due = Math.round(at * 1000);
            int show = random.nextDouble() < 0.75 ? 1 : 2 + random.nextInt(3);
            int buyer = 1 + random.nextInt(200);
            all.add(() -> {
                Thread.sleep(due);
                page(true, c -> {
                    run(c, "SELECT n FROM item WHERE id = ?", buyer);
                    run(c, "SELECT n FROM account WITH (UPDLOCK, ROWLOCK) WHERE id = ?", show);
                    run(c, "UPDATE account SET n = n - 1 WHERE id = ?", show);
                    run(c, "INSERT INTO entry (account_id, n) VALUES (?, ?)", show, buyer);
                });
                return null;
            });
        }
        return all;
    }

    /** Eight workers move money between twelve accounts, over fewer connections than there are workers. */
    private static List<Callable<Void>> transfers() {
        List<Callable<Void>> all = new ArrayList<>();
        for (int worker = 0; worker < 8; worker++) {
            Random random = new Random(100 + 7919L * worker);
            all.add(() -> {
                for (int n = 0; n < 16; n++) {
                    int from = 1 + random.nextInt(11);
                    int to = from + 1 + random.nextInt(12 - from);
                    borrow(true, c -> {
                        run(c, "UPDATE account SET n = n - ? WHERE id = ?", 5, from);
                        run(c, "UPDATE account SET n = n + ? WHERE id = ?", 5, to);
                        run(c, "INSERT INTO entry (account_id, n) VALUES (?, ?)", from, to);
                    });
                    Thread.sleep(4);
                }
                return null;
            });
        }
        return all;
    }

    /** Ten users think, then load a page of six queries on one connection. */
    private static List<Callable<Void>> portal() {
        List<Callable<Void>> all = new ArrayList<>();
        for (int user = 0; user < 10; user++) {
            Random random = new Random(200 + 7919L * user);
            all.add(() -> {
                for (int n = 0; n < 10; n++) {
                    Thread.sleep(200 + random.nextInt(500));
                    page(false, c -> {
                        run(c, "SELECT n FROM account WHERE id = ?", 1 + random.nextInt(12));
                        for (int line = 0; line < 5; line++) {
                            run(c, "SELECT n FROM item WHERE id = ?", 1 + random.nextInt(200));
                        }
                    });
                }
                return null;
            });
        }
        return all;
    }

    /** Twenty pages a second, whose eight queries each borrow a connection, as outside a transaction in Spring. */
    private static List<Callable<Void>> catalog() {
        List<Callable<Void>> all = new ArrayList<>();
        Random random = new Random(3);
        double at = 0;
        for (int n = 0; n < 120; n++) {
            at -= Math.log(1 - random.nextDouble()) / 20;
            long due = Math.round(at * 1000);
            int first = 1 + random.nextInt(190);
            all.add(() -> {
                Thread.sleep(due);
                long arrived = System.nanoTime();
                borrow(false, c -> run(c, "SELECT n FROM account WHERE id = ?", 1 + first % 12));
                for (int line = 0; line < 7; line++) {
                    int id = first + line;
                    borrow(false, c -> run(c, "SELECT n FROM item WHERE id = ?", id));
                }
                WAITED.add(System.nanoTime() - arrived);
                PAGES.increment();
                return null;
            });
        }
        return all;
    }

    /** One reader feeds three writers through a queue of eight. */
    private static List<Callable<Void>> importer() {
        BlockingQueue<Integer> queue = new ArrayBlockingQueue<>(8);
        List<Callable<Void>> all = new ArrayList<>();
        all.add(() -> {
            borrow(false, c -> {
                for (int id = 1; id <= 200; id++) {
                    run(c, "SELECT n FROM item WHERE id = ?", id);
                    queue.put(id);
                }
                for (int writer = 0; writer < 3; writer++) {
                    queue.put(0);
                }
            });
            return null;
        });
        for (int writer = 0; writer < 3; writer++) {
            all.add(() -> {
                borrow(false, c -> {
                    for (int id = queue.take(); id > 0; id = queue.take()) {
                        Thread.sleep(6);
                        run(c, "INSERT INTO entry (account_id, n) VALUES (?, 3)", id);
                    }
                });
                return null;
            });
        }
        return all;
    }

    /** Five workers each lock the payroll for their session, beside a heartbeat every 100 ms. */
    private static List<Callable<Void>> payroll() {
        CountDownLatch working = new CountDownLatch(5);
        List<Callable<Void>> all = new ArrayList<>();
        all.add(() -> {
            while (!working.await(100, TimeUnit.MILLISECONDS)) {
                borrow(false, c -> run(c, "SELECT COUNT(*) FROM account"));
            }
            return null;
        });
        for (int worker = 0; worker < 5; worker++) {
            int first = 1 + 20 * worker;
            all.add(() -> {
                for (int id = first; id < first + 14; id++) {
                    int employee = id;
                    borrow(false, c -> {
                        run(c, "SELECT n FROM item WHERE id = ?", employee);
                        run(c, "EXEC sp_getapplock 'payroll', 'Exclusive', 'Session'");
                        run(c, "INSERT INTO entry (account_id, n) VALUES (?, 4)", employee);
                        run(c, "EXEC sp_releaseapplock 'payroll', 'Session'");
                    });
                    Thread.sleep(60);
                }
                working.countDown();
                return null;
            });
        }
        return all;
    }

    public static void main(String[] args) throws Exception {
        HikariConfig config = new HikariConfig();
        config.setJdbcUrl("jdbc:sqlserver://127.0.0.1:%s;databaseName=%s;encrypt=false;applicationName=%s"
                .formatted(args[2], args[4], args[0]));
        config.setUsername(args[3]);
        config.setPassword(System.getenv("SQLHOP_PASSWORD"));
        config.setMaximumPoolSize(Integer.parseInt(args[1]));
        pool = new HikariDataSource(config);
        BufferedReader orders = new BufferedReader(new InputStreamReader(System.in));
        while (orders.readLine() != null) {
            PAGES.reset();
            WAITED.reset();
            List<Callable<Void>> tasks = switch (args[0]) {
                case "tickets" -> tickets();
                case "transfers" -> transfers();
                case "catalog" -> catalog();
                case "importer" -> importer();
                case "payroll" -> payroll();
                default -> portal();
            };
            long started = System.nanoTime();
            for (Future<Void> task : THREADS.invokeAll(tasks)) {
                task.get();
            }
            System.out.printf(Locale.ROOT, "{\"span_s\": %f, \"pages\": %d, \"pages_s\": %f}%n",
                    (System.nanoTime() - started) / 1e9, PAGES.sum(), WAITED.sum() / 1e9);
        }
        pool.close();
        THREADS.shutdown();
    }
}
