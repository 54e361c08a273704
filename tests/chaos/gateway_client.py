"""Sends one task through the gateway as a program would, and tells the witness what it heard."""

import re
from contextlib import closing

import psycopg

_IN_DOUBT = (None, "08007")


def commit(stage, task, run, agent, chance, wait_seconds, on_hold):
    """`on_hold` gets the action's ID, from the link in the notice that the commit is waiting."""

    def hear(notice):
        if link := re.search(
            r"/actions/([-0-9a-f]+)", f"{notice.message_primary} {notice.message_hint}"
        ):
            on_hold(link[1])

    stage.witness.tasks[task.name], keys, is_sent = task, {}, False
    settings = {"reason": task.name, "wait_seconds": wait_seconds}
    try:
        db = psycopg.connect(
            host="127.0.0.1",
            port=chance.choice(stage.relays["client to gateway"]).port,
            user=run,
            password=stage.tokens[agent],
            dbname=task.resource,
            sslmode="disable",
            options=" ".join(f"-c safety_ledger.{name}={it}" for name, it in settings.items()),
        )
        with closing(db):
            db.add_notice_handler(hear)
            for statement in task.params["script"].split(";\n"):
                if re.match(r"INSERT INTO entries .*'enter-", statement):
                    keys.update(db.execute(f"{statement} RETURNING task, id"))
                else:
                    db.execute(statement)
            is_sent = True
            db.commit()
    except psycopg.Error as error:
        if not (is_sent and error.sqlstate in _IN_DOUBT):
            stage.witness.commits[task.name] = False
    else:
        stage.witness.commits[task.name] = True
        stage.witness.keys.update(keys)
