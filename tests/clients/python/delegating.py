"""The MCP SDK delegates a task, with and without the handshake, and approves what the agent asks."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.types import ElicitResult


class Bearer(httpx2.Auth):
    def auth_flow(self, request):
        request.headers["Authorization"] = f"Bearer {sys.argv[2]}"
        yield request


async def session(mode):
    questions = []

    async def approve(_context, question):
        questions.append(question.message)
        return ElicitResult(action="accept", content={"approve": True})

    async with Client(sys.argv[1], auth=Bearer(), mode=mode, elicitation_callback=approve) as mcp:
        tools = [tool.name for tool in (await mcp.list_tools()).tools]
        answer = await mcp.call_tool(tools[0], {"task": "Pay"})
        return [mcp.protocol_version, tools, len(questions), answer.content[0].text]


async def main():
    print(json.dumps([await asyncio.wait_for(session(mode), 60) for mode in ("auto", "legacy")]))


asyncio.run(main())
