"""The `agents` commands."""

import asyncio
from pathlib import Path

from tallyward._client import Client
from tallyward._errors import InvalidInput
from tallyward._json import MAX_CARD, dumps
from tallyward._text import brief, read_text
from tallyward._views import AgentInfo, Match
from tallyward.agent_cards import fetch_card, read_card
from tallyward.cli import _render
from tallyward.cli._process import Exit, out, out_json, say


async def add(source: str, as_json: bool) -> None:
    text, base_url = await _obtain(source)
    async with Client() as client:
        body = {"card": text, "source": source, "base_url": base_url}
        agent = await client._send(AgentInfo, "POST", "/agents", None, body)
    for problem in agent.problems:
        say(f"Note: {problem}")
    out_json(agent) if as_json else out(f"Registered {agent.name}: {', '.join(agent.skills) or 'no skills'}.")


async def list_all(as_json: bool) -> None:
    async with Client() as client:
        agents = await client._get(list[AgentInfo], "/agents")
    if as_json:
        out_json(agents)
    elif agents:
        rows = ([agent.name, _status(agent), brief(", ".join(agent.skills), 60)] for agent in agents)
        out(_render.table(["AGENT", "STATUS", "SKILLS"], rows))
    else:
        say("No agent is registered. Start a worker, or use `tallyward agents add`.")


async def show(name: str, as_json: bool) -> None:
    async with Client() as client:
        agent = await client._get(AgentInfo, "/agent", {"name": name})
    if as_json:
        out_json(agent)
        return
    out(f"{agent.name}, version {_render.line(agent.version)}: {_status(agent)}\n{agent.description}")
    for version, tasks in agent.versions_needed.items():
        out(f"Open tasks that began on version {_render.line(version)}: {tasks}")
    for skill in read_card(dumps(agent.card)).skills:
        out(f"\n{agent.name}/{skill.id}  [{', '.join(skill.tags)}]\n  {skill.description}")
        for side, schema in (("input", skill.input_schema), ("output", skill.output_schema)):
            if schema is not None:
                out(f"  {side}: " + _render.value(schema).replace("\n", "\n  "))


async def find(text: str, tags: list[str], as_json: bool) -> None:
    if not (text.strip() or tags):
        raise InvalidInput("Give some text to search for, or a --tag.")
    async with Client() as client:
        matches = await client._get(list[Match], "/skills", {"text": text, "tags": dumps(tags)})
    if as_json:
        out_json(matches)
    elif matches:
        rows = ([f"{m.agent}/{m.skill}", f"{m.score:.2f}", brief(m.description, 70)] for m in matches)
        out(_render.table(["SKILL", "SCORE", "DESCRIPTION"], rows))
    else:
        say("No skill matches.")


async def check(source: str, as_json: bool) -> Exit:
    text, base_url = await _obtain(source)
    card = read_card(text, source=source, base_url=base_url)
    skills = [skill.id for skill in card.skills]
    if as_json:
        found = {
            "interfaces": card.interfaces,
            "skills": skills,
            "auth": card.auth,
            "problems": card.problems,
        }
        out_json({"name": card.name, "usable": card.usable, **found})
    else:
        lines = [f"{card.name}: {'usable' if card.usable else 'not usable'}"]
        lines += [f"  interface: {each.binding} {each.version} at {each.url}" for each in card.interfaces]
        lines += [f"  skills: {', '.join(skills) or 'none'}", f"  auth: {', '.join(card.auth) or 'none'}"]
        out("\n".join(lines + [f"  problem: {problem}" for problem in card.problems]))
    return Exit.DONE if card.usable else Exit.BAD_INPUT


async def admit(name: str, as_json: bool) -> None:
    async with Client() as client:
        agent = await client._send(AgentInfo, "POST", "/agent/admit", {"name": name}, None)
    for problem in agent.problems:
        say(f"Note: {problem}")
    out_json(agent) if as_json else out(f"Admitted {agent.name}: {', '.join(agent.skills) or 'no skills'}.")


async def remove(name: str, as_json: bool) -> None:
    async with Client() as client:
        agent = await client._send(AgentInfo, "DELETE", "/agent", {"name": name}, None)
    out_json(agent) if as_json else out(f"Removed {agent.name}.")


async def _obtain(source: str) -> tuple[str, str | None]:
    if "://" in source:
        return await fetch_card(source)
    return await asyncio.to_thread(read_text, Path(source), MAX_CARD), None


def _status(agent: AgentInfo) -> str:
    if agent.source:
        return f"{'waiting' if agent.waiting else 'foreign'}, from {brief(agent.source)}"
    if not agent.native:
        return "foreign"
    return f"online, {agent.workers} worker{'s' * (agent.workers > 1)}" if agent.online else "offline"
