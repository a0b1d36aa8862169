"""From a question to the raw turn with the official MCP client, at a URL or a binary. Prints the tools and turn."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


async def main(server, question):
    http = httpx2.AsyncClient(headers={"X-Tenant-Id": "acme", "X-User-Id": "ann"}, trust_env=False)
    if server.startswith("http"):
        transport = streamable_http_client(server, http_client=http)
    else:
        transport = stdio_client(StdioServerParameters(command=server, args=["mcp"], env=dict(os.environ)))
    async with http, Client(transport) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        print(*sorted(tool.name for tool in (await client.list_tools()).tools))
        found = await call("summary_search", query=question)
        item = found["candidate_items"][0]["item_id"]
        assert item in [session["session_id"] for session in (await call("session_list"))["sessions"]]
        hit = found["drilled"][item]["hits"][0]
        span = (await call("drill_tree", node_id=hit["drill_node_id"]))["metadata"]["source_ref"]
        assert span["span_start"] <= hit["message_index"] <= span["span_end"]
        read = await call("session_expand", session_id=item, message_index=hit["message_index"], span=0)
        print(read["turns"][0]["text"])


asyncio.run(main(*sys.argv[1:]))
