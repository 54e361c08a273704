import sqlalchemy as sa
from alembic import op

revision, down_revision = "notes", "invoices"


def upgrade():
    op.add_column("orders", sa.Column("remark", sa.String(20)))
    op.execute("UPDATE orders SET remark = upper(note)")
    op.alter_column("orders", "remark", nullable=False)
    op.drop_column("orders", "note")
    op.drop_table("secrets")
