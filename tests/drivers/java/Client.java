import com.microsoft.sqlserver.jdbc.SQLServerBulkCSVFileRecord;
import com.microsoft.sqlserver.jdbc.SQLServerBulkCopy;
import com.microsoft.sqlserver.jdbc.SQLServerDataTable;
import com.microsoft.sqlserver.jdbc.SQLServerPreparedStatement;
import com.microsoft.sqlserver.jdbc.SQLServerResultSet;
import java.io.ByteArrayInputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.HexFormat;
import java.util.Properties;
import java.util.StringJoiner;

/** mssql-jdbc and jTDS. ../matrix/cases.py says what a client is given and prints. */
public final class Client {
    private static final String TABLE = env("TABLE");
    private static Connection connection;
    private static long rowsRead;

    private Client() {}

    private static String env(String name) {
        return System.getenv(name);
    }

    public static void main(String[] features) throws SQLException {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        connection = connect();
        for (String feature : features) {
            out.println(feature + ": " + run(feature));
        }
        out.println("rows: " + rowsRead);
        connection.close();
    }

    private static Connection connect() throws SQLException {
        Properties login = new Properties();
        login.put("databaseName", env("DATABASE"));
        if (env("AUTH").equals("token")) {
            login.put("accessToken", env("PASSWORD"));
        } else {
            login.put("user", env("LOGIN"));
            login.put("password", env("PASSWORD"));
        }
        if (env("DRIVER").equals("jtds")) {
            if (env("AUTH").equals("ntlm")) {
                login.put("domain", "TEST");
                login.put("useNTLMv2", "true");
            }
            String url = "jdbc:jtds:sqlserver://" + env("HOST") + ":" + env("PORT");
            return DriverManager.getConnection(url, login);
        }
        String options = switch (env("MODE")) {
            case "strict" -> "encrypt=strict;serverCertificate=" + env("CERT");
            case "full" -> "encrypt=true;trustServerCertificate=true";
            default -> "encrypt=false;trustServerCertificate=true";
        };
        if (env("AUTH").equals("ntlm")) {
            options += ";integratedSecurity=true;authenticationScheme=NTLM;domain=TEST";
        }
        String url = "jdbc:sqlserver://" + env("HOST") + ":" + env("PORT") + ";" + options;
        return DriverManager.getConnection(url, login);
    }

    private static String run(String feature) throws SQLException {
        return switch (feature) {
            case "select" -> text(env("SQL_SELECT"));
            case "create" -> execute(env("SQL_CREATE"));
            case "parameters" -> parameters();
            case "loop" -> loop();
            case "transactions" -> transactions();
            case "error" -> error();
            case "batch" -> batch();
            case "bulk" -> bulk();
            case "table_parameter" -> tableParameter();
            case "cursors" -> cursors();
            case "large_value" -> largeValue();
            case "large_result" -> sum(connection.createStatement().executeQuery(env("SQL_LARGE")));
            case "cancel" -> cancel();
            case "abandon" -> abandon();
            default -> throw new IllegalArgumentException(feature);
        };
    }

