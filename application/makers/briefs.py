"""Chooses a coordination's team and resources, and lists the teams that there are."""

from ...domain.errors import Forbidden, InvalidRequest
from ...domain.makers.team import Team
from .agent_context import AgentContext
from .answers import MemberAnswer, TeamAnswer
from .coordination_log import Brief
from .ports import Teams
from .requests import NewCoordination


def brief_for(agent: AgentContext, request: NewCoordination) -> Brief:
    agent.caller.require("agent", "reviewer", to="propose an action")
    teams = agent.ports.teams
    if request.definitions is None:
        team = teams.named(request.team)
    else:
        team = teams.written("custom", request.definitions)
    controller = team.controller(request.controller)
    agent.ports.model()
    visible = (it.name for it in agent.resources.visible_to(agent.caller))
    resources = list(dict.fromkeys(request.resources or filter(agent.may_change, visible)))
    if not resources:
        raise Forbidden("There is no resource that you may change. Ask an admin for a grant.")
    for resource in resources:
        agent.require_able_to_change(resource)
    delegates = team.delegates_of(controller)
    muted = [
        it.fault("tools", "'query' is left out, since gemini.send_contents is off")
        for it in delegates
        if "query" in it.tools and not agent.ports.sends_contents
    ]
    return Brief(
        objective=request.objective,
        success_criteria=request.success_criteria,
        resources=resources,
        team=team.name,
        controller=controller,
        delegates=delegates,
        warnings=[*team.warnings, *muted],
    )


def team_answer(team: Team) -> TeamAnswer:
    members = [MemberAnswer(**it.model_dump()) for it in team.members]
    return TeamAnswer(name=team.name, members=members, warnings=list(team.warnings))


def every_team(teams: Teams) -> list[TeamAnswer]:
    answers = []
    for name in teams.names():
        try:
            answers.append(team_answer(teams.named(name)))
        except InvalidRequest as error:
            answers.append(TeamAnswer(name=name, members=[], warnings=[], error=error.detail))
    return answers
