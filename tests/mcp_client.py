"""From a question to the raw turn with the official MCP client. Prints the tools, then that turn."""

import asyncio
import json
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, question):
    http = httpx2.AsyncClient(headers={"X-Tenant-Id": "acme", "X-User-Id": "ann"}, trust_env=False)
    async with http, Client(streamable_http_client(url, http_client=http)) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        print(*sorted(tool.name for tool in (await client.list_tools()).tools))
        found = await call("summary_search", query=question)
        item = found["candidate_items"][0]["item_id"]
        hit = found["drilled"][item]["hits"][0]
        span = (await call("drill_tree", node_id=hit["drill_node_id"]))["metadata"]["source_ref"]
        assert span["span_start"] <= hit["message_index"] <= span["span_end"]
        read = await call("session_expand", session_id=item, message_index=hit["message_index"], span=0)
        print(read["turns"][0]["text"])


asyncio.run(main(*sys.argv[1:]))