    private static String execute(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.execute(sql);
            return "done";
        }
    }

    private static String text(String sql) throws SQLException {
        try (Statement statement = connection.createStatement()) {
            return text(statement.executeQuery(sql));
        }
    }

    private static String text(ResultSet rows) throws SQLException {
        StringJoiner all = new StringJoiner(";");
        for (; rows.next(); rowsRead++) {
            StringJoiner row = new StringJoiner("|");
            for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++) {
                Object value = rows.getObject(i);
                row.add(value instanceof byte[] bytes ? HexFormat.of().formatHex(bytes) : "" + value);
            }
            all.add(row.toString());
        }
        return all.toString();
    }

    private static String sum(ResultSet rows) throws SQLException {
        long count = 0;
        long sum = 0;
        for (; rows.next(); count++) {
            sum += rows.getInt(1);
        }
        rows.getStatement().close();
        rowsRead += count;
        return count + "|" + sum;
    }

    private static String totals(int low, int high) throws SQLException {
        return text("SELECT COUNT(*), SUM(id) FROM " + TABLE + " WHERE id BETWEEN " + low + " AND " + high);
    }

    private static String parameters() throws SQLException {
        try (PreparedStatement select = connection.prepareStatement("SELECT ? + 1, CAST(? AS nvarchar(20)), ?")) {
            select.setInt(1, 7);
            select.setString(2, env("TEXT"));
            select.setBytes(3, new byte[] {0, -1, 16});
            return text(select.executeQuery());
        }
    }

    private static String loop() throws SQLException {
        String sql = "INSERT INTO " + TABLE + " (id, name) VALUES (?, ?)";
        try (PreparedStatement insert = connection.prepareStatement(sql)) {
            for (int i = 1; i <= 50; i++) {
                insert.setInt(1, i);
                insert.setString(2, "row %02d".formatted(i));
                insert.executeUpdate();
            }
        }
        return totals(1, 50);
    }

    private static String transactions() throws SQLException {
        connection.setAutoCommit(false);
        execute("INSERT INTO " + TABLE + " (id) VALUES (101)");
        connection.commit();
        execute("INSERT INTO " + TABLE + " (id) VALUES (102)");
        connection.rollback();
        connection.setAutoCommit(true);
        return totals(101, 102);
    }

    private static String error() {
        try {
            return execute("INSERT INTO " + TABLE + " (id) VALUES (1)");
        } catch (SQLException error) {
            return error.getErrorCode() == 2627 ? "refused" : error.toString();
        }
    }

    /** Closes enough statements that the driver frees their handles, which it does in SQL text. */
    private static String batch() throws SQLException {
        String sql = "INSERT INTO " + TABLE + " (name, id) VALUES ('batch', ?)";
        for (int first = 501; first <= 700; first += 10) {
            try (PreparedStatement insert = connection.prepareStatement(sql)) {
                for (int i = first; i < first + 10; i++) {
                    insert.setInt(1, i);
                    insert.addBatch();
                }
                insert.executeBatch();
            }
        }
        return totals(501, 700);
    }

    private static String bulk() throws SQLException {
        StringBuilder csv = new StringBuilder();
        for (int i = 1001; i <= 3000; i++) {
            csv.append(i).append(",bulk ").append(i).append('\n');
        }
        var bytes = new ByteArrayInputStream(csv.toString().getBytes(StandardCharsets.UTF_8));
        try (var rows = new SQLServerBulkCSVFileRecord(bytes, "UTF-8", ",", false);
                var copy = new SQLServerBulkCopy(connection)) {
            rows.addColumnMetadata(1, "id", Types.INTEGER, 0, 0);
            rows.addColumnMetadata(2, "name", Types.NVARCHAR, 100, 0);
            copy.addColumnMapping(1, "id");
            copy.addColumnMapping(2, "name");
            copy.setDestinationTableName(TABLE);
            copy.writeToServer(rows);
        }
        return totals(1001, 3000);
    }

    private static String tableParameter() throws SQLException {
        execute(env("SQL_TYPE"));
        SQLServerDataTable ids = new SQLServerDataTable();
        ids.addColumnMetadata("id", Types.INTEGER);
        for (int i = 301; i <= 400; i++) {
            ids.addRow(i);
        }
        try (var insert = connection.prepareStatement("INSERT INTO " + TABLE + " (id) SELECT id FROM ?")) {
            insert.unwrap(SQLServerPreparedStatement.class).setStructured(1, TABLE + "_ids", ids);
            insert.executeUpdate();
        }
        return totals(301, 400);
    }

    private static String cursors() throws SQLException {
        String sql = "SELECT id FROM " + TABLE + " WHERE id <= ? ORDER BY id";
        int type = SQLServerResultSet.TYPE_SS_SERVER_CURSOR_FORWARD_ONLY;
        PreparedStatement select = connection.prepareStatement(sql, type, ResultSet.CONCUR_READ_ONLY);
        select.setFetchSize(8);
        select.setInt(1, 50);
        return sum(select.executeQuery());
    }

    private static String largeValue() throws SQLException {
        String value = env("TEXT").repeat(30000);
        try (var insert = connection.prepareStatement("INSERT INTO " + TABLE + " (id, doc) VALUES (200, ?)")) {
            insert.setString(1, value);
            insert.executeUpdate();
        }
        return text("SELECT doc FROM " + TABLE + " WHERE id = 200").equals(value) ? "intact" : "damaged";
    }

    private static String cancel() throws SQLException {
        try (Statement statement = connection.createStatement()) {
            statement.setQueryTimeout(1);
            statement.execute(env("SQL_WAIT"));
            return "finished";
        } catch (SQLException expected) {
            return text("SELECT 42");
        }
    }

    private static String abandon() throws SQLException {
        try (Statement statement = connection.createStatement()) {
            ResultSet rows = statement.executeQuery(env("SQL_HUGE"));
            for (int i = 0; i < 10 && rows.next(); i++) {
                rowsRead++;
            }
            statement.cancel();
        }
        return text("SELECT 43");
    }
}
