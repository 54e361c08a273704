"""In a git checkout, the agent is told of a loss, and not of ordinary work."""

import pytest

GIT = "git -c user.name=tester -c user.email=tester@example.com"


@pytest.fixture(autouse=True)
def checkout(session):
    session.shell(
        f"git init -qb main; git add .; {GIT} commit -qm one; git checkout -qb other;"
        f"git rm -q README.md; : > src/app.py; {GIT} commit -qam two; git checkout -q main"
    )


def test_ordinary_work_raises_none(session):
    commands = [
        "git checkout -q other",
        "git checkout -q main",
        "sed -i s/hello/goodbye/ src/app.py",
        f"{GIT} stash -q",
        "git stash pop -q",
        "echo PORT=1 >> .env",
        "mkdir tmp; echo 1 > tmp/try.py",
        "echo 2 > tmp/try.py",
        "rm -r tmp",
    ]
    assert [(it, told) for it in commands if (told := session.run(it))] == []


@pytest.mark.parametrize(
    ("earlier", "command"),
    [
        ("echo more >> README.md", "git checkout -q ."),
        ("true", "git checkout -qf other"),
        ("true", "git checkout -qb new; rm -r src"),
        ("mv README.md notes", "rm notes"),
        ("echo x > ../outside; touch -d '1 hour ago' ../outside; mv ../outside .", "rm outside"),
        ("for n in 1 2 3 4 5 6; do echo $n > $n.py; done", "rm ?.py"),
    ],
)
def test_a_loss_raises_one(folder, session, earlier, command):
    folder.write("README.md", "A person's draft.\n")
    session.run(earlier)
    assert "would have held" in session.run(command)


def test_a_repository_that_is_made_anew_has_lost_its_history(world, session):
    told = session.run(f"rm -rf .git; git init -qb main; git add .; {GIT} commit -qm anew")
    assert "commits are gone" in told
    [action] = world.reviewer.actions()
    assert action.verdict_in_words == "recorded, would have been held"
    assert world.roll_back("session").actions[0].verified is False


def test_a_hint_has_even_an_ordinary_edit_judged(world, session):
    world.restart('[resources.project]\nprotected = ["src"]\n')
    assert "would have held" in session.run("echo '# more' >> src/app.py")
