// `check.py` says what an application is given and prints.
const { DataTypes, Sequelize } = require("sequelize");

const { env } = process;
const sequelize = new Sequelize(env.APP_DATABASE, env.APP_USER, env.SQLHOP_PASSWORD, {
  dialect: "mssql",
  host: env.SQLHOP_HOST,
  port: Number(env.SQLHOP_PORT),
  dialectOptions: { options: { encrypt: false } },
  define: { timestamps: false, underscored: true, freezeTableName: true },
  logging: false,
});
const Customer = sequelize.define("customer", { name: DataTypes.STRING });
const Product = sequelize.define("product", { price: DataTypes.INTEGER });
const Order = sequelize.define("order", {}, { tableName: "orders" });
const OrderLine = sequelize.define("line", {}, { tableName: "order_line" });
Order.belongsTo(Customer);
Order.hasMany(OrderLine);
OrderLine.belongsTo(Product);
const Invoice = sequelize.define("invoice", { ref: DataTypes.STRING }, { hasTrigger: true });
const Line = sequelize.define(
  "invoice_line",
  { invoiceId: DataTypes.INTEGER, amount: DataTypes.INTEGER },
  { hasTrigger: true },
);

async function pages(fixed) {
  const include = fixed ? [Customer, { model: OrderLine, separate: true, include: [Product] }] : [];
  for (let offset = 0; offset < 240; offset += 20) {
    let total = 0;
    for (const order of await Order.findAll({ order: ["id"], limit: 20, offset, include })) {
      total += (fixed ? order.customer : await order.getCustomer()).name.length;
      for (const line of fixed ? order.lines : await order.getLines()) {
        total += (fixed ? line.product : await line.getProduct()).price;
      }
    }
    console.log(total);
  }
}

async function invoices(fixed) {
  const refs = Array.from({ length: 100 }, (_, i) => `r${i}`);
  const amounts = (i) => Array.from({ length: 2 + (i % 5) }, (_, n) => i * 10 + n);
  if (!fixed) {
    for (const [i, ref] of refs.entries()) {
      await sequelize.transaction(async (transaction) => {
        const invoice = await Invoice.create({ ref }, { transaction });
        for (const amount of amounts(i)) await Line.create({ invoiceId: invoice.id, amount }, { transaction });
      });
    }
    return;
  }
  const lines = refs.flatMap((ref, i) => amounts(i).map((amount) => ({ ref, amount })));
  await sequelize.transaction(async (transaction) => {
    const options = { transaction, validate: true, returning: false };
    await Invoice.bulkCreate(refs.map((ref) => ({ ref })), options);
    const saved = await Invoice.findAll({ where: { ref: refs }, transaction });
    const ids = new Map(saved.map((invoice) => [invoice.ref, invoice.id]));
    const rows = lines.map(({ ref, amount }) => ({ invoiceId: ids.get(ref), amount }));
    await Line.bulkCreate(rows, options);
  });
}

({ pages, invoices })[process.argv[2]](process.argv[3] === "fixed").finally(() => sequelize.close());
