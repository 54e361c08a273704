"""Draws an operation from generated statements: one by itself, or a transaction in either form."""


def drawn(dice, statement):
    """The operation's name and parameters. `statement` gives a new statement each time."""
    if dice.random() < 0.5:
        return "sql", {"statement": statement()}
    statements = [statement() for _ in range(dice.randint(2, 3))]
    if dice.random() < 0.3:
        at = dice.randrange(len(statements) + 1)
        statements[at:at] = ["SAVEPOINT s", statement(), "ROLLBACK TO s"]
    if dice.random() < 0.5:
        return "transaction", {"statements": [{"statement": it} for it in statements]}
    return "transaction", {"script": ";\n".join(["BEGIN", *statements, "COMMIT"])}
