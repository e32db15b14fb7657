"""`check.py` says what an application is given and prints."""

import os
import sys

from sqlalchemy import (
    URL,
    Column,
    ForeignKey,
    Integer,
    String,
    create_engine,
    insert,
    select,
)
from sqlalchemy.orm import DeclarativeBase, Session, relationship, selectinload

url = URL.create(
    "mssql+pyodbc",
    *(os.environ[name] for name in ("APP_USER", "SQLHOP_PASSWORD", "SQLHOP_HOST")),
    int(os.environ["SQLHOP_PORT"]),
    os.environ["APP_DATABASE"],
    {"driver": "ODBC Driver 18 for SQL Server", "Encrypt": "no"},
)
ROWS = [{"account": f"a{i}", "amount": i} for i in range(500)]


class Base(DeclarativeBase):
    id = Column(Integer, primary_key=True)


class Customer(Base):
    __tablename__ = "customer"
    name = Column(String)


class Product(Base):
    __tablename__ = "product"
    price = Column(Integer)


class Line(Base):
    __tablename__ = "order_line"
    order_id = Column(ForeignKey("orders.id"))
    product_id = Column(ForeignKey("product.id"))
    product = relationship(Product)


class Order(Base):
    __tablename__ = "orders"
    customer_id = Column(ForeignKey("customer.id"))
    customer = relationship(Customer)
    lines = relationship(Line)


class Entry(Base):
    __tablename__ = "ledger"
    # As SQL Server requires of a table that has a trigger.
    __table_args__ = ({"implicit_returning": False},)
    account = Column(String(20))
    amount = Column(Integer)


def pages(fixed):
    engine = create_engine(url)
    for first in range(0, 240, 20):
        query = select(Order).order_by(Order.id).offset(first).limit(20)
        if fixed:
            query = query.options(
                selectinload(Order.customer),
                selectinload(Order.lines).selectinload(Line.product),
            )
        with Session(engine) as session:
            print(
                sum(
                    len(order.customer.name)
                    + sum(line.product.price for line in order.lines)
                    for order in session.scalars(query).all()
                )
            )


def inserts(fixed):
    with Session(create_engine(url)) as session:
        if fixed:
            session.execute(insert(Entry), ROWS)
            session.commit()
        else:
            for row in ROWS:
                session.add(Entry(**row))
                session.commit()


def frame(fixed):
    import pandas

    # Row by row, as every version before SQLAlchemy 2 sends it.
    engine = create_engine(url, use_insertmanyvalues=False)
    options = {"method": "multi", "chunksize": 1000} if fixed else {}
    pandas.DataFrame(ROWS).to_sql(
        "ledger", engine, if_exists="append", index=False, **options
    )


{"pages": pages, "inserts": inserts, "frame": frame}[sys.argv[1]](
    sys.argv[2] == "fixed"
)
