import jakarta.persistence.*;
import java.util.List;
import java.util.logging.Level;
import java.util.logging.Logger;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.cfg.Configuration;

/** `check.py` says what an application is given and prints. */
public class HibernateApp {
    @Entity @Table(name = "customer")
    public static class Customer {
        @Id int id;
        String name;
        public String name() { return name; }
    }

    @Entity @Table(name = "product")
    public static class Product {
        @Id int id;
        int price;
        public int price() { return price; }
    }

    @Entity(name = "Purchase") @Table(name = "orders")
    public static class Purchase {
        @Id int id;
        @ManyToOne(fetch = FetchType.LAZY) @JoinColumn(name = "customer_id") Customer customer;
        @OneToMany(mappedBy = "order") List<Line> lines;
    }

    @Entity @Table(name = "order_line")
    public static class Line {
        @Id int id;
        @ManyToOne(fetch = FetchType.LAZY) @JoinColumn(name = "order_id") Purchase order;
        @ManyToOne(fetch = FetchType.LAZY) @JoinColumn(name = "product_id") Product product;
    }

    @Entity @Table(name = "ledger")
    public static class Entry {
        @Id @GeneratedValue(strategy = GenerationType.IDENTITY) Long id;
        String account;
        int amount;
    }

    @Entity @Table(name = "ledger")
    public static class FixedEntry {
        @Id @GeneratedValue(strategy = GenerationType.SEQUENCE, generator = "row_seq")
        @SequenceGenerator(name = "row_seq", allocationSize = 100) Long id;
        String account;
        int amount;
    }

    static void page(Session session, int page) {
        long total = 0;
        var query = session.createQuery("from Purchase order by id", Purchase.class);
        for (Purchase order : query.setFirstResult(page * 20).setMaxResults(20).list()) {
            total += order.customer.name().length();
            for (Line line : order.lines) total += line.product.price();
        }
        System.out.println(total);
    }

    static void insert(Session session, boolean fixed) {
        for (int i = 0; i < 1000; i++) {
            if (fixed) {
                var entry = new FixedEntry();
                entry.account = "a" + i;
                entry.amount = i;
                session.persist(entry);
            } else {
                var entry = new Entry();
                entry.account = "a" + i;
                entry.amount = i;
                session.persist(entry);
            }
        }
    }

    public static void main(String[] args) {
        Logger.getLogger("").setLevel(Level.SEVERE);
        boolean pages = args[0].equals("pages"), fixed = args[1].equals("fixed");
        var env = System.getenv();
        var config = new Configuration()
            .setProperty("hibernate.connection.url", "jdbc:sqlserver://%s:%s;databaseName=%s;encrypt=false"
                .formatted(env.get("SQLHOP_HOST"), env.get("SQLHOP_PORT"), env.get("APP_DATABASE")))
            .setProperty("hibernate.connection.username", env.get("APP_USER"))
            .setProperty("hibernate.connection.password", env.get("SQLHOP_PASSWORD"))
            .setProperty("hibernate.hikari.maximumPoolSize", "1")
            // It then starts before it connects, so that its start is not in the capture.
            .setProperty("hibernate.hikari.minimumIdle", "0")
            .setProperty("hibernate.hikari.initializationFailTimeout", "-1")
            .setProperty("hibernate.boot.allow_jdbc_metadata_access", "false")
            .setProperty("hibernate.dialect", "org.hibernate.dialect.SQLServerDialect");
        if (pages) {
            List.of(Customer.class, Product.class, Purchase.class, Line.class).forEach(config::addAnnotatedClass);
            if (fixed) config.setProperty("hibernate.default_batch_fetch_size", "100");
        } else {
            config.addAnnotatedClass(fixed ? FixedEntry.class : Entry.class);
            if (fixed) {
                config.setProperty("hibernate.jdbc.batch_size", "100").setProperty("hibernate.order_inserts", "true");
            }
        }
        try (SessionFactory factory = config.buildSessionFactory()) {
            for (int i = 0; i < (pages ? 12 : 1); i++) {
                int page = i;
                factory.inTransaction(session -> {
                    if (pages) page(session, page); else insert(session, fixed);
                });
            }
        }
    }
}
