"""LangChain lists and calls the tools with a minted token."""

import asyncio
import json
import sys

from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_mcp_adapters.client import MultiServerMCPClient


async def main(url, token):
    server = {"transport": "streamable_http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}
    tools = {tool.name: tool for tool in await MultiServerMCPClient({"host": server}).get_tools()}
    query = {"select": ["id"], "filter": [{"not": {"any": [{"col": "id", "op": "gt", "value": 1}]}}]}
    answers = [
        await tools["query_dataset"].ainvoke({"dataset": "sites", "query": query}),
        await tools["look"].ainvoke({"at": "x"}),
    ]
    names = [convert_to_openai_tool(tool)["function"]["name"] for tool in tools.values()]
    print(json.dumps([names, *(json.loads(answer[0]["text"]) for answer in answers)]))


asyncio.run(main(*sys.argv[1:]))
