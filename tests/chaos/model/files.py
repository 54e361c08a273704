"""A guarded folder. Each task has a pair of files to itself, and takes several renames or one."""

from collections import Counter
from dataclasses import replace
from hashlib import sha256
from itertools import count

from support.folder_oracle import Folder

from .task import Task, difference


class Files:
    name = "folder"

    def __init__(self, root, stock):
        pairs = (path for number in range(stock) for path in _pair(number))
        self._oracle = Folder(root, {path: _first_text(path) for path in pairs})
        self.url, self._stock, self._numbers = self._oracle.url, stock, count()

    def new_task(self, chance):
        number = next(self._numbers)
        one, other = _pair(number if number < self._stock else number % self._stock)
        name, new, text = f"folder-{number}", f"{one}.{number}", f"Written by task {number}."
        kind = chance.choice(("delete", "move", "overwrite", "create"))
        if kind == "create" or number >= self._stock:
            return _task(name, "write", {"path": new, "content": text}, [], {new: text})
        if kind == "overwrite":
            return _task(name, "write", {"path": one, "content": text}, [one], {one: text})
        if kind == "move":
            params = {"source": one, "destination": new}
            return _task(name, "move", params, [one], {new: _first_text(one)})
        return _task(name, "delete", {"paths": [one, other]}, [one, other], {})

    def state(self):
        """Hidden files count too, so whatever an attempt leaves lying about is seen."""
        return _holding(self._oracle.texts())

    def dump(self):
        """All but the times of folders, which runs that overlap cannot each put back."""
        return {
            path: state if state[0].startswith("-") else state[:3]
            for path, state in self._oracle.dump().items()
        }

    def facts(self, _, row):
        return Counter([(row["path"], row["sha256"])])


class Project(Files):
    """A folder that a coding agent changes by itself, with one system call for each task."""

    name = "project"

    def new_task(self, chance):
        number = next(self._numbers)
        path, text = _pair(number % self._stock)[0], f"Written by call {number}."
        kind = (
            chance.choice(("delete", "overwrite", "create")) if number < self._stock else "create"
        )
        if kind == "create":
            path = f"{path}.{number}"
        gone, made = [path] * (kind != "create"), {} if kind == "delete" else {path: text}
        task = _task(f"project-{number}", kind, {"path": path, "content": text}, gone, made)
        return replace(task, resource=self.name)

    def do(self, task):
        path, draft = self._oracle / task.params["path"], self._oracle.root.with_name("draft")
        if task.operation == "delete":
            path.unlink()
        else:
            draft.write_text(task.params["content"])
            draft.replace(path)


def _pair(number):
    return [f"shelf-{number % 20}/{number}-{half}.txt" for half in "ab"]


def _first_text(path):
    return f"At first, this was {path}.\n" * 20


def _holding(texts):
    return Counter((path, sha256(text.encode()).hexdigest()) for path, text in texts.items())


def _task(name, operation, params, gone, made):
    change = difference(_holding(made), _holding({path: _first_text(path) for path in gone}))
    return Task(name, Files.name, operation, params, change)
