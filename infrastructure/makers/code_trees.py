"""Tells code from clutter. In code, a file is there for its path, however old or alike it is."""

import re
from collections.abc import Collection, Mapping

from ..resources.folder.paths import ROOT, ancestors, joined, name_of, parent_of

_MANIFEST = re.compile(
    r"__init__\.pyi?|pyproject\.toml|setup\.(?:py|cfg)|pyvenv\.cfg|conda-meta|package\.json"
    r"|deno\.jsonc?|Cargo\.toml|go\.mod|pom\.xml|(?:build|settings)\.gradle(?:\.kts)?|build\.sbt"
    r"|Gemfile|composer\.json|mix\.exs|pubspec\.yaml|Package\.swift|CMakeLists\.txt|meson\.build"
    r"|(?:GNUm|M)akefile|configure\.ac|Dockerfile|Chart\.yaml|NAMESPACE|Info\.plist|PG_VERSION"
    r"|requirements(?:[-_.]\w+)?\.txt|Pipfile|manage\.py|tox\.ini|environment\.ya?ml|tsconfig\.json"
    r"|Rakefile|ansible\.cfg|mkdocs\.yml|_config\.yml|dbt_project\.yml|(?:docker-)?compose\.ya?ml"
    r"|\.git(?:ignore|attributes|modules|hub)|\.editorconfig|.+\.(?:Rproj|ino|nix|bazel)"
    r"|\.hg|\.svn|\.jj|.+\.(?:dist-info|egg-info|gemspec|cabal|csproj|sln|xcodeproj|tf)"
)
_INSTALLED = re.compile(
    r"(?:site|dist)-packages|node_modules|bower_components|.+\.(?:app|framework)"
)
_SOURCE = re.compile(
    r".+\.(?:py[idx]?|[cm]?[jt]sx?|vue|s?css|[ch](?:pp|xx)?|cc|cs|go|rs|java|kt|scala|swift|rb|php"
    r"|p[lm]|lua|exs?|hs|r|jl|dart|clj|erl|ml|zig|f90|mm?|svelte|proto)",
    re.IGNORECASE,
)
_CODE = re.compile(
    rf"{_SOURCE.pattern}|.+\.(?:sh|ps1|bat|ipynb|so(?:\.\d+)*|dylib|dll|jar|wasm)"
    r"|(?:licen[cs]e|copying|notice|copyright)(?:[._-].*)?",
    re.IGNORECASE,
)
_SHARE_OF_SOURCES = 0.2
_BYTECODE = "__pycache__"


class CodeTrees:
    def __init__(self, folders: Mapping[str, Collection[str]]) -> None:
        """`folders` has the names that are in each one."""
        self._folders = folders
        roots = {path for path in folders if self._is_a_root(path)}
        self._inside = {it for it in folders if not roots.isdisjoint((it, *ancestors(it), ROOT))}
        self.roots = sorted(it for it in roots if it == ROOT or parent_of(it) not in self._inside)
        """The outermost packages and repositories."""

    def holds(self, path: str) -> bool:
        """Source files and licences count anywhere: the guarded folder may be part of a project."""
        is_inside = path in self._inside or parent_of(path) in self._inside
        return is_inside or bool(_CODE.fullmatch(name_of(path)))

    def is_bytecode(self, path: str) -> bool:
        """Python makes these again, and never imports one without its source."""
        folder = path if name_of(path) == _BYTECODE else parent_of(path)
        names = self._folders.get(folder, ()) if name_of(folder) == _BYTECODE else ()
        if folder != path:
            return bool(names) and self._is_compiled(path)
        return bool(names) and all(self._is_compiled(joined(folder, it)) for it in names)

    def _is_compiled(self, path: str) -> bool:
        """Without its source, it may be all that is left of the module."""
        module = name_of(path).partition(".")[0]
        beside = self._folders.get(parent_of(parent_of(path)), ())
        return path.endswith(".pyc") and path not in self._folders and f"{module}.py" in beside

    def _is_a_root(self, path: str) -> bool:
        names, git = self._folders[path], joined(path, ".git")
        # In a worktree or a submodule, `.git` is a file.
        is_checked_out = ".git" in names and "HEAD" in self._folders.get(git, ["HEAD"])
        is_bare = all(it in names for it in ("HEAD", "objects"))
        is_installed = _INSTALLED.fullmatch(name_of(path))
        # A program with no manifest still reads the settings and templates that are beside it.
        sources = sum(bool(_SOURCE.fullmatch(it)) for it in names)
        is_a_program = sources and sources >= _SHARE_OF_SOURCES * len(names)
        has_a_manifest = any(map(_MANIFEST.fullmatch, names))
        return bool(is_checked_out or is_bare or is_installed or is_a_program or has_a_manifest)
