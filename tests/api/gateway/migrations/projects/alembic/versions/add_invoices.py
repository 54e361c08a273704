import sqlalchemy as sa
from alembic import op

revision, down_revision = "invoices", None


def upgrade():
    invoices = op.create_table(
        "invoices",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("order_id", sa.Integer, sa.ForeignKey("orders.id"), index=True),
        sa.Column("state", sa.Enum("open", "paid", name="invoice_state")),
    )
    op.bulk_insert(invoices, [{"order_id": 1, "state": "open"}, {"order_id": 2, "state": "paid"}])
