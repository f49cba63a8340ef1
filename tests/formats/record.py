"""Write the journal of the present format, once, before it is released: python -m tests.formats.record"""

import asyncio
import json
import tempfile
from pathlib import Path

import msgspec

from tallyward import Budget
from tallyward.controller.store import backup
from tallyward.controller.store._migrations import FORMAT
from tests.formats.agents import broken, log
from tests.formats.serving import serving
from tests.rules.helpers import until


async def record(journal):
    broken.update({"hold cut off", "pay paid unknown", "undo broken twice"})
    async with serving(journal) as client:
        ended = [await client.run("shop/resell", thing, key=thing) for thing in ("tea", "broken cup")]
        await client.run("shop/resell", "paid pot", labels={"customer": "c9"})
        await client.run("shop/everything")
        await client.run("shop/resell", "dear", budget=Budget(meters={"EUR": 5}))
        await client.start("shop/resell", "cut off")
        await client.approve(f"{(await client.run('shop/resell', 'paid unknown')).id}.i1", by="operator")
        await client.start("shop/resell", "broken twice")

        async def all_under_way():
            return broken <= {line for line, _ in log}

        await until(all_under_way)
        path = Path(__file__).with_name(f"format-{FORMAT}.db")
        backup(journal, path)
    facts = {"ended": msgspec.to_builtins(ended), "log": log}
    path.with_suffix(".json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(record(Path(folder, "journal.db")))
