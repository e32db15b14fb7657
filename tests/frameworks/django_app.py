"""`check.py` says what an application is given and prints."""

import os
import sys

import django
from django.conf import settings
from django.db import models, transaction

settings.configure(
    DATABASES={
        "default": {
            "ENGINE": "mssql",
            "HOST": os.environ["SQLHOP_HOST"],
            "PORT": os.environ["SQLHOP_PORT"],
            "NAME": os.environ["APP_DATABASE"],
            "USER": os.environ["APP_USER"],
            "PASSWORD": os.environ["SQLHOP_PASSWORD"],
            "OPTIONS": {
                "driver": "ODBC Driver 18 for SQL Server",
                "extra_params": "Encrypt=no",
            },
        }
    },
    INSTALLED_APPS=["__main__"],
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
)
django.setup()


def model(name, table, /, **fields):
    meta = type("Meta", (), {"db_table": table, "app_label": "__main__"})
    return type(name, (models.Model,), {"__module__": __name__, "Meta": meta, **fields})


def key(to, **options):
    return models.ForeignKey(to, models.DO_NOTHING, **options)


Customer = model("Customer", "customer", name=models.TextField())
Product = model("Product", "product", price=models.IntegerField())
Order = model("Order", "orders", customer=key(Customer))
Line = model(
    "Line", "order_line", order=key(Order, related_name="lines"), product=key(Product)
)
Stock = model("Stock", "stock", qty=models.IntegerField())
Entry = model(
    "Entry",
    "ledger",
    account=models.CharField(max_length=20),
    amount=models.IntegerField(),
)


def pages(fixed):
    for first in range(0, 240, 20):
        orders = Order.objects.order_by("id")
        if fixed:
            orders = orders.prefetch_related("customer", "lines__product")
        print(
            sum(
                len(order.customer.name)
                + sum(line.product.price for line in order.lines.all())
                for order in orders[first : first + 20]
            )
        )


def upserts(fixed):
    rows = {key: key * 2 for key in range(200)}
    if not fixed:
        for key, qty in rows.items():
            Stock.objects.update_or_create(id=key, defaults={"qty": qty})
        return
    with transaction.atomic():
        found = Stock.objects.select_for_update().in_bulk(list(rows))
        for key, item in found.items():
            item.qty = rows[key]
        Stock.objects.bulk_update(found.values(), ["qty"], batch_size=100)
        Stock.objects.bulk_create(
            Stock(id=k, qty=q) for k, q in rows.items() if k not in found
        )


def inserts(fixed):
    rows = [{"account": f"a{i}", "amount": i} for i in range(500)]
    if fixed:
        Entry.objects.bulk_create(Entry(**row) for row in rows)
    else:
        for row in rows:
            Entry.objects.create(**row)


{"pages": pages, "upserts": upserts, "inserts": inserts}[sys.argv[1]](
    sys.argv[2] == "fixed"
)
