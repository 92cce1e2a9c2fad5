"""The MCP SDK signs each of the demo's two users in through OAuth, queries, and approves a refund."""

import asyncio
import html
import json
import re
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.types import ElicitResult


async def allow(url, user):
    """Stands for the person at the browser."""
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:

        async def send(page, pattern, **fields):
            found = {name: html.unescape(value) for name, value in re.search(pattern, page.text).groupdict().items()}
            return await browser.post(page.url.join(found.pop("action")), data=found | fields)

        form = r'<form[^>]* action="(?P<action>[^"]*)">'
        sign_in = rf'{form}<input[^>]* value="(?P<next>[^"]*)">.*? value="(?P<token>[^"]*)">{user}'
        consent = await send(await browser.get(url), sign_in)
        await send(consent, rf'{form}<input[^>]* value="(?P<csrf>[^"]*)">', decision="allow")


async def session(url, user, mode):
    browsing, questions = [], []

    async def open_url(start):
        browsing.append(asyncio.create_task(allow(start, user)))

    async def approve(_context, question):
        questions.append(question.message)
        return ElicitResult(action="accept", content={"approve": True})

    async with Client(url, auth=BrowserAuth("Test", open_url=open_url), mode=mode, elicitation_callback=approve) as mcp:
        query = {"select": ["number"], "filter": {"col": "status", "op": "eq", "value": "shipped"}, "limit": 2}
        rows = (await mcp.call_tool("query_dataset", {"dataset": "orders", "query": query})).structured_content["rows"]
        tools = [tool.name for tool in (await mcp.list_tools()).tools]
        refund = None
        if "refund" in tools:
            refund = await mcp.call_tool("refund", {"number": rows[0]["number"], "amountCents": 5})
        return {
            "version": mcp.protocol_version,
            "tools": tools,
            "rows": rows,
            "questions": len(questions),
            "refund": refund and refund.structured_content["refundedCents"],
        }


async def main(url):
    runs = [("Finance", "auto"), ("Finance", "legacy"), ("Support", "auto")]
    print(json.dumps([await asyncio.wait_for(session(url, *run), 60) for run in runs]))


asyncio.run(main(sys.argv[1]))
