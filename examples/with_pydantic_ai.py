"""A Pydantic AI agent with compaction and recall. Start recap, set OPENAI_API_KEY, and run this file."""

import os
from typing import Any

import httpx
from pydantic_ai import Agent, ModelMessage, ModelMessagesTypeAdapter, Tool
from pydantic_ai.capabilities import ProcessHistory

HEADERS = {"X-Tenant-Id": "local", "X-User-Id": "local", "X-Session-Id": "audit-pydantic_ai"}
recap = httpx.Client(
    base_url=os.environ.get("RECAP_URL", "http://127.0.0.1:8080"), headers=HEADERS, timeout=300
)


def compact(messages: list[ModelMessage]) -> list[ModelMessage]:
    dumped = ModelMessagesTypeAdapter.dump_python(messages, mode="json")
    answer = recap.post("/compact", json={"messages": dumped, "token_budget": 2000, "record": True})
    return ModelMessagesTypeAdapter.validate_python(answer.raise_for_status().json()["messages"])


def recall(name: str, description: str, input_schema: dict[str, Any]) -> Tool[Any]:
    def run(**arguments: Any) -> Any:
        return recap.post(f"/tools/{name}", json=arguments).json()["text"]

    return Tool.from_schema(run, name, description, input_schema)


def get_order(number: int) -> str:
    """Look up an order by its number, from 1000 to 1039."""
    state = "damaged in transit" if number == 1003 else "delivered on time"
    return f"ORD-{number} was {state}. " + "It was scanned at the depot. " * 15


tools = [Tool(get_order), *(recall(**tool) for tool in recap.get("/tools?format=anthropic").json()["tools"])]
agent = Agent(
    "openai-chat:gpt-5-mini",
    system_prompt="You audit orders.",
    tools=tools,
    capabilities=[ProcessHistory(compact)],
)
print(agent.run_sync("Check orders 1000 to 1039. Which was damaged?").output)
