"""Builds the makers' ports."""

from functools import lru_cache
from pathlib import Path

from ...application.makers.ports import MakerPorts, ResourceView, Survey
from ...application.ports.model import Model
from ...domain.errors import InvalidRequest
from ..gemini.model import model_from
from ..projections.views.maker_work import SqlMakerWork
from ..settings.gemini import GeminiSettings
from ..settings.makers import MakerSettings
from ..store.store import SqlStore
from .schemas import fault_in
from .team_files import TeamFolders


def maker_ports(
    store: SqlStore, home: Path, settings: MakerSettings, gemini: GeminiSettings
) -> MakerPorts:
    @lru_cache(maxsize=16)
    def model(name: str | None) -> Model | None:
        return model_from(gemini.model_copy(update={"model": name or gemini.model}))

    return MakerPorts(
        limits=settings,
        models=model,
        sends_contents=gemini.send_contents,
        survey=_survey,
        teams=TeamFolders(home / settings.teams_folder.expanduser()),
        work=SqlMakerWork(store.db),
        fault_in=fault_in,
    )


def _survey(view: ResourceView) -> Survey:
    if "dialect" in view.description:
        from .database_survey import DatabaseSurvey

        return DatabaseSurvey(view)
    if view.description["kind"] == "file":
        from .folder_survey import FolderSurvey

        return FolderSurvey(view)
    name = view.description["name"]
    raise InvalidRequest(f"'{name}' is neither a folder nor a database, so it cannot be swept.")
